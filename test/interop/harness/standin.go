//go:build interop

package harness

import (
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"tokenmeter/internal/testbed"
	"tokenmeter/test/interop/must"
)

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
