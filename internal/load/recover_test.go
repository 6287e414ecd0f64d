package load

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
)

func TestAStageWaitsForTheServerToRecover(t *testing.T) {
	// At this pace a small request takes 160 ms.
	const life = 100 * ms
	quick, slow := always(life, meter.OK), always(5*life, meter.OK)
	for _, test := range []struct {
		name        string
		after       func(int) fate // the first stage
		lasts       time.Duration
		recovered   bool
		least, most time.Duration // of the wait
	}{
		{"at once", quick, 0, true, 160 * ms, 160 * ms},
		{"a little slower", always(life*13/10, meter.OK), time.Hour, true, 208 * ms, 208 * ms},
		{"after a backlog", slow, 10 * sec, true, 10 * sec, 15 * sec},
		{"never", slow, time.Hour, false, 30 * sec, 36 * sec},
		{"after a restart", always(ms, meter.Connect), 3 * sec, true, 3 * sec, 5 * sec},
		{"dead", always(ms, meter.Connect), time.Hour, false, 5 * sec, 9 * sec},
		{"after a ban", always(ms, meter.RateLimited), time.Minute, true, time.Minute, time.Minute + sec},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, plan := newStreamingRig(t, life, quick), Plan{Concurrency: 1, Requests: 3}
				r.Canary, r.Cooldown, r.retryAfter = r, 2*sec, time.Minute
				first, _ := r.run(t.Context(), t, plan)
				check(t, "small requests before the first stage", first.Warmups, 0)

				r.answer = changing(test.lasts, test.after, quick)
				second, outcome := r.run(t.Context(), t, plan)
				recovery := r.stages[1].Recovery
				check(t, "recovered", recovery.Recovered, test.recovered)
				check(t, "not_recovered", severityOf(outcome, "not_recovered") == meter.Invalid, !test.recovered)
				between(t, "the wait", recovery.Waited.Duration(), test.least, test.most)
				check(t, "the load's beginning", r.stages[1].Began.Duration(), first.Took+recovery.Waited.Duration()+r.Cooldown)
				check(t, "measured", second.OK+second.Failed, 3)
			})
		})
	}
}

func TestTheNextStageHeedsTheLastOnesBan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, plan := newStreamingRig(t, sec, changing(sec, always(sec, meter.RateLimited), always(sec, meter.OK))), Plan{Concurrency: 1, Requests: 1}
		r.Canary, r.Cooldown, r.retryAfter = r, sec, time.Minute
		r.run(t.Context(), t, plan)
		r.run(t.Context(), t, plan)
		check(t, "starts", r.starts(0), []int{0, 61_000, 63_600})
	})
}

func TestRecoveryStopsWithTheRunOrItsBudget(t *testing.T) {
	for reason, limit := range map[meter.Reason]int{meter.Interrupted: 0, meter.EndedByBudget: inputTokens + outputTokens} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 3*sec)
			defer cancel()
			r, plan := newStreamingRig(t, sec, changing(sec, always(sec, meter.OK), always(time.Hour, meter.OK))), Plan{Concurrency: 1, Requests: 1}
			r.Canary, r.Budget.Limit = r, limit
			r.run(ctx, t, plan)
			if got, _ := r.run(ctx, t, plan); got.Reason != reason || got.Took > 2*sec || limit > 0 && r.sent > 1 {
				t.Errorf("want %s, got %+v", reason, got)
			}
		})
	}
}
