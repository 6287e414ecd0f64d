package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Environment is a set of pinned packages that are installed together.
type Environment struct {
	Name string
	// Conda lists conda-forge packages.
	Conda []string
	// Requirements is the text of a pip requirements file that lists indirect
	// packages too. If it is set, Conda must include python and pip.
	Requirements string
}

// Install returns the path of one of the environment's programs, installing
// the environment first unless the cache holds it.
func (e Environment) Install(ctx context.Context, program string) (string, error) {
	spec := append([]string{e.Requirements}, e.Conda...)
	dir, err := Cached(e.Name, spec, func(dir string) error {
		if err := e.installConda(ctx, dir); err != nil {
			return err
		}
		return e.installRequirements(ctx, dir)
	})
	if err != nil {
		return "", err
	}
	return exec.LookPath(programPath(dir, program))
}

// The prefix is a subfolder because micromamba wants to create it.
func prefixPath(dir string) string { return filepath.Join(dir, "env") }

func programPath(dir, program string) string {
	return filepath.Join(prefixPath(dir), "bin", program)
}

func (e Environment) installConda(ctx context.Context, dir string) error {
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return fmt.Errorf("conda-forge packages need micromamba; install it and put it on PATH: %w", err)
	}
	args := []string{"create", "--yes", "--quiet", "--prefix", prefixPath(dir), "--override-channels", "--channel", "conda-forge"}
	return Run(exec.CommandContext(ctx, micromamba, append(args, e.Conda...)...))
}

func (e Environment) installRequirements(ctx context.Context, dir string) error {
	if e.Requirements == "" {
		return nil
	}
	file := filepath.Join(dir, "requirements.txt")
	if err := os.WriteFile(file, []byte(e.Requirements), 0o644); err != nil {
		return err
	}
	// -I keeps the user's own packages from standing in for pinned ones.
	return Run(exec.CommandContext(ctx, programPath(dir, "python"), "-I", "-m", "pip", "install", "--quiet", "--no-deps", "--requirement", file))
}
