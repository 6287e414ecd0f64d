//go:build interop

// Package dynamo tests the built command against NVIDIA Dynamo's front end and its mock worker.
// Dynamo listens on every interface, so the tests run in a network namespace of their own.
package dynamo

import (
	"fmt"
	"log"
	"strconv"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
)

func TestMain(m *testing.M) {
	if err := harness.BuildAndRunWithoutNetwork(m, testbed.InstallDynamo); err != nil {
		log.Fatal(err)
	}
}

func TestCountsEqualTheFrontEnds(t *testing.T) {
	const requests, inputTokens, outputTokens = 8, 100, 16
	dynamo := must.Have(testbed.StartDynamo(t.Context(), "--max-model-len", "4096"))(t)
	url := harness.Serve(t, dynamo.Server, nil)
	t.Run("it is detected, and its worker is not counted again", func(t *testing.T) {
		got := harness.WantDetected(t, url, []string{"Dynamo at", "a context of 4096", "metrics at /metrics"}, "--metrics-url", dynamo.WorkerMetricsURL)
		got.WantTokensAgree(t)
		harness.WantEqual(t, "pages", len(got.Engine.Sources), 2)
	})
	counters := harness.Counters{
		Pages: []string{url + "/metrics"},
		Input: "dynamo_frontend_input_sequence_tokens_sum", Output: "dynamo_frontend_output_tokens_total",
	}
	for _, protocol := range []string{"openai-chat", "openai-completions"} {
		for _, whole := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/whole=%t", protocol, whole), func(t *testing.T) {
				got := counters.WantRun(t, func() (harness.Stage, string) {
					return harness.BenchStandIn(t, url, requests, "--protocol", protocol, "--no-stream="+strconv.FormatBool(whole),
						"-c", "4", "--input-tokens", strconv.Itoa(inputTokens), "--output-tokens", strconv.Itoa(outputTokens))
				})
				harness.WantEqual(t, "model", got.Model, testbed.StandInModel)
				got.InputTokens.WantEach(t, "input", requests, inputTokens, "server")
				got.OutputTokens.WantEach(t, "output", requests, outputTokens, "server")
				got.WantTokensAgree(t)
			})
		}
	}
}
