package cli_test

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"tokenmeter/internal/cli"
	"tokenmeter/internal/sim"
)

// A runningProxy is the proxy command, on ports of its own.
type runningProxy struct {
	url, metricsURL, db string
	// stop returns the log.
	stop func() string
}

func startProxy(t *testing.T, upstream string, flags ...string) runningProxy {
	t.Helper()
	p := runningProxy{db: filepath.Join(t.TempDir(), "ledger.db")}
	args := append([]string{"proxy", upstream, "--db", p.db, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"}, flags...)
	ctx, interrupt := context.WithCancel(t.Context())
	printed, stdout := io.Pipe()
	var log bytes.Buffer
	exited := make(chan int, 1)
	go func() {
		defer stdout.Close()
		exited <- cli.Run(ctx, args, strings.NewReader(""), stdout, &log)
	}()
	p.stop = sync.OnceValue(func() string {
		interrupt()
		if code := <-exited; code != 0 {
			t.Errorf("exit code %d:\n%s", code, &log)
		}
		return log.String()
	})
	t.Cleanup(func() { p.stop() })
	lines := bufio.NewScanner(printed)
	for _, url := range []*string{&p.url, &p.metricsURL} {
		if !lines.Scan() {
			t.Fatalf("no URL was printed:\n%s", p.stop())
		}
		*url = lines.Text()
	}
	return p
}

func get(t *testing.T, url string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, http.NoBody)
	if err != nil {
		t.Fatal(err)
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	page, _ := io.ReadAll(resp.Body)
	return string(page)
}

func TestTheLedgerAgreesWithBenchInEveryProtocol(t *testing.T) {
	const key = "CANARY-123"
	upstream := startSim(t, func(c *sim.Config) { c.APIKey = key })
	for _, protocol := range []string{
		"openai-chat", "openai-completions", "openai-responses", "anthropic", "tgi", "sglang", "llamacpp",
		"ollama-chat", "ollama-generate", "triton-http", "llm-engine",
	} {
		t.Run(protocol, func(t *testing.T) {
			p := startProxy(t, upstream, "--api-key", key, "--log-level", "debug")
			var requests, input, output int64
			for _, stream := range []string{"--no-stream=false", "--no-stream"} {
				r := bench(t, p.url, "--protocol", protocol, "--api-key", key, "--no-metrics", stream).healthy()
				preflight := r.manifest("preflight")
				requests += 3 + preflight.Get("requests").Int()
				input += r.stage("input_tokens.total").Int() + preflight.Get("input_tokens").Int()
				output += r.stage("output_tokens.total").Int() + preflight.Get("output_tokens").Int()
			}
			contains(t, get(t, p.metricsURL), "gen_ai_server_time_to_first_token_seconds_count", `gen_ai_request_model="sim"`)
			log := p.stop()
			lacks(t, log, key, "WARN")
			hasJSON(t, tokenmeter(t, "usage", "--db", p.db, "--by", "model,protocol", "--json").exits(0).stdout,
				"#", "1", "0.model", `"sim"`, "0.protocol", quote(protocol), "0.requests", itoa(requests),
				"0.input_tokens", itoa(input), "0.output_tokens", itoa(output), "0.estimated_requests", "0")
		})
	}
}

func TestGRPCPassesThroughTheProxy(t *testing.T) {
	bench(t, startProxy(t, startSim(t)).url, "--protocol", "triton-grpc").healthy().has("ttft_ms.count", "3")
}

func TestAProxysEstimateIsNotTakenForTheEnginesCount(t *testing.T) {
	p := startProxy(t, startSim(t, func(c *sim.Config) { c.OmitUsage = true }))
	bench(t, p.url).exits(0).has("output_tokens.source", `"estimate"`)
	contains(t, p.stop(), "no_tokenizer")
}

func TestWrongUsageOfTheProxy(t *testing.T) {
	db := filepath.Join(t.TempDir(), "ledger.db")
	for args, phrase := range map[string]string{
		"grpc://127.0.0.1:1":              "http or https",
		"user:pass@127.0.0.1:1":           "takes no user",
		":1 --listen nowhere":             "HOST:PORT",
		":1 --retention 6m":               "m is minutes",
		":1 --retention 23h59m":           "less than a day",
		":1 --retention soon":             "90d",
		":1 --log-level loud":             "debug, info",
		":1 --caller-header a:b":          "header's name",
		":1 --no-ledger --trace-hashes":   "--no-ledger",
		":1 --db " + db + "/in/no/folder": "--db",
	} {
		tokenmeter(t, append([]string{"proxy", "--db", db, "--listen", "127.0.0.1:0"}, strings.Fields(args)...)...).exits(2, phrase)
	}
}
