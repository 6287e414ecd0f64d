package cli_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/cli"
)

// serveMetrics serves a handler at /metrics, and nothing else.
func serveMetrics(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", handler)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + "/metrics"
}

// servePages gives each page in turn, and then the last for ever.
func servePages(t *testing.T, pages ...string) string {
	t.Helper()
	var served atomic.Int64
	return serveMetrics(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, pages[min(int(served.Add(1)), len(pages))-1])
	})
}

// serveNothing drops every connection. Unlike a closed port, it cannot pass to another server.
func serveNothing(t *testing.T) string {
	t.Helper()
	return serveMetrics(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
}

func topOnce(t *testing.T, args ...string) result {
	t.Helper()
	return tokenmeter(t, slices.Concat([]string{"top", "--once", "--interval", "50ms"}, args)...)
}

func TestTopReadsEnginesPages(t *testing.T) {
	const gpus = `DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a"} 100` + "\n" + `DCGM_FI_DEV_POWER_USAGE{gpu="1",UUID="GPU-b"} 250`
	for _, c := range []struct {
		name               string
		pages, flags, want []string
	}{
		{name: "old name", pages: []string{"vllm:gpu_cache_usage_perc 0.4"}, want: []string{"0.kv_cache_usage", "0.4", "0.engine", `"vLLM"`}},
		{name: "new name", pages: []string{"vllm:kv_cache_usage_perc 0.4"}, want: []string{"0.kv_cache_usage", "0.4"}},
		{name: "missing is null", pages: []string{"vllm:num_requests_running 0"}, want: []string{
			"0.status", `"up"`, "0.error", "null", "0.model", "null", "0.role", "null", "0.running", "0", "0.waiting", "null",
			"0.kv_cache_usage", "null", "0.input_tokens_per_s", "null", "0.output_tokens_per_s", "null", "0.ttft_mean_ms", "null", "0.gpus", "null",
		}},
		{name: "colon", pages: []string{"sglang:num_running_reqs 2"}, want: []string{"0.running", "2"}},
		{name: "underscore", pages: []string{"sglang_num_running_reqs 2"}, want: []string{"0.running", "2"}},
		{name: "replicas add up", pages: []string{`vllm:num_requests_running{engine="0"} 3
vllm:num_requests_running{engine="1"} 5
vllm:kv_cache_usage_perc{engine="0"} 0.2
vllm:kv_cache_usage_perc{engine="1"} 0.6`}, want: []string{"#", "1", "0.running", "8", "0.kv_cache_usage", "0.4", "0.kv_cache_fullest", "0.6"}},
		{name: "mirrored ranks do not", pages: []string{`sglang:num_running_reqs{tp_rank="0"} 4
sglang:num_running_reqs{tp_rank="1"} 4`}, want: []string{"0.running", "4"}},
		{name: "models stay apart", pages: []string{`vllm:num_requests_running{model_name="a"} 1
vllm:num_requests_running{model_name="b"} 2`}, want: []string{"#.model", `["a","b"]`, "#.running", "[1,2]"}},
		{name: "the window, not the life", pages: []string{
			"vllm:time_to_first_token_seconds_sum 900\nvllm:time_to_first_token_seconds_count 10\nvllm:generation_tokens_total 5000",
			"vllm:time_to_first_token_seconds_sum 901\nvllm:time_to_first_token_seconds_count 14\nvllm:generation_tokens_total 5070",
		}, want: []string{"0.ttft_mean_ms", "250", "0.output_tokens", "70", "0.restarted", "false"}},
		{
			name: "restart", pages: []string{"vllm:generation_tokens_total 5000", "vllm:generation_tokens_total 30"},
			want: []string{"0.output_tokens", "null", "0.restarted", "true"},
		},
		{name: "odd line", pages: []string{"vllm:num_requests_waiting oops\nvllm:num_requests_running 3"}, want: []string{"0.running", "3", "0.odd_lines", "1"}},
		{name: "only GPUs", pages: []string{gpus}, want: []string{"#", "1", "0.running", "null", "0.gpus.count", "2", "0.gpus.power_w", "350"}},
		{name: "chosen GPUs", pages: []string{gpus}, flags: []string{"--gpus", "1"}, want: []string{"0.gpus.power_w", "250", "0.gpus.devices.#.uuid", `["GPU-b"]`}},
		{
			name: "added names", pages: []string{"acme_busy 7"}, flags: []string{"--config", writeFile(t, "engines: {Acme: {running: acme_busy}}")},
			want: []string{"0.engine", `"Acme"`, "0.running", "7"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			hasJSON(t, topOnce(t, append(c.flags, "--json", servePages(t, c.pages...))...).exits(0).stdout, c.want...)
		})
	}
}

func TestTopGivesEveryFailureARow(t *testing.T) {
	status := func(code int) string {
		return serveMetrics(t, func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.Header.Get("Authorization"), code) })
	}
	failing := []string{servePages(t, "<html>Sign in</html>"), serveNothing(t), status(http.StatusNotImplemented), status(http.StatusUnauthorized) + "?key=CANARY-123"}

	r := topOnce(t, append(failing, "--json", "--api-key", "CANARY-123")...).exits(1, "no server's metrics could be read")
	hasJSON(t, r.stdout, "#.status", `["unreadable","down","off","denied"]`, "#.running", "[null,null,null,null]")
	contains(t, r.stdout, "HTML", "HTTP 501", "--api-key")
	lacks(t, r.stdout+r.stderr, "CANARY")

	r = topOnce(t, append(failing, servePages(t, "vllm:num_requests_running{model_name=\"a\x1b[2Jb\"} 3"))...).exits(0)
	contains(t, r.stdout, "SERVER", "unreadable: ", "down: ", "off: ", "denied: ", "n/a", "Running ≥3", "leaves out 4 servers")
	lacks(t, r.stdout, "\x1b")
}

