//go:build interop

package sglang

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/testbed"
	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/must"
)

func TestEngineAndModelAreDetected(t *testing.T) {
	run := harness.Tokenmeter(t, "bench", harness.Share(t, server), "-n", "2", "--output-tokens", "12", harness.Lenient, "--json").WantExit(t, 0)
	harness.WantText(t, run.Stderr, "SGLang", "a context of 8192 tokens", "a tokenizer at /tokenize", "metrics at /metrics")
	got := harness.OnlyStage(t, run.Stdout)
	got.WantAllOK(t, 2)
	got.WantNoFalseAlarm(t)
	harness.WantEqual(t, "model and protocol", got.Model+" "+got.Protocol, testbed.StandInModel+" openai-chat")
}

func TestLengthIsForced(t *testing.T) {
	const requests, asked = 2, 16
	for _, protocol := range []string{"openai-chat", "openai-completions", "sglang"} {
		t.Run(protocol, func(t *testing.T) {
			url := harness.Share(t, server)
			flags := []string{"--protocol", protocol, "--output-tokens", strconv.Itoa(asked)}
			forced, _ := harness.BenchStandIn(t, url, requests, flags...)
			forced.OutputTokens.WantEach(t, "forced output", requests, asked, "server")
			forced.WantNoFinding(t, "output_short")

			free, _ := harness.BenchStandIn(t, url, requests, append(flags, "--no-force-length")...)
			free.OutputTokens.WantEach(t, "free output", requests, standIn.EOSAt, "server")
			free.WantFinding(t, "output_short", "note")
		})
	}
}

// Answers end before the stand-in's end-of-sequence, since two of the routes drop ignore_eos.
func TestEveryRouteCountsAsTheEngineDoes(t *testing.T) {
	const requests, inputTokens, outputTokens = 8, 100, 8
	for _, protocol := range []string{"openai-chat", "openai-completions", "openai-responses", "anthropic", "sglang"} {
		for _, whole := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/whole=%t", protocol, whole), func(t *testing.T) {
				url := harness.Share(t, server)
				got := counters().WantRun(t, func() (harness.Stage, string) {
					return harness.BenchStandIn(t, url, requests, "--protocol", protocol, "--no-stream="+strconv.FormatBool(whole),
						"-c", strconv.Itoa(batchSize), "--input-tokens", strconv.Itoa(inputTokens), "--output-tokens", strconv.Itoa(outputTokens))
				})
				got.WantNoFalseAlarm(t)
				got.InputTokens.WantEach(t, "input", requests, inputTokens, "server")
				got.OutputTokens.WantEach(t, "output", requests, outputTokens, "server")
				got.WantTokensAgree(t)
			})
		}
	}
}

func TestReasoningIsToldFromTheAnswer(t *testing.T) {
	const requests, outputTokens = 2, 16
	got, folder := harness.BenchStandIn(t, harness.Share(t, server), requests, "--output-tokens", strconv.Itoa(outputTokens))
	got.OutputTokens.WantEach(t, "output", requests, outputTokens, "server")
	stage := gjson.Get(harness.ReadFile(t, folder, "summary.json"), "stages.0")
	harness.WantEqual(t, "reasoning tokens", stage.Get("reasoning_tokens.total").Int(), requests*openingTokens)
	harness.WantEqual(t, "requests with a time to the first answer", stage.Get("first_answer_ms.count").Int(), requests)
}

func TestBenchSeesItsOwnLoad(t *testing.T) {
	// SGLang sets its gauges at a prefill and at every 40th step, so the answers are long.
	const waiting, requests = 6, 16
	got, _ := harness.BenchStandIn(t, harness.Share(t, server), requests, "-c", strconv.Itoa(batchSize+waiting), "--ramp", "0",
		"--input-tokens", "64", "--output-tokens", "100", "--metrics-interval", "100ms")
	got.WantNoFinding(t, "other_traffic", "engine_metrics")
	got.WantTokensAgree(t)

	model := got.OnlyEngineModel(t)
	harness.WantEqual(t, "engine and model", model.Engine+" "+model.Model, "SGLang "+testbed.StandInModel)
	if model.Running == nil || model.Waiting == nil || model.Running.Max != batchSize || model.Waiting.Max < waiting {
		t.Errorf("got running %+v and waiting %+v, want a peak of %d and one of %d or more", model.Running, model.Waiting, batchSize, waiting)
	}
	for name, timing := range map[string]*harness.Timing{"TTFT": model.TTFT, "end-to-end time": model.E2E, "queue time": model.Queue} {
		if timing == nil || timing.Count != requests {
			t.Errorf("the engine's %s is %+v, want %d samples", name, timing, requests)
		}
	}
}

func TestCountsThroughTheRouter(t *testing.T) {
	const requests, inputTokens, outputTokens = 8, 100, 8
	router := must.Have(testbed.StartSGLangRouter(t.Context(), []string{harness.Share(t, server)}))(t)
	url := harness.Serve(t, router.Server, nil)
	for _, protocol := range []string{"openai-chat", "openai-completions"} {
		t.Run(protocol, func(t *testing.T) {
			got := counters().WantRun(t, func() (harness.Stage, string) {
				return harness.BenchStandIn(t, url, requests, "--protocol", protocol, "--metrics-url", server.URL+"/metrics",
					"-c", strconv.Itoa(batchSize), "--input-tokens", strconv.Itoa(inputTokens), "--output-tokens", strconv.Itoa(outputTokens))
			})
			got.InputTokens.WantEach(t, "input", requests, inputTokens, "server")
			got.OutputTokens.WantEach(t, "output", requests, outputTokens, "server")
			got.WantTokensAgree(t)
		})
	}
}
