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

func TestALenientCheckFailsOnlyForAFault(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "check")
	weak := modelSim(t, func(c *sim.Config) { c.Weak = 1 })
	hasJSON(t, tokenmeter(t, "check", weak, lenient, "--json", "--out", dir).exits(0).stdout, "passed", "false")
	contains(t, tokenmeter(t, "report", dir, "--format", "junit").exits(0).stdout, `failures="0"`, `errors="0"`)

	leaking := modelSim(t, func(c *sim.Config) {
		c.TTFT, c.Faults = 2*time.Millisecond, []sim.Fault{{Kind: sim.FaultLeak, Share: 1}}
	})
	tokenmeter(t, "check", leaking, lenient, "--out", filepath.Join(t.TempDir(), "check")).exits(3)
}

func TestCheckTakesItsServerFromAConfigFile(t *testing.T) {
	t.Setenv("STAGING_KEY", "key-of-staging")
	server := modelSim(t, func(c *sim.Config) { c.APIKey, c.ContextTokens = "key-of-staging", 1024 })
	check := func(text string, args ...string) result {
		file := writeConfig(t, text, nil)
		return tokenmeter(t, append([]string{"check", "--config", file, "--out", filepath.Join(t.TempDir(), "check")}, args...)...)
	}
	// The load and the dataset are the benchmark's, and a check could not use them.
	const rest = `, api-key: "${STAGING_KEY}", json: true, concurrency: [1, 4], requests: 2, dataset: missing.jsonl}`
	r := check("bench: {url: " + server + rest).exits(0)
	hasJSON(t, r.stdout, "[passed,concurrency]", "[true,16]")
	lacks(t, r.stdout+r.stderr, "key-of-staging")

	check("bench: {url: ["+server+", "+server+"/v1]"+rest).exits(2, "several replicas")
	check("bench: {url: https://gpu.invalid"+rest).exits(2, "would send STAGING_KEY", "only the config file names that server")
	check("bench: {url: https://gpu.invalid"+rest, server).exits(0)

	// This tokenizer is another model's, which only a check that used it can find.
	tokenizer, err := filepath.Abs(toy)
	if err != nil {
		t.Fatal(err)
	}
	check("bench: {url: "+server+rest+"\nmodels: {sim: {tokenizer: '"+tokenizer+"'}}").exits(3, "failed: usage")
	check("bench: {url: "+server+rest+"\nmodels: {sim: {tokenizer: ./lost.json}}").exits(2, "tokenizer for sim", "lost.json")

	baseline := modelSim(t, func(c *sim.Config) { c.Drift = 2 })
	check("bench: {url: " + server + ", against: " + baseline + rest).exits(3).agreement("failed")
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
