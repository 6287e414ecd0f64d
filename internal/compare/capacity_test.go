package compare

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"tokenmeter/internal/meter"
)

// searched returns a search with the given range, where zero is no end.
func searched(t *testing.T, result string, low, high float64, probe recipe) *Run {
	t.Helper()
	r := generateRun(t, rand.New(rand.NewPCG(1, 2)), probe)
	r.Capacity = &meter.Capacity{Unit: meter.ByRate, Result: result}
	if c := r.Capacity; low > 0 {
		c.Low, c.Stage, c.OutputTokensPerSecond, c.CostPerMillionOutput = &low, new(0), new(100*low), new(10/low)
	}
	if high > 0 {
		r.Capacity.High = &high
	}
	return r
}

func TestCapacitiesAreComparedByTheirRanges(t *testing.T) {
	probe := withObjective(t, recipe{})
	a := searched(t, meter.Found, 10, 10.5, probe)
	for _, c := range []struct {
		result    string
		low, high float64
		outcome   Outcome
		verdict   Verdict
	}{
		{meter.Found, 8, 8.4, Regressed, Worse},
		{meter.Found, 8, 12, Unproven, Noise},
		{meter.Found, 10, 10.5, Kept, Same},
		{meter.Found, 12, 12.6, Kept, Better},
		{meter.LightestFails, 0, 0.5, Regressed, Worse},
		{meter.NotReached, 20, 0, Kept, Better},
		{meter.NotReached, 5, 0, Unproven, Bound},
		{meter.ClientLimit, 5, 6, Unproven, Bound},
		{meter.Unconfirmed, 5, 6, Unproven, Bound},
		{meter.Unconfirmed, 0, 0, Missing, Undefined},
	} {
		b := searched(t, c.result, c.low, c.high, probe)
		got := compared(t, a, b, 0.95, "capacity<-10%").Checks[0]
		if got.Outcome != c.outcome || got.Row.Verdict != c.verdict || b.Trustworthy() != (c.result == meter.Found) {
			t.Errorf("%+v: outcome %v and %q", c, got.Outcome, got.Row.Verdict)
		}
	}
	if got := compared(t, searched(t, meter.NotReached, 10, 0, probe), a, 0.95, "capacity<-10%").Checks[0]; got.Outcome != Hidden {
		t.Errorf("from at least 10 to 10: outcome %v", got.Outcome)
	}

	c := compared(t, a, searched(t, meter.Found, 8, 8.4, probe), 0.95, "")
	if r := rowOf(t, c, Capacity); math.Abs(*r.Change+0.2)+math.Abs(*r.Low-(8/10.5-1))+math.Abs(*r.High+0.16) > 1e-9 || r.Unit != "requests/s" {
		t.Errorf("%v, from %v to %v", *r.Change, *r.Low, *r.High)
	}
	for name, want := range map[string]Verdict{outputRate: Worse, costOfOutput: Worse, costOfTokens: Undefined} {
		if r := rowOf(t, c, name); r.Verdict != want {
			t.Errorf("%s is %q, want %q", name, r.Verdict, want)
		}
	}
}

func TestSearchesMustBeAlike(t *testing.T) {
	probe := withObjective(t, recipe{})
	found := func(change func(*meter.Stage)) *Run {
		return searched(t, meter.Found, 10, 10.5, recipe{stage: func(s *meter.Stage) { probe.stage(s); change(s) }})
	}
	a := found(func(*meter.Stage) {})
	for warning, c := range map[string]struct {
		b    *Run
		want Outcome
	}{
		"objectives differ":          {found(func(s *meter.Stage) { s.Objectives = append(s.Objectives, s.Objectives...) }), Hidden},
		"0% in A, and 90% in B":      {found(func(s *meter.Stage) { s.Share = 0.9 }), Hidden},
		"none in A, and 9 in, 9 out": {found(func(s *meter.Stage) { s.Point = &meter.Point{Input: "9", Output: "9"} }), Kept},
	} {
		got := compared(t, a, c.b, 0.95, "capacity<-10%")
		if warns(t, got, warning); got.Checks[0].Outcome != c.want {
			t.Errorf("%s: outcome %v", warning, got.Checks[0].Outcome)
		}
	}

	byStreams, bench := found(func(*meter.Stage) {}), generateRun(t, rand.New(rand.NewPCG(1, 2)), probe)
	byStreams.Capacity.Unit = meter.ByConcurrency
	for want, c := range map[string]struct {
		a, b   *Run
		metric string
	}{
		"requests/s in A, and in streams in B": {a, byStreams, Capacity},
		"and B is not":                         {a, bench, Capacity},
		"and A is not":                         {bench, a, Capacity},
		"needs two runs of capacity":           {bench, bench, Capacity},
		"runs of capacity have only":           {a, a, "ttft.p50"},
	} {
		if _, err := New(c.a, c.b, 0.95, []Threshold{{Metric: c.metric}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
