//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/testbed"
)

// commandTimeout only turns a hang into a failure; no test measures time.
const commandTimeout = 5 * time.Minute

// result is what a finished command left behind.
type result struct {
	args           []string
	exitCode       int
	stdout, stderr string
	workDir        string
}

// runProgram runs a program in an empty folder, which is also its home, and
// with none of the developer's keys, proxies or settings.
func runProgram(t *testing.T, env []string, program string, args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
	defer cancel()

	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append([]string{"HOME=" + cmd.Dir, "AWS_EC2_METADATA_DISABLED=true"}, env...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var exit *exec.ExitError
	if err := testbed.Run(cmd); err != nil && (!errors.As(err, &exit) || !exit.Exited()) {
		t.Fatalf("%v%s", err, &stderr)
	}
	return result{
		args:     cmd.Args,
		exitCode: cmd.ProcessState.ExitCode(),
		stdout:   stdout.String(),
		stderr:   stderr.String(),
		workDir:  cmd.Dir,
	}
}

func tokenmeter(t *testing.T, args ...string) result {
	t.Helper()
	return runProgram(t, nil, binary, args...)
}

func (r result) String() string {
	return fmt.Sprintf("%q exited with %d\nstdout:\n%s\nstderr:\n%s", r.args, r.exitCode, r.stdout, r.stderr)
}

func (r result) wantExit(t *testing.T, code int) result {
	t.Helper()
	if r.exitCode != code {
		t.Fatalf("want exit code %d, but %v", code, r)
	}
	return r
}

func (r result) runFolders(t *testing.T) []string {
	t.Helper()
	folders, err := filepath.Glob(filepath.Join(r.workDir, "tokenmeter-runs", "*"))
	if err != nil {
		t.Fatal(err)
	}
	return folders
}

func (r result) onlyRunFolder(t *testing.T) string {
	t.Helper()
	folders := r.runFolders(t)
	if len(folders) != 1 {
		t.Fatalf("want one run folder, got %q after %v", folders, r)
	}
	return folders[0]
}

func wantText(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}
