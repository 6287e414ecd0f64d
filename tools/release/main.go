// Command release builds tokenmeter's archives, container image and checksums from the clone
// that it runs in:
//
//	go -C tools/release run .
//
// It is a module of its own, so that the product does not depend on a registry client.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"
)

const program = "tokenmeter"

// A version goes into file names, a linker flag and an image's tag.
var validVersion = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+-]{0,99}$`)

type options struct {
	root, out string
	targets   []target
	version   string // empty for the one that Go derives from git
	push      string
	quick     bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, progress io.Writer) error {
	o, err := parseOptions(args, progress)
	if errors.Is(err, flag.ErrHelp) {
		return nil
	}
	if err != nil {
		return err
	}
	// The builds take minutes, so whatever can be refused is refused before them.
	if _, err := earlierRelease(o.out); err != nil {
		return err
	}
	if o.push != "" {
		if err := checkPush(ctx, o.push); err != nil {
			return err
		}
	}

	work, err := os.MkdirTemp("", "tokenmeter-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	r, err := build(ctx, o, work, progress)
	if err != nil {
		return err
	}
	artifacts := r.archives()
	index, err := r.imageIndex()
	if err != nil {
		return err
	}
	images, err := r.imageArchives(index)
	if err != nil {
		return err
	}
	if err := publish(ctx, o.out, append(artifacts, images...), progress); err != nil {
		return err
	}
	fmt.Fprintf(progress, "%s %s is in %s\n", program, r.version, o.out)
	if o.push == "" {
		return nil
	}
	pushed, err := push(ctx, o.push, r.imageTag(), index)
	if err != nil {
		return err
	}
	fmt.Fprintln(progress, "pushed", pushed)
	return nil
}

func parseOptions(args []string, help io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("release", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	targets := flags.String("targets", "", "build only this comma-separated `list`, such as linux,darwin/arm64 (default all six)")
	flags.StringVar(&o.version, "version", "", "the `version` (default from git, the same as go install gives)")
	flags.StringVar(&o.out, "out", "dist", "the `folder` to write to; a relative path starts at the top of the clone")
	flags.StringVar(&o.push, "push", "", "also push the image to `REGISTRY/NAME[:TAG]`; the default tag is the version")
	flags.BoolVar(&o.quick, "quick", false, "reuse what plain Go builds have compiled; the binaries then hold local paths, and are not reproducible")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(help, "Usage: go -C tools/release run . [flags]\n\nBuilds the archives, the container image and their checksums.\n\n")
		flags.SetOutput(help)
		flags.PrintDefaults()
		return o, err
	case err != nil:
		return o, fmt.Errorf("%w; --help lists the flags", err)
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; --help lists the flags", flags.Arg(0))
	case o.out == "":
		return o, errors.New("--out is empty: name a folder")
	case o.version != "" && !validVersion.MatchString(o.version):
		return o, fmt.Errorf("--version %q: use up to 100 letters, digits, dots, + and -, as in v1.2.0", o.version)
	}
	if o.targets, err = parseTargets(*targets); err != nil {
		return o, err
	}
	if o.push != "" && !hasLinux(o.targets) {
		return o, errors.New("--push needs an image, and only Linux has one: add linux to --targets")
	}
	if o.root, err = findRoot(); err != nil {
		return o, err
	}
	if !filepath.IsAbs(o.out) {
		o.out = filepath.Join(o.root, o.out)
	}
	return o, nil
}

// findRoot returns the nearest folder, from the working directory up, that holds the command.
func findRoot() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, mainPackage)); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("%s is not in a clone of %s: run go -C tools/release run . from the top of one", start, program)
		}
	}
}