func TestTopCountsAPageOnce(t *testing.T) {
	url := serveMetrics(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "vllm:num_requests_running %d\n", len(r.URL.Query().Get("model")))
	})
	r := topOnce(t, "--json", url, url, strings.TrimSuffix(url, "/metrics"), url+"?model=one", url+"?model=three").exits(0)
	hasJSON(t, r.stdout, "#.running", "[0,3,5]")
}

func TestTopPrintsEachIntervalUntilInterrupted(t *testing.T) {
	for name, c := range map[string]struct {
		flag  string
		isRow func(line string) bool
	}{
		"JSON":  {"--json", func(line string) bool { return gjson.Valid(line) && gjson.Get(line, "0.running").Int() == 37 }},
		"table": {"--json=false", func(line string) bool { return strings.Contains(line, " 37 ") && !strings.Contains(line, "\x1b") }},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, interrupt := context.WithTimeout(t.Context(), patience)
			defer interrupt()
			args := []string{"top", servePages(t, "vllm:num_requests_running 37"), "--interval", "50ms", c.flag}
			output, stdout := io.Pipe()
			var code, rows int
			go func() {
				defer stdout.Close()
				code = cli.Run(ctx, args, strings.NewReader(""), stdout, io.Discard)
			}()
			for lines := bufio.NewScanner(output); lines.Scan(); {
				if c.isRow(lines.Text()) {
					if rows++; rows == 2 {
						interrupt()
					}
				}
			}
			if code != 0 || rows < 2 {
				t.Errorf("exit code %d after %d rows, want 0 after 2", code, rows)
			}
		})
	}
}

func TestTopOnceInterruptedPrintsNothing(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	url := serveMetrics(t, func(http.ResponseWriter, *http.Request) { interrupt() })
	if r := runUntil(ctx, t, "top", url, "--once", "--interval", "1h").exits(130); r.stdout != "" {
		t.Errorf("printed %q", r.stdout)
	}
}

func TestTopRefusesWrongUsage(t *testing.T) {
	url := serveMetrics(t, func(http.ResponseWriter, *http.Request) { t.Error("the server was scraped") })
	for want, args := range map[string][]string{
		"takes the URLs":              {},
		"--interval must be at least": {url, "--interval", "1ms"},
		"at least the interval":       {url, "--interval", "5s", "--window", "2s"},
		"at most 600 intervals":       {url, "--window", "1h"},
		"in place of --window":        {url, "--once", "--window", "5s"},
		"URL number 2":                {url, strings.Replace(url, "http", "grpc", 1)},
		"unknown quantity":            {url, "--config", writeFile(t, "engines: {vllm: {speed: x}}")},
	} {
		tokenmeter(t, append([]string{"top"}, args...)...).exits(2, want)
	}
}
