//go:build interop

package harness

import (
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
)

// RunBeside is BuildAndRun for tests that share a server, which it then stops. err is that of its start.
func RunBeside(m *testing.M, server *testbed.Server, err error) error {
	if err != nil {
		return err
	}
	defer server.Stop()
	return BuildAndRun(m)
}

// WantStandInDetected checks what bench finds out about an engine of testbed.StandInModel from its URL alone.
func WantStandInDetected(t *testing.T, url, engine string) {
	t.Helper()
	run := Tokenmeter(t, "bench", url, "-n", "2", "--output-tokens", "12", Lenient, "--json").WantExit(t, 0)
	WantText(t, run.Stderr, engine, "a context of 8192 tokens", "a tokenizer at /tokenize", "metrics at /metrics")
	got := OnlyStage(t, run.Stdout)
	got.WantAllOK(t, 2)
	got.WantNoFalseAlarm(t)
	WantEqual(t, "model and protocol", got.Model+" "+got.Protocol, testbed.StandInModel+" openai-chat")
}

// WantLengthForced checks that answers pass the stand-in's end, unless bench is told not to force them.
func WantLengthForced(t *testing.T, url, protocol string, standIn testbed.StandIn) {
	t.Helper()
	const requests, asked = 2, 16
	flags := []string{"--protocol", protocol, "--output-tokens", strconv.Itoa(asked)}
	forced, _ := BenchStandIn(t, url, requests, flags...)
	forced.OutputTokens.WantEach(t, "forced output", requests, asked, "server")
	forced.WantNoFinding(t, "output_short")

	free, _ := BenchStandIn(t, url, requests, append(flags, "--no-force-length")...)
	free.OutputTokens.WantEach(t, "free output", requests, standIn.EOSAt, "server")
	free.WantFinding(t, "output_short", "note")
}

// BenchStandIn sends exactly so many requests to a server of testbed.StandInModel, with that
// model's tokenizer. All must succeed, but the verdict is left to the caller.
func BenchStandIn(t *testing.T, url string, requests int, flags ...string) (Stage, string) {
	t.Helper()
	tokenizer := must.Have(testbed.StandInModelDir(t.Context()))(t)
	got, folder := Bench(t, url, slices.Concat([]string{"-n", strconv.Itoa(requests), "--tokenizer", tokenizer}, flags)...)
	got.WantAllOK(t, requests)
	return got, folder
}

// Counters names the token counters on the metrics pages of one or more servers.
type Counters struct {
	Pages         []string
	Input, Output string
}

// VLLMCounters are those of the vLLM servers at the URLs, together.
func VLLMCounters(urls ...string) Counters {
	counters := Counters{Input: "vllm:prompt_tokens_total", Output: "vllm:generation_tokens_total"}
	for _, url := range urls {
		counters.Pages = append(counters.Pages, url+"/metrics")
	}
	return counters
}

// Tokens is an amount of work.
type Tokens struct {
	Input, Output int
}

// Read sums each counter over its labels and the pages. It shares no code with the product's
// parser. A counter that is not there yet counts as zero.
func (c Counters) Read(t *testing.T) Tokens {
	t.Helper()
	var sum Tokens
	for _, url := range c.Pages {
		page := must.Have(testbed.ReadPage(t.Context(), url))(t)
		sum.Input += sumSeries(t, page, c.Input)
		sum.Output += sumSeries(t, page, c.Output)
	}
	return sum
}

func sumSeries(t *testing.T, page, name string) int {
	t.Helper()
	series := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + `(?:\{.*\})? (\S+)$`)
	var sum float64
	for _, match := range series.FindAllStringSubmatch(page, -1) {
		sum += must.Have(strconv.ParseFloat(match[1], 64))(t)
	}
	return int(sum)
}

// WantRun runs bench, and checks that the counters grow by exactly the tokens that it reports,
// with those of its preflight.
func (c Counters) WantRun(t *testing.T, bench func() (Stage, string)) Stage {
	t.Helper()
	before := c.Read(t)
	got, folder := bench()
	unmeasured := ReadPreflight(t, folder)
	want := Tokens{got.InputTokens.Total + unmeasured.InputTokens, got.OutputTokens.Total + unmeasured.OutputTokens}

	// A server may count a request just after it has answered.
	deadline := time.Now().Add(10 * time.Second)
	for {
		after := c.Read(t)
		grown := Tokens{after.Input - before.Input, after.Output - before.Output}
		if grown == want {
			return got
		}
		if time.Now().After(deadline) {
			t.Errorf("the server's counters grew by %+v, but the run and its preflight report %+v", grown, want)
			return got
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// RouteTokens is the output that WantRouteCounts asks for.
const RouteTokens = 8

// WantRouteCounts checks a route's counts, streamed and whole, against the counters. Our tokenizer
// sizes each prompt and the engine counts it, so the two check each other.
func (c Counters) WantRouteCounts(t *testing.T, server *testbed.Server, protocol string, outputTokens int) {
	t.Helper()
	const requests, inputTokens = 8, 100
	for _, whole := range []string{"false", "true"} {
		t.Run(protocol+"/whole="+whole, func(t *testing.T) {
			got := c.WantRun(t, func() (Stage, string) {
				return BenchStandIn(t, Share(t, server), requests, "--protocol", protocol, "--no-stream="+whole,
					"-c", "4", "--input-tokens", strconv.Itoa(inputTokens), "--output-tokens", strconv.Itoa(RouteTokens))
			})
			got.WantNoFalseAlarm(t)
			got.InputTokens.WantEach(t, "input", requests, inputTokens, "server")
			got.OutputTokens.WantEach(t, "output", requests, outputTokens, "server")
			got.WantTokensAgree(t)
		})
	}
}

// WantTokensAgree checks that bench's own comparison with the engine's counters is exact.
func (s Stage) WantTokensAgree(t *testing.T) {
	t.Helper()
	if s.Engine == nil {
		t.Fatalf("want the engine's view, got none with findings %+v", s.Verdict.Findings)
	}
	input, output := float64(s.InputTokens.Total), float64(s.OutputTokens.Total)
	WantEqual(t, "token check", s.Engine.Tokens,
		&TokenCheck{Result: "agree", EngineInput: input, OurInput: input, EngineOutput: output, OurOutput: output})
}
