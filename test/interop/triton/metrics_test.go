//go:build interop

package triton

import (
	"math"
	"testing"

	"tokenmeter/test/interop/harness"
)

const countedRequests = 25

func TestBenchScrapesTheMetricsPort(t *testing.T) {
	onEachPort(t, func(t *testing.T, p port) {
		s := p.measure(t, countedRequests, "-m tensorrt_llm_bls -c 4 --output-tokens 8 --metrics-url "+server.MetricsURL)
		s.WantNoFalseAlarm(t)
		s.WantNoFinding(t, "other_traffic", "engine_metrics")
		model := s.OnlyEngineModel(t)
		harness.WantEqual(t, "engine and model", model.Engine+" "+model.Model, "Triton tensorrt_llm_bls")
		wantRequests(t, model.Figures, countedRequests)
		// These models export neither, and missing is not zero.
		if model.Running != nil || model.OutputTokens != nil || s.Engine.Tokens != nil {
			t.Errorf("want no running requests, tokens or token check in %+v", s.Engine)
		}
	})
}

func TestTopScrapesTheMetricsPort(t *testing.T) {
	const flags = "-m vllm_model -c 4 --output-tokens 8"
	p := port{"triton-http", server.URL}
	p.measure(t, 4, flags) // requests from before the window must not count
	folder := t.TempDir()
	row := harness.TopAround(t, server.MetricsURL, "vllm_model", func() { p.measure(t, countedRequests, flags, "--out", folder) })

	sent := float64(countedRequests + harness.ReadPreflight(t, folder).Requests)
	harness.WantEqual(t, "engine", row.Engine, "Triton")
	wantRequests(t, row.Figures, sent)
	if row.RequestRate == nil || math.Abs(*row.RequestRate*row.Seconds-sent) > 0.01 {
		t.Errorf("want a rate of %g requests in %g s, got %+v", sent, row.Seconds, row)
	}
}

func TestTopPointsToTheMetricsPort(t *testing.T) {
	row := harness.Top(t, 1, server.URL)
	harness.WantEqual(t, "status", row.Status, "off")
	harness.WantText(t, row.Error, "another port", "8002")
}

func wantRequests(t *testing.T, got harness.Figures, sent float64) {
	t.Helper()
	if got.E2E == nil || got.FrontQueue == nil || got.E2E.Count != sent || got.FrontQueue.Count != sent {
		t.Errorf("got the durations %+v and queue times %+v, want %g of each", got.E2E, got.FrontQueue, sent)
	}
}
