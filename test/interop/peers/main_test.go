//go:build interop

// Package peers tests other tools' command lines and result files against the real
// tools, and GenAI-Perf's against a real Triton server.
package peers

import (
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

func TestMain(m *testing.M) {
	if err := harness.BuildAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func gpt2(t *testing.T) string {
	t.Helper()
	dir, err := testbed.TokenizerDir(t.Context(), "gpt2")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// startSlowSim is slow enough that a Python client's own delays are small beside it.
func startSlowSim(t *testing.T) string {
	t.Helper()
	return harness.StartSim(t, "--engine", "vllm", "--ttft", "400ms", "--itl", "40ms")
}

// onlyFile returns the JSON of the one file that matches.
func onlyFile(t *testing.T, pattern ...string) gjson.Result {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(pattern...))
	if err != nil || len(paths) != 1 {
		t.Fatalf("want one file like %q, got %q, %v", pattern, paths, err)
	}
	text, err := os.ReadFile(paths[0])
	if err != nil {
		t.Fatal(err)
	}
	return gjson.ParseBytes(text)
}

func keys(object gjson.Result) (keys []string) {
	for key := range object.ForEach {
		keys = append(keys, key.Str)
	}
	slices.Sort(keys)
	return keys
}

// wantClose checks that each of our values is within a share of theirs.
func wantClose(t *testing.T, ours, theirs gjson.Result, share float64, paths ...string) {
	t.Helper()
	for _, path := range paths {
		a, b := ours.Get(path), theirs.Get(path)
		t.Logf("%s: ours %s, theirs %s", path, a, b)
		if a.Type != gjson.Number || b.Type != gjson.Number || math.Abs(a.Num-b.Num) > share*b.Num {
			t.Errorf("%s is %s, and theirs is %s: want them within %g%%", path, a, b, 100*share)
		}
	}
}
