package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"tokenmeter/internal/sim"
)

func asVLLM(c *sim.Config) { c.Engine = "vllm" }

func TestABadMetricsURLSpoilsNoRun(t *testing.T) {
	endless := serveMetrics(t, func(w http.ResponseWriter, _ *http.Request) {
		lines := strings.Repeat("# "+strings.Repeat("x", 1000)+"\n", 100)
		for {
			if _, err := io.WriteString(w, lines); err != nil {
				return
			}
		}
	})
	locked := serveMetrics(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	var flags, notes []string
	for url, problem := range map[string]string{
		servePages(t, "<html>\x1b[2J</html>"): "the page is HTML",
		servePages(t, `{"running":1}`):        "the page is JSON",
		servePages(t, ""):                     "the page has no metrics",
		servePages(t, "go_goroutines 5"):      "the page has metrics, but none of an engine",
		endless:                               "the page is larger than the limit",
		locked:                                "HTTP 401",
		serveNothing(t):                       "",
	} {
		flags, notes = append(flags, "--metrics-url", url), append(notes, "Not scraping "+url+": "+problem)
	}
	r := bench(t, startSim(t, asVLLM), flags...).healthy().exits(0, notes...)
	r.has("engine.sources.#", "1", "engine.token_check.result", `"agree"`)
	lacks(t, r.stderr, "\x1b")
}

func TestAPageThatVanishesIsAGap(t *testing.T) {
	var served atomic.Int64
	url := serveMetrics(t, func(w http.ResponseWriter, _ *http.Request) {
		if served.Add(1) > 2 { // the trial and the baseline
			panic(http.ErrAbortHandler)
		}
		fmt.Fprintln(w, "vllm:generation_tokens_total 0")
	})
	bench(t, startSim(t), "--no-metrics", "--metrics-url", url).healthy().
		has("engine.token_check", "null", "engine.models", "[]").finds("engine_metrics", "note", url, "have gaps")
}

func TestTheKeyGoesOnlyToTheMeasuredServer(t *testing.T) {
	const key, header = "CANARY-key-123", "CANARY-header-456"
	var mu sync.Mutex
	var heard strings.Builder
	other := serveMetrics(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(&heard, r.URL, r.Header)
		fmt.Fprintln(w, `DCGM_FI_DEV_POWER_USAGE{gpu="0"} 100`)
	})
	url := startSim(t, func(c *sim.Config) { c.Engine, c.APIKey = "llama.cpp", key })
	r := bench(t, url, "--api-key", key, "-H", "X-Tenant: "+header, "--metrics-url", other).healthy()
	r.has("engine.sources.#.failed", "[0,0]", "engine.token_check.result", `"agree"`)
	mu.Lock()
	defer mu.Unlock()
	contains(t, heard.String(), "/metrics")
	lacks(t, heard.String(), key, header, "Authorization")
	lacks(t, r.files(), key)
}

func TestBenchCountsEachPageOnce(t *testing.T) {
	url := startSim(t, asVLLM)
	bench(t, url, "--metrics-url", url, "--metrics-url", strings.Replace(url, "127.0.0.1", "localhost", 1)+"/metrics").healthy().
		has("engine.sources.#", "1", "engine.token_check.result", `"agree"`)

	router := serveMetrics(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "vllm:num_requests_running{model_name=\"m%d\"} 1\n", len(r.URL.Query().Get("model")))
	})
	r := bench(t, url, "--no-metrics", "--metrics-url", router+"?model=one", "--metrics-url", router+"?model=three").healthy()
	r.has("engine.models.#.model", `["m3","m5"]`, "engine.sources.#.url", fmt.Sprintf(`["%s?model=***","%[1]s?model=***#2"]`, router))
}

func TestAGPUThatNoPageShowsIsReported(t *testing.T) {
	exporter := servePages(t, `DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a"} 100`)
	r := bench(t, startSim(t), "--metrics-url", exporter, "--gpus", "0,GPU-a,7").exits(0, `--gpus names "7"`)
	lacks(t, r.stderr, `names "0"`, `names "GPU-a"`)
}
