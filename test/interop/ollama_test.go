//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

func TestOllamaCutsALongPromptSilently(t *testing.T) {
	const requests = 3
	url := harness.StartOllama(t, testbed.Tiny)
	// With no tokenizer the length of a dataset's prompt is an estimate, so it is sent.
	prompts := filepath.Join(t.TempDir(), "prompts.txt")
	if err := os.WriteFile(prompts, []byte(strings.Repeat("word ", 2*testbed.OllamaContextTokens)), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, protocol := range []string{"ollama-chat", "ollama-generate", "openai-chat"} {
		t.Run(protocol, func(t *testing.T) {
			refused := harness.Tokenmeter(t, "bench", url, "--protocol", protocol, "--input-tokens", strconv.Itoa(testbed.OllamaContextTokens+30))
			harness.WantText(t, refused.WantExit(t, 2).Stderr, "over the context of "+strconv.Itoa(testbed.OllamaContextTokens))

			got, _ := harness.Bench(t, url, "--protocol", protocol, "--dataset", prompts, "-n", strconv.Itoa(requests), "--output-tokens", "2")
			got.WantAllOK(t, requests)
			got.InputTokens.WantEach(t, "input", requests, testbed.OllamaContextTokens, "server")
			got.WantFinding(t, "input_mismatch", "invalid", strconv.Itoa(testbed.OllamaContextTokens))
		})
	}
}

// After 31 identical tokens Ollama ends the reply, under status 200 and with no error.
func TestOllamaGivesUpOnRepeatedTokens(t *testing.T) {
	const requests = 3
	url := harness.StartOllama(t, testbed.Repeater)
	for _, protocol := range []string{"ollama-chat", "ollama-generate", "openai-chat", "openai-completions", "openai-responses", "anthropic"} {
		for _, noStream := range []string{"--no-stream=false", "--no-stream=true"} {
			t.Run(protocol+"/"+noStream, func(t *testing.T) {
				run := harness.Tokenmeter(t, "bench", url, "--json", "--protocol", protocol, noStream,
					"-n", strconv.Itoa(requests), "--output-tokens", "64").WantExit(t, 1)
				got := harness.OnlyStage(t, run.Stdout)
				if got.Requests.Failures["truncated"] != requests || got.E2E != nil {
					t.Errorf("want every request truncated and no latency, got %+v and %+v", got.Requests, got.E2E)
				}
				got.WantFinding(t, "failures", "invalid", "truncated")
			})
		}
	}
}

func TestOllamaHidesItsCache(t *testing.T) {
	const requests = 5
	url := harness.StartOllama(t, testbed.Tiny)
	for _, test := range []struct {
		name        string
		flags       []string
		wantPrefill harness.Speed
	}{
		{"new prompts", nil, harness.Speed{Count: requests, Source: "server"}},
		{"prompts that it may have seen", []string{"--salt", "1"}, harness.Speed{}},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, _ := harness.Bench(t, url, append(test.flags, "-n", strconv.Itoa(requests), "--output-tokens", "4")...)
			got.WantAllOK(t, requests)
			got.WantNoFalseAlarm(t)
			got.WantFinding(t, "cache_unknown", "note")
			if got.CachedTokens != (harness.TokenCounts{}) || got.PrefillSpeed.Count != test.wantPrefill.Count || got.PrefillSpeed.Source != test.wantPrefill.Source {
				t.Errorf("got cached tokens %+v and prefill %+v, want null and %+v", got.CachedTokens, got.PrefillSpeed, test.wantPrefill)
			}
		})
	}
}

func TestOllamaHasNoMetrics(t *testing.T) {
	wantNoMetrics(t, harness.StartOllama(t, testbed.Tiny), "Ollama", "Ollama has no")
}
