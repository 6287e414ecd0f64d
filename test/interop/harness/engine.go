//go:build interop

package harness

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

// EngineView is what the servers' own metrics say of a stage.
type EngineView struct {
	Sources []struct {
		Engine  string `json:"engine"`
		Scrapes int    `json:"scrapes"`
		Failed  int    `json:"failed"`
	} `json:"sources"`
	Models []EngineModel `json:"models"`
	Tokens *TokenCheck   `json:"token_check"`
}

// EngineModel holds one server's figures for one model.
type EngineModel struct {
	Engine   string `json:"engine"`
	Model    string `json:"model"`
	Measured bool   `json:"measured"`
	Running  *Level `json:"running"`
	Waiting  *Level `json:"waiting"`
	Figures
}

// Figures are those that bench and top share. Each is nil where it is missing.
type Figures struct {
	InputTokens  *float64 `json:"input_tokens"`
	OutputTokens *float64 `json:"output_tokens"`
	InputRate    *float64 `json:"input_tokens_per_s"`
	OutputRate   *float64 `json:"output_tokens_per_s"`
	RequestRate  *float64 `json:"requests_per_s"`

	TTFT       *Timing `json:"ttft_ms"`
	ITL        *Timing `json:"itl_ms"`
	TPOT       *Timing `json:"tpot_ms"`
	E2E        *Timing `json:"e2e_ms"`
	Queue      *Timing `json:"queue_ms"`
	FrontQueue *Timing `json:"front_queue_ms"`
	Prefill    *Timing `json:"prefill_ms"`
	Decode     *Timing `json:"decode_ms"`
}

// Level sums up the samples of a gauge.
type Level struct {
	Mean float64 `json:"mean"`
	Max  float64 `json:"max"`
}

// Timing sums up one of an engine's histograms, in milliseconds.
type Timing struct {
	Count float64  `json:"count"`
	Mean  float64  `json:"mean"`
	P50   *float64 `json:"p50"`
	P90   *float64 `json:"p90"`
	P99   *float64 `json:"p99"`
}

// TokenCheck sets the engine's token counters beside the run's.
type TokenCheck struct {
	Result       string  `json:"result"`
	EngineInput  float64 `json:"engine_input_tokens"`
	EngineOutput float64 `json:"engine_output_tokens"`
	OurInput     float64 `json:"our_input_tokens"`
	OurOutput    float64 `json:"our_output_tokens"`
}

// OnlyEngineModel ends the test unless the engine's view is of the measured model alone.
func (s Stage) OnlyEngineModel(t *testing.T) EngineModel {
	t.Helper()
	if s.Engine == nil || len(s.Engine.Models) != 1 || !s.Engine.Models[0].Measured {
		t.Fatalf("want the engine's view of one model, got %+v with findings %+v", s.Engine, s.Verdict.Findings)
	}
	return s.Engine.Models[0]
}

// WantEqual checks a value, following pointers.
func WantEqual[T any](t *testing.T, what string, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
