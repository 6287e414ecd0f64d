package meter

import (
	"fmt"
	"testing"
)

func probed(t *testing.T, rate float64, change func(*run)) Summary {
	t.Helper()
	objectives, err := ParseObjectives("ttft<250ms,tpot<10ms")
	if err != nil {
		t.Fatal(err)
	}
	r := steadyRun()
	r.stage.Concurrency, r.stage.Rate, r.stage.Searching, r.stage.Objectives, r.stage.Share = 0, rate, ByRate, objectives, 0.99
	r.each(func(r *Record) { r.Wait = &Wait{} })
	change(r)
	return r.summary()
}

func slowly(r *run) { r.first(10, func(r *Record) { r.FirstOutput = new(300 * ms) }) }

func TestWhatFailsAProbe(t *testing.T) {
	for want, change := range map[string]func(*run){
		"":           func(*run) {},
		"ttft<250ms": slowly,
		"failures":   func(r *run) { r.first(3, func(r *Record) { r.Outcome = RateLimited }) },
		"client":     func(r *run) { r.first(10, func(r *Record) { r.Wait.Late = 100 * ms }) },
	} {
		p := probed(t, 1, change).Probe
		same(t, "limit", p.Limit, want)
		same(t, want+" passed", p.Passed, want == "")
	}
	if p := probed(t, 1, func(r *run) { r.ending.Reason = Interrupted }).Probe; p != nil {
		t.Errorf("an interrupted probe gave %+v", p)
	}
}

func TestCapacityFromProbes(t *testing.T) {
	pass := func(rate float64) Summary { return probed(t, rate, func(*run) {}) }
	fail := func(rate float64) Summary { return probed(t, rate, slowly) }
	late := probed(t, 9, func(r *run) { r.ending.Unsent = 100 })
	for want, probes := range map[string][]Summary{
		"found 4 5":          {pass(1), fail(8), pass(4), fail(5), pass(4)},
		"unconfirmed 1 4":    {pass(1), pass(4), fail(5), fail(4)},
		"lightest_fails 0 1": {fail(4), fail(1)},
		"not_reached 4 0":    {pass(1), pass(4)},
		"client_limit 4 9":   {pass(4), late},
		"unconfirmed 0 0":    nil,
	} {
		c := NewCapacity(Search{Unit: ByRate}, probes)
		same(t, c.Message, fmt.Sprint(c.Result, " ", valueOf(c.Low), " ", valueOf(c.High)), want)
	}
}
