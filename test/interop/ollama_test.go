//go:build interop

package interop

import (
	"strconv"
	"testing"

	"tokenmeter/internal/testbed"
)

func TestOllamaCutsALongPromptSilently(t *testing.T) {
	const requests = 3
	url := startOllama(t, testbed.Tiny)
	for _, protocol := range []string{"ollama-chat", "ollama-generate", "openai-chat"} {
		for name, inputTokens := range map[string]int{"far over": 2 * testbed.OllamaContextTokens, "just over": testbed.OllamaContextTokens + 30} {
			t.Run(protocol+"/"+name, func(t *testing.T) {
				got, _ := bench(t, url, "--protocol", protocol, "--tokenizer", tinyFile(t), "-n", strconv.Itoa(requests),
					"--input-tokens", strconv.Itoa(inputTokens), "--output-tokens", "2")
				got.wantAllOK(t, requests)
				got.InputTokens.wantEach(t, "input", requests, testbed.OllamaContextTokens, "server")
				got.wantFinding(t, "input_mismatch", "invalid", strconv.Itoa(testbed.OllamaContextTokens))
			})
		}
	}
}

// After 31 identical tokens Ollama ends the reply, under status 200 and with no error.
func TestOllamaGivesUpOnRepeatedTokens(t *testing.T) {
	const requests = 3
	url := startOllama(t, testbed.Repeater)
	for _, protocol := range []string{"ollama-chat", "ollama-generate", "openai-chat", "openai-completions", "openai-responses", "anthropic"} {
		for _, noStream := range []string{"--no-stream=false", "--no-stream=true"} {
			t.Run(protocol+"/"+noStream, func(t *testing.T) {
				run := tokenmeter(t, "bench", url, "--json", "--protocol", protocol, noStream,
					"-n", strconv.Itoa(requests), "--output-tokens", "64").wantExit(t, 1)
				got := onlyStage(t, run.stdout)
				if got.Requests.Failures["truncated"] != requests || got.E2E != nil {
					t.Errorf("want every request truncated and no latency, got %+v and %+v", got.Requests, got.E2E)
				}
				got.wantFinding(t, "failures", "invalid", "truncated")
			})
		}
	}
}

func TestOllamaHidesItsCache(t *testing.T) {
	const requests = 5
	url := startOllama(t, testbed.Tiny)
	for _, test := range []struct {
		name        string
		flags       []string
		wantPrefill speed
	}{
		{"new prompts", nil, speed{Count: requests, Source: "server"}},
		{"prompts that it may have seen", []string{"--salt", "1"}, speed{}},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, _ := bench(t, url, append(test.flags, "-n", strconv.Itoa(requests), "--output-tokens", "4")...)
			got.wantAllOK(t, requests)
			got.wantNoFalseAlarm(t)
			got.wantFinding(t, "cache_unknown", "note")
			if got.CachedTokens != (tokenCounts{}) || got.PrefillSpeed != test.wantPrefill {
				t.Errorf("got cached tokens %+v and prefill %+v, want null and %+v", got.CachedTokens, got.PrefillSpeed, test.wantPrefill)
			}
		})
	}
}
