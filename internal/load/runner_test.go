package load

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/workload"
	"tokenmeter/internal/workload/dataset"
)

// By count, the window is the part during which the load was held: it ends when a request is due and none is left.
func TestStages(t *testing.T) {
	const count, duration = meter.EndedByCount, meter.EndedByDuration
	for _, test := range []struct {
		name   string
		plan   Plan
		takes  time.Duration
		want   course
		starts []int
	}{
		{"by count", Plan{Concurrency: 3, Requests: 7}, sec,
			course{Reason: count, OK: 7, Peak: 3, Window: 2 * sec, Took: 3 * sec}, []int{0, 0, 0, 1000, 1000, 1000, 2000}},
		{"fewer requests than streams", Plan{Concurrency: 8, Requests: 2}, sec, course{Reason: count, OK: 2, Peak: 2, Window: sec, Took: sec}, nil},
		{"300 at once", Plan{Concurrency: 300, Requests: 600}, sec, course{Reason: count, OK: 600, Peak: 300, Window: 2 * sec, Took: 2 * sec}, nil},
		{"by duration, with grace", Plan{Concurrency: 2, Duration: 2500 * ms, Grace: 30 * sec}, sec,
			course{Reason: duration, OK: 6, Peak: 2, Window: 2500 * ms, Took: 3 * sec}, nil},
		{"no grace", Plan{Concurrency: 2, Duration: 2500 * ms}, sec,
			course{Reason: duration, OK: 4, CutOff: 2, Peak: 2, Window: 2500 * ms, Took: 2500 * ms}, nil},
		{"too little grace", Plan{Concurrency: 2, Duration: sec, Grace: 3 * sec}, time.Hour,
			course{Reason: duration, CutOff: 2, Peak: 2, Window: sec, Took: 4 * sec}, nil},
		{"the count comes first", Plan{Concurrency: 1, Requests: 2, Duration: time.Minute}, sec,
			course{Reason: count, OK: 2, Peak: 1, Window: 2 * sec, Took: 2 * sec}, nil},
		{"the duration comes first", Plan{Concurrency: 1, Requests: 99, Duration: 2 * sec, Grace: sec}, sec,
			course{Reason: duration, OK: 2, Peak: 1, Window: 2 * sec, Took: 2 * sec}, nil},
		{"warm-up by time", Plan{Concurrency: 1, Requests: 2, Warmup: 1500 * ms}, sec,
			course{Reason: count, Warmups: 2, OK: 2, Peak: 1, Window: 2500 * ms, Took: 4 * sec}, []int{0, 1000, 2000, 3000}},
		{"warm-up by count", Plan{Concurrency: 2, Requests: 2, WarmupRequests: 3}, sec,
			course{Reason: count, Warmups: 3, OK: 2, Peak: 2, Window: sec, Took: 3 * sec}, []int{0, 0, 1000, 2000, 2000}},
		{"a ramp of streams", Plan{Concurrency: 4, Requests: 4, Ramp: 400 * ms}, sec,
			course{Reason: count, Warmups: 4, OK: 4, Peak: 4, Window: 1600 * ms, Took: 2300 * ms}, []int{0, 100, 200, 300, 1000, 1100, 1200, 1300}},

		{"a rate does not wait for answers", Plan{Rate: 10, Requests: 4}, sec,
			course{Reason: count, OK: 4, Peak: 4, Window: 1300 * ms, Took: lead + 1300*ms}, []int{0, 100, 200, 300}},
		{"a rate by duration", Plan{Rate: 10, Duration: sec, Grace: sec}, 250 * ms,
			course{Reason: duration, OK: 10, Peak: 3, Window: sec, Took: lead + 1150*ms}, nil},
		{"a rate with no grace", Plan{Rate: 10, Duration: sec}, 250 * ms,
			course{Reason: duration, OK: 8, CutOff: 2, Peak: 3, Window: sec, Took: lead + sec}, nil},
		{"a rate with warm-up time", Plan{Rate: 10, Requests: 2, Warmup: 250 * ms}, 10 * ms,
			course{Reason: count, Warmups: 3, OK: 2, Peak: 1, Window: 250 * ms, Took: lead + 410*ms}, nil},
		{"a rate with warm-up requests", Plan{Rate: 10, Requests: 2, WarmupRequests: 2}, 10 * ms,
			course{Reason: count, Warmups: 2, OK: 2, Peak: 1, Window: 200 * ms, Took: 2 * (lead + 110*ms)}, nil},
		{"a ramp of the rate", Plan{Rate: 2, Requests: 2, Ramp: 4 * sec}, 10 * ms,
			course{Reason: count, Warmups: 4, OK: 2, Peak: 1, Window: sec, Took: lead + 4510*ms}, []int{0, 2000, 2828, 3464, 4000, 4500}},
		{"a cap leaves requests unsent", Plan{Rate: 10, Concurrency: 1, Duration: 2 * sec, Grace: sec}, 750 * ms,
			course{Reason: meter.EndedOverloaded, OK: 3, Unsent: 17, Peak: 1, Window: 2 * sec, Took: lead + 2250*ms}, []int{0, 750, 1500}},
		{"no more unsent than were asked for", Plan{Rate: 10, Concurrency: 1, Requests: 8, Duration: 2 * sec, Grace: sec}, 750 * ms,
			course{Reason: duration, OK: 3, Unsent: 5, Peak: 1, Window: 1350 * ms, Took: lead + 2250*ms}, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, always(test.takes, meter.OK))
				got, _ := r.run(t.Context(), t, test.plan)
				check(t, "course", got, test.want)
				check(t, "tokens spent", r.Budget.spent, r.sent*(inputTokens+outputTokens))
				var origin time.Duration
				if test.plan.Rate > 0 {
					origin = lead
				}
				if test.starts != nil {
					check(t, "starts", r.starts(origin), test.starts)
				}
			})
		})
	}
}

