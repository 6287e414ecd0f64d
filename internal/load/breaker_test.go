package load

import (
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
)

func TestGivesUpOnAFailingServer(t *testing.T) {
	for _, test := range []struct {
		name      string
		plan      Plan
		successes int // before the failures
		took      time.Duration
	}{
		{"one stream", Plan{Concurrency: 1, Duration: time.Hour}, 0, 2 * sec},
		{"a rate", Plan{Rate: 5, Duration: time.Hour}, 0, lead + 3900*ms},
		{"in the warm-up", Plan{Concurrency: 1, Duration: time.Hour, WarmupRequests: 1000}, 0, 2 * sec},
		{"after it has worked", Plan{Concurrency: 1, Duration: time.Hour}, 3, 400*ms + outageToGiveUp},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				got, outcome := newRig(t, func(n int) fate {
					if n < test.successes {
						return fate{100 * ms, meter.OK}
					}
					return fate{100 * ms, meter.HTTP}
				}).run(t.Context(), t, test.plan)
				if got.Reason != meter.ServerFailing || got.Took != test.took || outcome.LastError != "it broke" {
					t.Errorf("%+v, last error %q; want an end at %s", got, outcome.LastError, test.took)
				}
			})
		})
	}
}

func TestGivesUpWithManyInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, _ := newRig(t, always(100*ms, meter.Connect)).run(t.Context(), t, Plan{Concurrency: 100, Duration: time.Hour})
		if got.Reason != meter.ServerFailing || got.Took > 200*ms {
			t.Errorf("%+v", got)
		}
	})
}

func TestKeepsOnWithAnOverloadedServer(t *testing.T) {
	for _, plan := range []Plan{
		{Concurrency: 4, Duration: time.Minute},
		{Rate: 20, Arrival: Poisson, Duration: time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			// It has one slot, which it frees a little after each slow answer.
			var free time.Time
			got, _ := newRig(t, func(int) fate {
				if time.Now().Before(free) {
					return fate{90 * ms, meter.RateLimited}
				}
				free = time.Now().Add(11 * sec)
				return fate{10 * sec, meter.OK}
			}).run(t.Context(), t, plan)
			if got.Reason != meter.EndedByDuration || got.OK != 5 {
				t.Errorf("%+v: %+v", plan, got)
			}
		})
	}
}

func TestKeepsOnThroughAShortOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, _ := newRig(t, func(n int) fate {
			if n >= 5 && n < 45 {
				return fate{100 * ms, meter.Connect}
			}
			return fate{100 * ms, meter.OK}
		}).run(t.Context(), t, Plan{Concurrency: 1, Requests: 50})
		check(t, "course", got, course{Reason: meter.EndedByCount, OK: 10, Failed: 40, Peak: 1, Window: 5 * sec, Took: 5 * sec})
	})
}
