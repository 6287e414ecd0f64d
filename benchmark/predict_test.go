package benchmark

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/predict"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/view"
)

func profileOf(t *testing.T, server *drifter) (p *Profiled, dir string, err error) {
	t.Helper()
	spec := Spec{URL: "127.0.0.1:1", Max: 12, Out: filepath.Join(t.TempDir(), "profile"), APIKey: "sk-hunter2"}
	synctest.Test(t, func(t *testing.T) {
		serving(map[string]*drifter{spec.URL: server}, func(options Options) { p, err = Profile(t.Context(), spec, options) })
	})
	return p, spec.Out, err
}

func TestAProfileIsStoredAndPredicts(t *testing.T) {
	p, dir, err := profileOf(t, &drifter{delay: 2 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	if !p.Reliable || p.MaxBatch != nil || p.KVTokens != nil {
		t.Fatalf("got %+v, want a reliable model with no limit", p.Profile)
	}
	if manifest, _ := os.ReadFile(filepath.Join(dir, "run.json")); !strings.Contains(string(manifest), "tokenmeter profile 127.0.0.1:1 --max 12") || strings.Contains(string(manifest), "hunter2") {
		t.Errorf("the manifest is %s", manifest)
	}
	if suite := p.Suite(true); len(suite.Cases) != 1 || suite.Count(view.Passed) != 1 {
		t.Errorf("its cases are %+v", suite.Cases)
	}
	// Every token takes 200 ms, after the delay.
	spec := Spec{Concurrency: []int{4, 40}, InputTokens: []Length{Fixed(100)}, OutputTokens: []Length{Fixed(30)}}
	result, err := Predict(t.Context(), dir, spec, Options{})
	if err != nil || !result.Predicted || result.Dir != "" {
		t.Fatal(result, err)
	}
	within, beyond := &result.Stages[0], &result.Stages[1]
	if e2e := within.Metrics[E2E].P50; math.Abs(e2e/8000-1) > 0.04 || !within.Verdict.Trustworthy {
		t.Errorf("got %.0f ms and %+v, want 8,000", e2e, within.Verdict)
	}
	if beyond.Verdict.Trustworthy || beyond.Verdict.Findings[0].Code != meter.OutsideProfile {
		t.Errorf("40 streams, where the profile had 12, gave %+v", beyond.Verdict)
	}
}

func TestAServerThatBuffersOrFailsGivesNoModel(t *testing.T) {
	for want, server := range map[string]*drifter{"buffered_stream": {buffers: true}, "broken": {failEvery: 9}} {
		p, dir, err := profileOf(t, server)
		if _, refused := errors.AsType[*predict.NoModelError](err); p != nil || !refused || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if _, err := Predict(t.Context(), dir, Spec{}, Options{}); err == nil || !strings.Contains(err.Error(), "holds no model") {
			t.Errorf("predict gave %v", err)
		}
	}
}

// storedProfile is of an engine of 8 slots, whose steps take 10 ms and 0.1 ms for each prompt token.
func storedProfile(t *testing.T, change func(*predict.Profile)) string {
	t.Helper()
	var p predict.Profile
	if err := json.Unmarshal([]byte(`{"format": 1, "reliable": true, "validation": {"errors": {"e2e.p50": 0.02}}, "model": {
		"max_batch": 8, "token_budget": 4096, "kv_tokens": 1000000, "prefix_cache": true, "tokens_per_step": 1,
		"cost": {"terms": [{"of": "step", "ms": 10}, {"of": "prefill", "ms": 0.1}]},
		"seen": {"sequences": 8, "prefill_tokens": 4096, "context_tokens": 100000, "length_tokens": 8000, "kv_tokens": 100000}}}`), &p); err != nil {
		t.Fatal(err)
	}
	if change != nil {
		change(&p)
	}
	dir := t.TempDir()
	folder, err := runfolder.Create(dir)
	if err != nil {
		t.Fatal(err)
	}
	folder.Begin(meter.Stage{Model: "m", Protocol: "openai-chat", Stream: true, ContextLength: 16384})
	if err := errors.Join(folder.Describe(runfolder.Manifest{Format: runfolder.Format}), folder.SaveProfile(&p), folder.Close(runfolder.Result{})); err != nil {
		t.Fatal(err)
	}
	return dir
}

func predicted(t *testing.T, dir string, keys ...string) (*Result, error) {
	t.Helper()
	var spec Spec
	for _, text := range keys {
		key, value, _ := strings.Cut(text, "=")
		if err := spec.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	return Predict(t.Context(), dir, spec, Options{})
}

func TestAPredictedFleetIsSizedByWhatItsSlotsCanServe(t *testing.T) {
	// A request holds a slot for 10 steps, and its prompt holds all 8 up for 10 ms: 8 / (0.1 s + 8 × 0.01 s) = 44.4 a second.
	result, err := predicted(t, storedProfile(t, nil), "input-tokens=100", "output-tokens=10", "slo=ttft<2s", "target-rate=100", "gpu-count=2", "cost-per-hour=3")
	if err != nil {
		t.Fatal(err)
	}
	c := result.Capacity
	if c.Result != meter.Found || *c.Replicas != 3 || math.Abs(*c.Low/3/44.4-1) > 0.03 || *c.Sizing.GPUs != 6 || *c.Sizing.CostPerHour != 9 {
		t.Errorf("got %s %s", c.Message, c.Sizing.Message)
	}
}

func TestStickyRoutingKeepsASessionsHistoryInTheCache(t *testing.T) {
	// Of 1,000 + 2,010 prompt tokens, the second turn has 1,010 from the first.
	for routing, want := range map[string]float64{sticky: 1010.0 / 3010, roundRobin: 1010.0 / 3010 / 4} {
		result, err := predicted(t, storedProfile(t, nil),
			"input-tokens=1000", "output-tokens=10", "turns=2", "think-time=1s-9s", "rate=4", "duration=10m", "replicas=4", "routing="+routing)
		if err != nil {
			t.Fatal(err)
		}
		if got := *result.Stages[0].CachedShare; math.Abs(got-want) > 0.015 {
			t.Errorf("%s: %.3f of the input is cached, want %.3f", routing, got, want)
		}
		if text, _ := json.Marshal(result.Stages); strings.Count(string(text), `"source":`) != strings.Count(string(text), `"source":"predicted"`) {
			t.Errorf("a figure has another source than the prediction: %s", text)
		}
	}
}

func TestATraceIsPlayedOnItsOwnClock(t *testing.T) {
	trace := filepath.Join(t.TempDir(), "trace.jsonl")
	rows := `{"timestamp": 0, "input_length": 1024, "output_length": 5, "hash_ids": [1, 2]}
{"timestamp": 1000, "input_length": 1024, "output_length": 5, "hash_ids": [1, 3]}`
	if err := os.WriteFile(trace, []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	result, err := predicted(t, storedProfile(t, nil), "dataset="+trace, "slo=ttft<100ms")
	if err != nil {
		t.Fatal(err)
	}
	if ttft := result.Stages[0].Metrics[TTFT]; result.Capacity != nil || result.Met() || ttft.Count != 2 || math.Abs(ttft.Max-112.4)+math.Abs(ttft.Min-61.2) > 0.01 {
		t.Errorf("got %+v, want 112.4 ms for all of a prompt and 61.2 ms for half", ttft)
	}
}

func TestWhatAProfileDidNotShowIsNotPredictedWithConfidence(t *testing.T) {
	for want, c := range map[string]struct {
		change func(*predict.Model)
		keys   []string
	}{
		"a prefix cache of over 3000": {func(m *predict.Model) { m.SpareTokens = 3000 }, []string{"input-tokens=2100", "prefix-tokens=2000", "prefixes=10", "replicas=2"}},
		"ended many":                  {func(m *predict.Model) { m.EndsAt = 40 }, nil},
		"hang up":                     {func(m *predict.Model) { m.Unfamiliar, m.Seen.InFlight = true, 8 }, []string{"cancel-share=0.5"}},
		"may refuse so many":          {func(m *predict.Model) { m.Unfamiliar, m.Seen.InFlight = true, 2 }, nil},
	} {
		keys := append([]string{"concurrency=4"}, c.keys...)
		usual, usualErr := predicted(t, storedProfile(t, nil), keys...)
		result, err := predicted(t, storedProfile(t, func(p *predict.Profile) { c.change(&p.Model) }), keys...)
		if err := errors.Join(usualErr, err); err != nil {
			t.Fatal(err)
		}
		if v := result.Stages[0].Verdict; !usual.Trustworthy() || v.Trustworthy || !strings.Contains(v.Findings[0].Message, want) {
			t.Errorf("got %+v, want %q", v, want)
		}
	}
}

func TestAShortRunIsPredictedByALongOneWithItsOwnIntervals(t *testing.T) {
	result, err := predicted(t, storedProfile(t, nil), "input-tokens=100", "output-tokens=10", "rate=4", "duration=60s")
	if err != nil {
		t.Fatal(err)
	}
	// Nine windows of ten have 240 arrivals, give or take 1.645 times the root of that.
	s := &result.Stages[0]
	if reach := s.Intervals["requests_per_s"].High/4 - 1; math.Abs(*s.RequestsPerSecond/4-1) > 0.02 || reach < 0.07 || reach > 0.17 {
		t.Errorf("got %g a second, within %g; want 4, within 11%%", *s.RequestsPerSecond, s.Intervals["requests_per_s"])
	}
}

func TestAFloodIsAnOverloadAndEnds(t *testing.T) {
	result, err := predicted(t, storedProfile(t, nil), "input-tokens=100", "output-tokens=10", "rate=1000000", "duration="+time.Hour.String())
	if err != nil || !result.Stages[0].Overloaded() {
		t.Errorf("%v: %+v", err, result.Stages[0].Verdict)
	}
}

func TestPredictRefusesWhatItCannotAnswer(t *testing.T) {
	good := storedProfile(t, nil)
	for want, c := range map[string]struct {
		dir  string
		keys []string
	}{
		"it drifts":               {storedProfile(t, func(p *predict.Profile) { p.Reliable, p.Problems = false, []string{"it drifts"} }), nil},
		"upgrade it":              {storedProfile(t, func(p *predict.Profile) { p.Format++ }), nil},
		"is damaged":              {storedProfile(t, func(p *predict.Profile) { p.Model.Cost.Terms = nil }), nil},
		"is not a run folder":     {t.TempDir(), nil},
		"over the context":        {good, []string{"input-tokens=20000"}},
		"what --depth would do":   {good, []string{"depth=100"}},
		"unknown --routing":       {good, []string{"routing=random"}},
		"needs objectives":        {good, []string{"target-rate=5"}},
		"finds the number of rep": {good, []string{"target-rate=5", "replicas=2", "slo=ttft<1s"}},
	} {
		if result, err := predicted(t, c.dir, c.keys...); result != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
