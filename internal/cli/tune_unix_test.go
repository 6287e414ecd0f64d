//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"testing"
)

// testdata/tuning1 holds the result.json that the stored journal first gave. It is never regenerated or edited.
func TestAnEndedTuningStillGivesTheSameResult(t *testing.T) {
	// The command must be found, and is never started.
	programs, dir := t.TempDir(), copyOf(t, "../tune/testdata/format1")
	if err := os.WriteFile(filepath.Join(programs, "tokenmeter"), []byte("#!/bin/sh\nexit 1\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", programs)
	junit := filepath.Join(t.TempDir(), "junit.xml")
	const serve = "tokenmeter sim --listen 127.0.0.1:{port} --engine vllm --ttft 20ms --itl 15ms --batch-slowdown 1ms --max-batch {seqs} --api-key another-key"
	r := tokenmeter(t, "tune", "--serve", serve, "--set", "seqs=2,4,8,32", "--output-tokens", "8", "--input-tokens", "32",
		"--slo", "ttft<300ms,tpot<26ms", "-d", "3s", "--out", dir, "--json", "--junit", junit).exits(0, "has ended")
	r.keepsAllOf("testdata/tuning1/result.json")
	r.keepsAllOf(filepath.Join(dir, "result.json"))
	written, err := os.ReadFile(junit)
	if err != nil {
		t.Fatal(err)
	}
	contains(t, string(written), `tests="3" failures="0" errors="0"`, `name="winner is confirmed"`)
}
