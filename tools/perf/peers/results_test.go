//go:build linux

package main

import (
	"math"
	"os"
	"path/filepath"
	"testing"
)

// The files are the pinned releases', cut down to the keys that are read.
func TestEveryPeersFilesGiveTheSameReport(t *testing.T) {
	none := math.NaN()
	for name, peer := range map[string]struct {
		read    func(string, instant) (report, error)
		failure string
		files   map[string]string
	}{
		"aiperf": {readAIPerf, "ClientPayloadError", map[string]string{
			"profile_export_aiperf.json": `{"inter_token_latency":{"p50":50}}`,
			"profile_export.jsonl": `{"metadata":{"request_start_ns":1002000000000,"request_end_ns":1005000000000},` +
				`"trace_data":{"response_headers":{"X-Request-ID":"cmpl-1"}},"metrics":{"time_to_first_token":{"value":201},` +
				`"inter_token_latency":{"value":50},"output_sequence_length":{"value":64}}}
				{"metadata":{"request_start_ns":1005000000000,"request_end_ns":1006000000000},"error":{"type":"ClientPayloadError"}}`,
		}},
		"guidellm": {readGuideLLM, "errored", map[string]string{
			"benchmarks.json": `{"benchmarks":[{"metrics":{"inter_token_latency_ms":{"successful":{"median":50}}},"requests":{
				"successful":[{"response_id":"cmpl-1","info":{"timings":{"request_start":1002}},"request_end_time":1005,
					"time_to_first_token_ms":201,"inter_token_latency_ms":50,"time_per_output_token_ms":52.4,"output_tokens":64}],
				"errored":[{"response_id":null,"info":{"timings":{"request_start":1005}},"request_end_time":1006,"output_tokens":null}],
				"incomplete":[{"info":{"timings":{"request_start":null}}}]}}]}`,
		}},
		"inference-perf": {readInferencePerf, "ClientPayloadError", map[string]string{
			"summary_lifecycle_metrics.json": `{"successes":{"latency":{"inter_token_latency":{"median":0.05}}}}`,
			"per_request_lifecycle_metrics.json": `[{"start_time":12,"end_time":15,"response":"data: {\"id\":\"cmpl-1\"}\n\n","error":null,
				"computed_metrics":{"time_to_first_token":0.201,"time_per_output_token":0.05,"output_tokens":64}},
				{"start_time":15,"end_time":16,"error":{"error_type":"ClientPayloadError"}}]`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			dir, launch := t.TempDir(), instant{Unix: 1000, Monotonic: 10}
			if _, err := peer.read(dir, launch); err == nil {
				t.Error("an empty folder gave no error")
			}
			for file, text := range peer.files {
				if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			got, err := peer.read(dir, launch)
			if err != nil {
				t.Fatal(err)
			}
			wantEqual(t, got, report{itlMS: 50, requests: []request{
				{id: "cmpl-1", start: 2, end: 5, ttftMS: 201, perTokenMS: 50, tokens: 64},
				{start: 5, end: 6, ttftMS: none, perTokenMS: none, tokens: none, failure: peer.failure},
			}})
		})
	}
}
