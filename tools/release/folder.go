package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const sumsName = "SHA256SUMS"

var ownSum = regexp.MustCompile(`^[0-9a-f]{64}  (` + program + `_[\w.+-]+\.(?:tar\.gz|zip|tar))\n$`)

// An artifact is one file of the release.
type artifact struct {
	name  string
	write func(io.Writer) error
}

// earlierRelease lists the files that a run before this one left in dir. Nothing else there is
// ever removed.
func earlierRelease(dir string) (names []string, err error) {
	path := filepath.Join(dir, sumsName)
	sums, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("--out must be a folder that you can write to: %w", err)
	}
	for line := range strings.Lines(string(sums)) {
		match := ownSum.FindStringSubmatch(line)
		if match == nil {
			return nil, fmt.Errorf("%s is not from a release of %s, and would be overwritten: choose another --out", path, program)
		}
		names = append(names, match[1])
	}
	return names, nil
}

// publish writes the artifacts and their checksums to dir. They replace an earlier release only
// once all are written.
func publish(ctx context.Context, dir string, artifacts []artifact, progress io.Writer) error {
	earlier, err := earlierRelease(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(dir, ".partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)

	var names []string
	var sums []byte
	for _, a := range artifacts {
		if err := ctx.Err(); err != nil {
			return err
		}
		sum, size, err := a.save(staging)
		if err != nil {
			return fmt.Errorf("write %s: %w", a.name, err)
		}
		names, sums = append(names, a.name), fmt.Appendf(sums, "%x  %s\n", sum, a.name)
		fmt.Fprintf(progress, "%6.1f MB  %s\n", float64(size)/1e6, a.name)
	}
	if err := os.WriteFile(filepath.Join(staging, sumsName), sums, 0o644); err != nil {
		return err
	}

	for _, name := range earlier {
		if slices.Contains(names, name) {
			continue
		}
		if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range append(names, sumsName) {
		if err := os.Rename(filepath.Join(staging, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (a artifact) save(dir string) (sum []byte, size int64, err error) {
	file, err := os.Create(filepath.Join(dir, a.name))
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	hash := sha256.New()
	if err := a.write(io.MultiWriter(file, hash)); err != nil {
		return nil, 0, err
	}
	size, err = file.Seek(0, io.SeekCurrent)
	return hash.Sum(nil), size, err
}
