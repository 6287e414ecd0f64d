//go:build interop

// Package vllmrouter tests the built command against vllm-router, in front of real vLLM servers.
package vllmrouter

import (
	"log"
	"strconv"
	"testing"
	"time"

	"tokenmeter/internal/testbed"
	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/must"
)

func TestMain(m *testing.M) {
	if err := harness.BuildAndRun(m); err != nil {
		log.Fatal(err)
	}
}

// One worker has vLLM's Python front end, and the other its Rust one.
func TestCountsAddUpOverTheWorkers(t *testing.T) {
	const requests, inputTokens, outputTokens = 12, 100, 8
	standIn := testbed.StandIn{Step: 15 * time.Millisecond}
	python := harness.StartVLLM(t, standIn)
	server, err := testbed.StartVLLMRust(t.Context(), standIn)
	rust := harness.Serve(t, server, err)
	router := must.Have(testbed.StartVLLMRouter(t.Context(), []string{python, rust}))(t)
	url := harness.Serve(t, router.Server, nil)

	for _, protocol := range []string{"openai-chat", "openai-completions"} {
		t.Run(protocol, func(t *testing.T) {
			got := harness.VLLMCounters(python, rust).WantRun(t, func() (harness.Stage, string) {
				// The router's /metrics is that of either worker, by turns, so it is left out.
				return harness.BenchStandIn(t, url, requests, "--protocol", protocol,
					"--no-metrics", "--metrics-url", python+"/metrics", "--metrics-url", rust+"/metrics",
					"-c", "4", "--input-tokens", strconv.Itoa(inputTokens), "--output-tokens", strconv.Itoa(outputTokens))
			})
			got.InputTokens.WantEach(t, "input", requests, inputTokens, "server")
			got.OutputTokens.WantEach(t, "output", requests, outputTokens, "server")
			got.WantTokensAgree(t)
		})
	}
	for _, worker := range []string{python, rust} {
		if harness.VLLMCounters(worker).Read(t).Output == 0 {
			t.Errorf("the worker at %s served nothing", worker)
		}
	}
}
