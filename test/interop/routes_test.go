//go:build interop

package interop

import (
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

const backToBackRequests = 500

// A route is a protocol as one engine serves it.
type route struct {
	protocol string
	// timed says that the engine reports its own prefill and decode times.
	timed bool
	// uncountedStream says that only a whole reply has token counts.
	uncountedStream bool
}

func TestEveryRouteOfLlama(t *testing.T) {
	testRoutes(t, harness.StartLlama(t, testbed.Tiny),
		route{protocol: "openai-chat", timed: true},
		route{protocol: "openai-completions", timed: true},
		route{protocol: "openai-responses"},
		route{protocol: "anthropic"},
		route{protocol: "llamacpp", timed: true},
	)
}

func TestEveryRouteOfOllama(t *testing.T) {
	testRoutes(t, harness.StartOllama(t, testbed.Tiny),
		route{protocol: "openai-chat"},
		route{protocol: "openai-completions"},
		route{protocol: "openai-responses"},
		route{protocol: "anthropic"},
		route{protocol: "ollama-chat", timed: true},
		route{protocol: "ollama-generate", timed: true},
	)
}

func TestEveryRouteOfLlamaCppPython(t *testing.T) {
	testRoutes(t, harness.StartLlamaCppPython(t, testbed.Tiny),
		route{protocol: "openai-chat", uncountedStream: true},
		route{protocol: "openai-completions", uncountedStream: true},
	)
}

func testRoutes(t *testing.T, url string, routes ...route) {
	t.Helper()
	for _, r := range routes {
		t.Run(r.protocol+"/streamed", func(t *testing.T) { r.testBackToBack(t, url, true) })
		t.Run(r.protocol+"/whole", func(t *testing.T) { r.testBackToBack(t, url, false) })
	}
}

// The tokenizer sizes each prompt and the engine counts it, so the two check each other.
func (r route) testBackToBack(t *testing.T, url string, streamed bool) {
	const requests, inputTokens, outputTokens = backToBackRequests, 100, 6
	got, folder := harness.Bench(t, url, "--protocol", r.protocol, "--no-stream="+strconv.FormatBool(!streamed),
		"--tokenizer", tinyFile(t), "-n", strconv.Itoa(requests),
		"--input-tokens", strconv.Itoa(inputTokens), "--output-tokens", strconv.Itoa(outputTokens))
	got.WantAllOK(t, requests)
	got.WantNoFalseAlarm(t)
	if got.Protocol != r.protocol {
		t.Errorf("ran over %q", got.Protocol)
	}

	countedBy := "server"
	if streamed && r.uncountedStream {
		countedBy = "tokenizer"
	}
	got.InputTokens.WantEach(t, "input", requests, inputTokens, countedBy)
	got.OutputTokens.WantEach(t, "output", requests, outputTokens, countedBy)

	wantSamples := map[string]int{"e2e": requests, "ttft": 0, "tpot": 0, "itl": 0}
	if streamed {
		wantSamples = map[string]int{"e2e": requests, "ttft": requests, "tpot": requests, "itl": requests * (outputTokens - 1)}
		// On a busy machine an engine now and then sends an answer all at once.
		for _, record := range harness.ReadRecords(t, folder) {
			if record.CameAtOnce(outputTokens) {
				wantSamples["tpot"]--
			}
		}
	}
	samples := map[string]int{"e2e": got.E2E.Samples(), "ttft": got.TTFT.Samples(), "tpot": got.TPOT.Samples(), "itl": got.ITL.Samples()}
	if diff := cmp.Diff(wantSamples, samples); diff != "" {
		t.Errorf("samples per metric (-want +got):\n%s", diff)
	}

	if want := r.speedSource(streamed); got.PrefillSpeed.Source != want || got.DecodeSpeed.Source != want {
		t.Errorf("got prefill %+v and decode %+v, want speeds with the source %q", got.PrefillSpeed, got.DecodeSpeed, want)
	}
}

// speedSource is empty where nobody can tell prefill from decoding.
func (r route) speedSource(streamed bool) string {
	switch {
	case r.timed:
		return "server"
	case streamed:
		return "client"
	}
	return ""
}

// These routes drop ignore_eos, so a model that stops early is no fault of the run.
func TestShortAnswersAreANoteWhereLengthCannotBeForced(t *testing.T) {
	const requests = 3
	llama, ollama := harness.StartLlama(t, testbed.EarlyStop), harness.StartOllama(t, testbed.EarlyStop)
	for _, test := range []struct{ engine, url, protocol string }{
		{"llama.cpp", llama, "anthropic"},
		{"Ollama", ollama, "ollama-chat"},
		{"Ollama", ollama, "openai-chat"},
	} {
		t.Run(test.engine+"/"+test.protocol, func(t *testing.T) {
			got, _ := harness.Bench(t, test.url, "--protocol", test.protocol, "-n", strconv.Itoa(requests))
			got.WantAllOK(t, requests)
			got.WantNoFalseAlarm(t)
			got.WantFinding(t, "output_short", "note")
		})
	}
}

func TestEmbeddings(t *testing.T) {
	const requests, inputTokens = backToBackRequests, 32
	for _, engine := range []struct {
		name      string
		start     func(*testing.T) string
		batchSize int
	}{
		{"llama.cpp", func(t *testing.T) string { return harness.StartLlama(t, testbed.Embedder, "--embeddings") }, 3},
		{"Ollama", func(t *testing.T) string { return harness.StartOllama(t, testbed.Embedder) }, 3},
		// It fails on a batch of several short texts.
		{"llama-cpp-python", func(t *testing.T) string {
			return harness.StartLlamaCppPython(t, testbed.Embedder, "--embedding", "true")
		}, 1},
	} {
		t.Run(engine.name, func(t *testing.T) {
			got, _ := harness.Bench(t, engine.start(t), "--protocol", "openai-embeddings", "--batch-size", strconv.Itoa(engine.batchSize),
				"--tokenizer", tinyFile(t), "-n", strconv.Itoa(requests), "--input-tokens", strconv.Itoa(inputTokens))
			got.WantAllOK(t, requests)
			got.WantNoFalseAlarm(t)
			got.InputTokens.WantEach(t, "input", requests, engine.batchSize*inputTokens, "server")
			if got.E2E.Samples() != requests || got.TTFT != nil || got.TPOT != nil || got.OutputTokens != (harness.TokenCounts{}) {
				t.Errorf("want end-to-end times, and neither output nor its timing; got %+v", got)
			}
		})
	}
}
