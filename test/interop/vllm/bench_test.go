//go:build interop

package vllm

import (
	"fmt"
	"math"
	"strconv"
	"testing"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/testbed"
	"tokenmeter/test/interop/harness"
)

func TestEngineAndModelAreDetected(t *testing.T) {
	run := harness.Tokenmeter(t, "bench", harness.Share(t, server), "-n", "2", "--output-tokens", "8", harness.Lenient, "--json").WantExit(t, 0)
	harness.WantText(t, run.Stderr, "vLLM 0.36.0", "a context of 8192 tokens", "a tokenizer at /tokenize", "metrics at /metrics")
	got := harness.OnlyStage(t, run.Stdout)
	got.WantAllOK(t, 2)
	got.WantNoFalseAlarm(t)
	harness.WantEqual(t, "model and protocol", got.Model+" "+got.Protocol, testbed.StandInModel+" openai-chat")
}

func TestLengthIsForced(t *testing.T) {
	const requests, asked = 2, 12
	url := harness.Share(t, server)
	forced, _ := harness.BenchStandIn(t, url, requests, "--output-tokens", strconv.Itoa(asked))
	forced.OutputTokens.WantEach(t, "forced output", requests, asked, "server")
	forced.WantNoFinding(t, "output_short")

	free, _ := harness.BenchStandIn(t, url, requests, "--output-tokens", strconv.Itoa(asked), "--no-force-length")
	free.OutputTokens.WantEach(t, "free output", requests, standIn.EOSAt, "server")
	free.WantFinding(t, "output_short", "note")
}

// Our tokenizer sizes each prompt and the engine counts it, so the two check each other.
func TestEveryRouteCountsAsTheEngineDoes(t *testing.T) {
	const requests, inputTokens, asked = 8, 100, 8
	for _, route := range []struct {
		protocol     string
		outputTokens int
	}{
		{"openai-chat", asked},
		{"openai-completions", asked},
		{"openai-responses", asked},
		{"anthropic", standIn.EOSAt}, // it has no way to force a length
	} {
		for _, whole := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/whole=%t", route.protocol, whole), func(t *testing.T) {
				url := harness.Share(t, server)
				got := harness.VLLMCounters(url).WantRun(t, func() (harness.Stage, string) {
					return harness.BenchStandIn(t, url, requests, "--protocol", route.protocol, "--no-stream="+strconv.FormatBool(whole),
						"-c", strconv.Itoa(batchSize), "--input-tokens", strconv.Itoa(inputTokens), "--output-tokens", strconv.Itoa(asked))
				})
				got.WantNoFalseAlarm(t)
				got.InputTokens.WantEach(t, "input", requests, inputTokens, "server")
				got.OutputTokens.WantEach(t, "output", requests, route.outputTokens, "server")
				got.WantTokensAgree(t)
			})
		}
	}
}

// A busy machine only ever slows a step, so this takes the best of a few runs. A wrong TPOT
// is wrong in all of them.
func TestTPOTIsTheStandInsStep(t *testing.T) {
	// Dividing by the tokens, and not by one fewer, would be off by 6%.
	const tries, outputTokens, tolerance = 8, 16, 0.04
	for _, streams := range []int{1, batchSize} {
		t.Run(fmt.Sprintf("%d streams", streams), func(t *testing.T) {
			url := harness.Share(t, server)
			want := standIn.StepTime(0, streams, 0).Seconds() * 1000
			var medians []float64
			for range tries {
				// Only streams that run in step keep every step full.
				_, folder := harness.BenchStandIn(t, url, 6*streams, "-c", strconv.Itoa(streams), "--ramp", "0",
					"--input-tokens", "48", "--output-tokens", strconv.Itoa(outputTokens), "--no-metrics")
				median := gjson.Get(harness.ReadFile(t, folder, "summary.json"), "stages.0.tpot_ms.p50").Num
				t.Logf("the median TPOT is %.2f ms, and a step takes %g", median, want)
				if math.Abs(median/want-1) <= tolerance {
					return
				}
				medians = append(medians, median)
			}
			t.Errorf("the median TPOTs are %.2f ms, want one within %g%% of %g", medians, 100*tolerance, want)
		})
	}
}