// lostRows is a dataset of conversations of three turns, of which it picks those that cannot be read.
type lostRows func(row int) bool

func (lostRows) Len() int                    { return 10_000 }
func (lostRows) Outline(int) dataset.Outline { return dataset.Outline{Turns: 3} }

func (lost lostRows) Row(i int) (dataset.Row, error) {
	if lost(i) {
		return dataset.Row{}, errors.New("it is gone")
	}
	return dataset.Row{Turns: []dataset.Turn{{Text: "Why?"}, {Text: "And?"}, {Text: "So?"}}}, nil
}

func (lost lostRows) mix(t *testing.T) *workload.Mix {
	t.Helper()
	class := workload.Class{Rows: lost, Info: &dataset.Info{MaxTurns: 3}}
	mix, err := workload.NewMix(workload.Spec{Input: workload.Fixed(inputTokens), Output: workload.Fixed(outputTokens), Classes: []workload.Class{class}})
	if err != nil {
		t.Fatal(err)
	}
	return mix
}

func TestAnUnreadableRowLeavesItsTurnsToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, always(sec, meter.OK))
		r.Workload = lostRows(func(row int) bool { return row == 0 }).mix(t)
		requests := r.Run(t.Context(), Plan{Concurrency: 1, Requests: 7}, meter.Stage{}).Summary.Requests
		check(t, "sent", requests.Sent, 7)
		check(t, "failures", requests.Failures, map[meter.Outcome]int{meter.ClientError: 1})
		check(t, "tokens spent", r.Budget.Spent(), 6*(inputTokens+outputTokens))
	})
}

func TestALostDatasetMakesNoStreamSpin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, always(sec, meter.OK))
		r.Workload = lostRows(func(row int) bool { return row > 0 }).mix(t)
		// Without a count, a stream that spun would hold the fake clock still for ever.
		requests := r.Run(t.Context(), Plan{Concurrency: 1, Requests: 1000}, meter.Stage{}).Summary.Requests
		between(t, "failed", requests.Failed, 1, 2*failuresToGiveUp)
	})
}

func TestHealthyLoadRaisesNoAlarm(t *testing.T) {
	for _, plan := range []Plan{
		{Concurrency: 4, Requests: 100},
		{Concurrency: 4, Duration: 5 * sec, Ramp: sec, Warmup: sec, Grace: sec},
		{Rate: 50, Arrival: Poisson, Requests: 20},
		{Rate: 50, Arrival: Gamma, Burstiness: 0.2, Duration: 3 * sec, Grace: sec},
	} {
		synctest.Test(t, func(t *testing.T) {
			if _, outcome := newRig(t, always(130*ms, meter.OK)).run(t.Context(), t, plan); !outcome.Summary.Verdict.Trustworthy {
				t.Errorf("%+v: %+v", plan, outcome.Summary.Verdict)
			}
		})
	}
}

func TestSlowConnectionsLeaveStreamsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, always(100*ms, meter.OK))
		r.connect = 40 * ms
		_, outcome := r.run(t.Context(), t, Plan{Concurrency: 8, Requests: 5})
		check(t, "connections opened ahead", r.preconnected, []int{5})
		check(t, "idle", r.records[4].Idle.Duration(), 40*ms)
		check(t, "load_not_reached", severityOf(outcome, "load_not_reached"), meter.Invalid)
	})
}

func TestInterrupt(t *testing.T) {
	for _, test := range []struct {
		name string
		plan Plan
		want course
	}{
		{"closed loop", Plan{Concurrency: 2, Duration: time.Hour}, course{OK: 4, CutOff: 2, Peak: 2, Window: 2500 * ms}},
		{"open loop", Plan{Rate: 10, Concurrency: 1, Duration: time.Hour}, course{OK: 2, CutOff: 1, Peak: 1, Window: 2500*ms - lead}},
		{"in the ramp", Plan{Concurrency: 2, Requests: 9, Ramp: time.Hour}, course{Warmups: 3, Peak: 1}},
		{"in the warm-up", Plan{Concurrency: 1, Requests: 9, WarmupRequests: 9}, course{Warmups: 3, Peak: 1}},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 2500*ms)
				defer cancel()
				got, outcome := newRig(t, always(sec, meter.OK)).run(ctx, t, test.plan)
				test.want.Reason, test.want.Took = meter.Interrupted, 2500*ms
				check(t, "course", got, test.want)
				check(t, "incomplete", severityOf(outcome, "incomplete"), meter.Invalid)
			})
		})
	}
}

func TestAStageRunsAfterOneThatHung(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, always(time.Hour, meter.OK))
		plan := Plan{Concurrency: 2, Duration: 2 * sec, Grace: 3 * sec}
		got, _ := r.run(t.Context(), t, plan)
		check(t, "first", got, course{Reason: meter.EndedByDuration, CutOff: 2, Peak: 2, Window: 2 * sec, Took: 5 * sec})
		r.answer = always(sec, meter.OK)
		got, _ = r.run(t.Context(), t, plan)
		check(t, "second", got, course{Reason: meter.EndedByDuration, OK: 4, Peak: 2, Window: 2 * sec, Took: 2 * sec})
		check(t, "the second's opening", r.stages[1].Opens.Duration(), 5*sec)
	})
}

func TestProgress(t *testing.T) {
	type view struct {
		Phase        string
		Fraction     float64
		InFlight, OK int
	}
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, always(1500*ms, meter.OK))
		check(t, "before the stage", r.Progress().Phase, "connecting")
		go r.Run(t.Context(), Plan{Concurrency: 2, Ramp: sec, Warmup: sec, Duration: 4 * sec, Grace: time.Minute}, meter.Stage{})
		for _, moment := range []struct {
			at   time.Duration
			want view
		}{
			{250 * ms, view{"ramp", -1, 1, 0}},
			{1250 * ms, view{"warm-up", -1, 2, 0}},
			{4 * sec, view{"measuring", 0.5, 2, 1}},
			{6250 * ms, view{"finishing", 1, 1, 4}},
		} {
			time.Sleep(time.Until(r.Epoch.Add(moment.at)))
			got := r.Progress()
			check(t, moment.at.String(), view{got.Phase, got.Fraction, got.InFlight, got.OK}, moment.want)
			check(t, "elapsed", got.Elapsed, moment.at)
		}
		time.Sleep(time.Minute)
	})
}

func TestProgressByCountOrBudget(t *testing.T) {
	for limit, want := range map[int]float64{0: 0.2, 4 * (inputTokens + outputTokens): 0.75} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, always(sec, meter.OK))
			r.Budget.Limit = limit
			go r.Run(t.Context(), Plan{Concurrency: 1, Requests: 10}, meter.Stage{})
			time.Sleep(2500 * ms)
			check(t, "fraction", r.Progress().Fraction, want)
			time.Sleep(time.Minute)
		})
	}
}
