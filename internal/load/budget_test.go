package load

import (
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
)

func TestBudgetIsNeverPassed(t *testing.T) {
	for _, plan := range []Plan{
		{Concurrency: 1, Duration: time.Hour},
		{Concurrency: 64, Duration: time.Hour},
		{Concurrency: 2, Duration: time.Hour, WarmupRequests: 4},
		{Concurrency: 2, Duration: time.Hour, WarmupRequests: 40},
		{Concurrency: 1000, Duration: time.Hour, Ramp: time.Hour},
		{Rate: 100, Duration: time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, always(sec, meter.OK))
			r.Budget.Limit = 11*(inputTokens+outputTokens) - 1
			if got, _ := r.run(t.Context(), t, plan); got.Reason != meter.EndedByBudget || got.OK+got.Warmups != 10 || got.Took > 15*sec {
				t.Errorf("%+v: %+v", plan, got)
			}
		})
	}
}

func TestSettle(t *testing.T) {
	counted := func(n int) meter.Count { return meter.Count{N: n, Source: meter.Server} }
	guessed := func(n int) meter.Count { return meter.Count{N: n, Source: meter.Estimate} }
	for _, test := range []struct {
		name   string
		record meter.Record
		spent  int
	}{
		{"a short answer", meter.Record{Outcome: meter.OK, Input: counted(30), Output: counted(2)}, 32},
		{"a long answer", meter.Record{Outcome: meter.OK, Input: counted(35), Output: counted(10)}, 45},
		{"a low estimate", meter.Record{Outcome: meter.OK, Input: counted(30), Output: guessed(2)}, 40},
		{"a high estimate", meter.Record{Outcome: meter.OK, Input: guessed(50), Output: guessed(10)}, 60},
		{"a refusal", meter.Record{Outcome: meter.RateLimited}, 0},
		{"never sent", meter.Record{Outcome: meter.ClientError}, 0},
		{"no connection", meter.Record{Outcome: meter.Connect, End: 250_000}, 0},
		{"a connection that died late", meter.Record{Outcome: meter.Connect, End: 250_001}, 40},
		{"a quick 503", meter.Record{Outcome: meter.HTTP, Status: 503, End: 1000}, 0},
		{"a late 504", meter.Record{Outcome: meter.HTTP, Status: 504, End: 60e6}, 40},
		{"a late 408", meter.Record{Outcome: meter.HTTP, Status: 408, End: 60e6}, 40},
		{"a late 400", meter.Record{Outcome: meter.HTTP, Status: 400, End: 60e6}, 0},
		{"resent at once", meter.Record{Outcome: meter.OK, Input: counted(30), Output: counted(2), Resent: true, Lost: 250_000}, 32},
		{"resent late", meter.Record{Outcome: meter.OK, Input: counted(30), Output: counted(2), Resent: true, Lost: 250_001}, 72},
		{"a timeout", meter.Record{Outcome: meter.Timeout}, 40},
		{"cut off", meter.Record{Outcome: meter.CutOff, Input: counted(30), Output: counted(1)}, 40},
	} {
		var budget Budget
		test.record.Asked = meter.Lengths{Input: 30, Output: 10}
		budget.reserve(test.record.Asked)
		budget.settle(&test.record)
		check(t, test.name, budget.spent, test.spent)
	}
}
