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
		up := always(100*ms, meter.OK)
		r := newRig(t, changing(sec, up, changing(5*sec, always(100*ms, meter.Connect), up)))
		got, outcome := r.run(t.Context(), t, Plan{Concurrency: 8, Duration: 10 * sec, Grace: sec})
		check(t, "reason", got.Reason, meter.EndedByDuration)
		check(t, "failed, which is five a stream", got.Failed, 40)
		check(t, "outage", severityOf(outcome, "outage"), meter.Invalid)
	})
}

func TestAStreamPausesAfterARefusal(t *testing.T) {
	backingOff, atOnce := []int{0, 100, 450, 1050, 2150, 3250, 3350}, []int{0, 100, 200, 300, 400, 500, 600}
	for _, test := range []struct {
		name       string
		outcome    meter.Outcome
		retryAfter time.Duration
		starts     []int
	}{
		{"no connection", meter.Connect, 0, backingOff},
		{"a rate limit", meter.RateLimited, 0, backingOff},
		{"for as long as it is told", meter.RateLimited, 3 * sec, []int{0, 100, 3200, 6300, 9400, 12500, 12600}},
		{"unless that is too long", meter.RateLimited, time.Hour, backingOff},
		{"a bad answer is no refusal", meter.Malformed, 0, atOnce},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, func(n int) fate {
					if n >= 1 && n <= 4 {
						return fate{100 * ms, test.outcome}
					}
					return fate{100 * ms, meter.OK}
				})
				r.retryAfter = test.retryAfter
				_, outcome := r.run(t.Context(), t, Plan{Concurrency: 1, Requests: 7})
				check(t, "starts", r.starts(0), test.starts)
				check(t, "load_not_reached", severityOf(outcome, "load_not_reached"), "")
			})
		})
	}
}

func TestABanIsWaitedOutButOutlastsNoRun(t *testing.T) {
	for _, test := range []struct {
		plan Plan
		took time.Duration
		ok   int
	}{
		{Plan{Concurrency: 30, Requests: 60}, 62 * sec, 30},
		{Plan{Concurrency: 30, Requests: 30}, sec, 0},
		{Plan{Concurrency: 30, Duration: 10 * sec}, 10 * sec, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, changing(time.Minute, always(sec, meter.RateLimited), always(sec, meter.OK)))
			r.retryAfter = time.Minute
			if got, _ := r.run(t.Context(), t, test.plan); !got.Reason.AsPlanned() || got.Took != test.took || got.OK != test.ok || got.Failed != 30 {
				t.Errorf("%+v: %+v", test.plan, got)
			}
		})
	}
}
