package meter

import (
	"fmt"
	"testing"
)

// probeAt has 1,000 requests at an even rate, of which 1% may miss.
func probeAt(load float64, missed int) Summary {
	s := Summary{
		Probe: &Probe{Load: load, Passed: missed <= 10}, Requests: Requests{Sent: 1000, OK: 1000}, RequestsPerSecond: &load,
		Objectives: &Attainment{ShareMet: new(1 - float64(missed)/1000), ShareNeeded: 0.99},
		Load:       Load{Asked: AskedLoad{Rate: &load, Arrival: constantArrival}}, Verdict: Verdict{Trustworthy: true},
	}
	if !s.Probe.Passed {
		s.Probe.Limit = "ttft<1000ms"
	}
	return s
}

func TestBracket(t *testing.T) {
	pass := func(load float64) Summary { return probeAt(load, 0) }
	miss := func(load float64) Summary { return probeAt(load, 150) } // too many to be chance
	hiccup := func(load float64) Summary { return probeAt(load, 500) }
	limited, queued := hiccup(9), hiccup(8)
	limited.Probe.Limit, limited.Probe.RateLimit = limitRate, new(5.004)
	queued.RequestsPerSecond, queued.Verdict.Findings = new(4.0), []Finding{{Code: Overloaded}}
	describe := func(r *Rung) string {
		switch {
		case r == nil:
			return "none"
		case r.Confirmed():
			return fmt.Sprint(r.Load)
		}
		return fmt.Sprint(r.Load, "?")
	}
	for _, c := range []struct {
		name, want string
		probes     []Summary
		scales     bool
	}{
		{"no probe", "none to none", []Summary{{Ended: Interrupted}}, false},
		{"once each", "4? to 5?", []Summary{pass(2), miss(6), pass(4), miss(5)}, false},
		{"twice each", "4 to 5", []Summary{pass(4), miss(5), pass(4), miss(5)}, false},
		{"a tie fails", "2? to 4?", []Summary{pass(2), pass(4), miss(4)}, false},
		{"a pass must lead by two", "4? to none", []Summary{pass(4), miss(4), pass(4)}, false},
		{"a pass above a near miss", "2? to 4?", []Summary{pass(2), miss(4), pass(5)}, false},
		{"a hiccup", "4? to 6?", []Summary{pass(2), hiccup(4), pass(4), miss(6)}, false},
		{"a server that scales up", "9? to 12?", []Summary{miss(3), hiccup(4), hiccup(5), pass(9), miss(12)}, true},
		{"an overload that a later probe outdoes", "2? to 6?", []Summary{pass(2), queued, miss(6)}, true},
		{"a rate limit", "3? to 5", []Summary{pass(3), limited, pass(7)}, false},
	} {
		b := NewBracket(ByRate, c.probes)
		same(t, c.name, []any{describe(b.Low) + " to " + describe(b.High), b.scales, b.Fit == nil}, []any{c.want, c.scales, true})
	}
}

func TestARungIsShownByATrustworthyProbeThatAgreesWithIt(t *testing.T) {
	probes := []Summary{probeAt(4, 50), probeAt(4, 0), probeAt(4, 0), probeAt(4, 0)}
	probes[3].Verdict.Trustworthy = false
	low := NewBracket(ByRate, probes).Low
	same(t, "passes, failures and stage", []int{low.Passes, low.Failures, low.Stage}, []int{3, 1, 2})
}

func TestAFewMissesUnderAnEvenLoadAreFitted(t *testing.T) {
	b := NewBracket(ByRate, []Summary{probeAt(9, 4), probeAt(14, 130), probeAt(12, 42), probeAt(11.5, 9), probeAt(12, 42)})
	same(t, "low and high", []float64{b.Low.Load, b.High.Load}, []float64{9, 12})
}

func TestALuckyPassOfRandomArrivalsIsNotTheCapacity(t *testing.T) {
	// The odds of a miss grow with the eighth power of the load, and reach 1% at 10.
	probes := []Summary{probeAt(6, 0), probeAt(18, 527), probeAt(9, 4), probeAt(14, 130), probeAt(12, 42), probeAt(11.5, 9), probeAt(12, 42), probeAt(13, 76)}
	for i := range probes {
		probes[i].Load.Asked.Arrival = poissonArrival
	}
	b := NewBracket(ByRate, probes)
	near(t, "the fit", b.Fit.Load, 10, 0.1)
	same(t, "low and high", []float64{b.Low.Load, b.High.Load}, []float64{9, 12})
}
