//go:build interop

package vllm

import (
	"strconv"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

func TestBenchSeesItsOwnLoad(t *testing.T) {
	const waiting, requests, outputTokens = 6, 16, 32
	got, _ := harness.BenchStandIn(t, harness.Share(t, server), requests, "-c", strconv.Itoa(batchSize+waiting), "--ramp", "0",
		"--input-tokens", "64", "--output-tokens", strconv.Itoa(outputTokens), "--metrics-interval", "100ms")
	got.WantNoFinding(t, "other_traffic", "engine_metrics")
	got.WantTokensAgree(t)

	model := got.OnlyEngineModel(t)
	harness.WantEqual(t, "engine and model", model.Engine+" "+model.Model, "vLLM "+testbed.StandInModel)
	if model.Running == nil || model.Waiting == nil || model.Running.Max != batchSize || model.Waiting.Max < waiting {
		t.Errorf("got running %+v and waiting %+v, want a peak of %d and one of %d or more", model.Running, model.Waiting, batchSize, waiting)
	}
	if len(got.Diagnosis) == 0 || got.Diagnosis[0].Code != "batch_full" {
		t.Errorf("got the diagnosis %+v, want a full batch", got.Diagnosis)
	}
	for name, timing := range map[string]*harness.Timing{
		"TTFT": model.TTFT, "end-to-end time": model.E2E, "queue time": model.Queue, "prefill time": model.Prefill, "decode time": model.Decode,
	} {
		if timing == nil || timing.Count != requests {
			t.Errorf("the engine's %s is %+v, want %d samples", name, timing, requests)
		}
	}
}

func TestTopCountsTheTokens(t *testing.T) {
	url := harness.Share(t, server)
	var got harness.Stage
	var folder string
	row := harness.TopAround(t, url+"/metrics", testbed.StandInModel, func() {
		got, folder = harness.BenchStandIn(t, url, batchSize, "-c", strconv.Itoa(batchSize), "--input-tokens", "64", "--output-tokens", "8")
	})
	unmeasured := harness.ReadPreflight(t, folder)
	harness.WantEqual(t, "engine", row.Engine, "vLLM")
	harness.WantEqual(t, "input tokens", row.InputTokens, new(float64(got.InputTokens.Total+unmeasured.InputTokens)))
	harness.WantEqual(t, "output tokens", row.OutputTokens, new(float64(got.OutputTokens.Total+unmeasured.OutputTokens)))
}

func TestOnlyASharedPrefixIsCached(t *testing.T) {
	const requests, prefixTokens = 4, 256
	url := harness.Share(t, server)
	fresh, _ := harness.BenchStandIn(t, url, requests, "--input-tokens", "400", "--output-tokens", "2")
	fresh.CachedTokens.WantEach(t, "cached", requests, 0, "server")

	shared, _ := harness.BenchStandIn(t, url, requests, "--input-tokens", "400", "--output-tokens", "2", "--prefix-tokens", strconv.Itoa(prefixTokens))
	// The prefix is a whole number of vLLM's blocks, and what the template adds fills no other.
	harness.WantEqual(t, "the most cached tokens of a request", shared.CachedTokens.Max, prefixTokens)
}
