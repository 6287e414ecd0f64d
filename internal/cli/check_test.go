package cli_test

import (
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tokenmeter/internal/sim"
)

func TestCheckExitsByItsResultAndStoresIt(t *testing.T) {
	for name, c := range map[string]struct {
		change       func(*sim.Config)
		exit         int
		passed, leak string
		junit        string
	}{
		"healthy":  {unchanged, 0, "true", `"passed"`, `failures="0"`},
		"too weak": {func(c *sim.Config) { c.Weak = 1 }, 4, "false", `"skipped"`, "<failure"},
		"leaking": {
			func(c *sim.Config) {
				c.TTFT, c.Faults = 2*time.Millisecond, []sim.Fault{{Kind: sim.FaultLeak, Share: 1}}
			},
			3, "false", `"failed"`, "the code of another request",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, junit := filepath.Join(t.TempDir(), "check"), filepath.Join(t.TempDir(), "junit.xml")
			r := tokenmeter(t, "check", modelSim(t, c.change), "--max-input-tokens", "600", "--json", "--out", dir, "--junit", junit).exits(c.exit)
			hasJSON(t, r.stdout, "passed", c.passed)
			hasJSON(t, r.stdout, `checks.#(name=="leak").result`, c.leak)
			hasJSON(t, r.stdout, "checks.#.examples", "[]")
			for path, phrase := range map[string]string{junit: c.junit, filepath.Join(dir, "report.html"): "checked answers"} {
				written, err := os.ReadFile(path)
				if err != nil {
					t.Fatal(err)
				}
				contains(t, string(written), phrase)
			}
			hasJSON(t, tokenmeter(t, "report", dir, "--format", "json").exits(0).stdout, "passed", c.passed)
			contains(t, tokenmeter(t, "report", dir, "--format", "junit").exits(0).stdout, c.junit, `name="completes"`)
		})
	}
}

func TestCheckRefusesWhatWouldSpoilIt(t *testing.T) {
	url := modelSim(t, unchanged)
	for phrase, flags := range map[string][]string{
		"from 2 to 4096":            {"-c", "1"},
		"-n is 8":                   {"-n", "8"},
		"do not apply to --against": {"-n", "100", "--against", url},
		"not a list":                {"-c", "2,4"},
		"the limit is 2097152":      {"--max-input-tokens", "9000000"},
		"--extra max_tokens":        {"--extra", "max_tokens=1"},
		"no text to check":          {"--protocol", "openai-embeddings"},
	} {
		tokenmeter(t, append([]string{"check", url, "--out", filepath.Join(t.TempDir(), "check")}, flags...)...).exits(2, phrase)
	}
}

// A folder with both would be reported as the check alone.
func TestACheckAndARunDoNotShareAFolder(t *testing.T) {
	url, stored := startSim(t), copyOf(t, "testdata/check1")
	bench(t, url, "--out", stored).exits(2, "already holds a run")
	tokenmeter(t, "check", url, "--out", stored).exits(2, "already holds a run")
	tokenmeter(t, "check", url, "--out", format1(t)("run")).exits(2, "already holds a run")
}

func TestCheckWaitsForBothServers(t *testing.T) {
	for name, against := range map[string]bool{"the server": false, "the baseline": true} {
		t.Run(name, func(t *testing.T) {
			ready, _ := url.Parse(modelSim(t, unchanged))
			// It is loading its model until it has turned a number of questions away.
			var refusals atomic.Int64
			starting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/completions") && refusals.Add(-1) >= 0 {
					http.Error(w, "loading the model", http.StatusServiceUnavailable)
					return
				}
				httputil.NewSingleHostReverseProxy(ready).ServeHTTP(w, r)
			}))
			defer starting.Close()
			args := []string{"check", starting.URL, "--max-input-tokens", "600"}
			if against {
				args = []string{"check", ready.String(), "--against", starting.URL}
			}
			args = append(args, "--out", filepath.Join(t.TempDir(), "check"))
			refusals.Store(math.MaxInt64)
			tokenmeter(t, append(args, "--wait", "100ms")...).exits(1, "was not ready within 100ms")
			refusals.Store(1)
			tokenmeter(t, append(args, "--wait", "1m")...).exits(0, "Waiting for "+starting.URL, "loading the model")
		})
	}
}
