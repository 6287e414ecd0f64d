package load

import (
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/workload"
)

func dueTimes(plan Plan, n int) []time.Duration {
	s, times := newSchedule(plan), make([]time.Duration, n)
	for i := range times {
		times[i] = s.next()
	}
	return times
}

func TestGaps(t *testing.T) {
	const gaps, rate = 100_000, 20
	for _, test := range []struct {
		arrival         Arrival
		shape, variance float64 // the variance is in units of the mean gap
	}{{Constant, 0, 0}, {Poisson, 0, 1}, {Gamma, 0.25, 4}, {Gamma, 1, 1}, {Gamma, 5, 0.2}} {
		times := dueTimes(Plan{Rate: rate, Arrival: test.arrival, Burstiness: test.shape}, gaps+1)
		mean, variance := times[gaps].Seconds()*rate/gaps, 0.0
		for i := range gaps {
			deviation := (times[i+1]-times[i]).Seconds()*rate - mean
			variance += deviation * deviation / gaps
		}
		if times[0] != 0 || !slices.IsSorted(times) || math.Abs(mean-1) > 0.02 || math.Abs(variance-test.variance) > 0.05*test.variance+1e-9 {
			t.Errorf("%+v: first at %s, mean %v, variance %v", test, times[0], mean, variance)
		}
	}
}

func TestScheduleRepeatsWithTheSeed(t *testing.T) {
	for _, arrival := range []Arrival{Poisson, Gamma} {
		draw := func(seed uint64, salt string) []time.Duration {
			return dueTimes(Plan{Rate: 5, Arrival: arrival, Burstiness: 0.5, Workload: workload.Spec{Seed: seed, Salt: salt}}, 20)
		}
		check(t, "another salt", draw(1, "b"), draw(1, "a"))
		if slices.Equal(draw(1, "a"), draw(2, "a")) {
			t.Errorf("%s: another seed has the same schedule", arrival)
		}
	}
}

func TestTinyRateDoesNotOverflow(t *testing.T) {
	if times := dueTimes(Plan{Rate: 1e-300}, 3); times[1] < time.Hour || !slices.IsSorted(times) {
		t.Errorf("due at %v", times)
	}
}

func TestRequestsStartOnTheSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := Plan{Rate: 200, Arrival: Poisson, Requests: 200}
		r := newRig(t, always(sec, meter.OK))
		r.run(t.Context(), t, plan)
		due := dueTimes(plan, plan.Requests)
		for _, record := range r.records {
			check(t, "start", record.Start, meter.ToMicros(lead+due[record.Index]))
		}
	})
}
