package load

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

// uncountedSender is a server that reports no output count.
type uncountedSender struct{ *rig }

func (s uncountedSender) Do(ctx context.Context, req *wire.Request, gate func() bool) (*client.Result, bool) {
	result, sent := s.rig.Do(ctx, req, gate)
	if sent {
		result.Record.Output, result.Answer = meter.Count{N: 1, Source: meter.Estimate}, "water"
	}
	return result, sent
}

// A slowCounter takes that long to count an answer's bytes.
type slowCounter time.Duration

func (c slowCounter) Fill(ctx context.Context, r *meter.Record, _ wire.Request, answer string) {
	if sleepUntil(ctx, time.Now().Add(time.Duration(c))) {
		r.Output = meter.Count{N: len(answer), Source: meter.Tokenizer}
	}
}

func TestCountingHoldsUpNoStream(t *testing.T) {
	for _, test := range []struct {
		name        string
		takes, took time.Duration
		source      meter.Source
	}{
		{"a slow counter", sec, 5*sec + 20*ms, meter.Tokenizer},
		{"one that hangs", time.Hour, 100*ms + countingGrace, meter.Estimate},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, always(10*ms, meter.OK))
				r.Sender, r.Counter = uncountedSender{r}, slowCounter(test.takes)
				got, outcome := r.run(t.Context(), t, Plan{Concurrency: 1, Requests: 10})
				check(t, "course", got, course{Reason: meter.EndedByCount, OK: 10, Peak: 1, Window: 100 * ms, Took: test.took})
				check(t, "source", outcome.Summary.Metrics[meter.OutputTokens].Source, test.source)
			})
		})
	}
}

func TestExactPromptsAreBuiltAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, always(sec, meter.OK))
		err := r.Workload.UseCounter(func(prompt string) (int, error) {
			time.Sleep(10 * ms)
			return len(strings.Fields(prompt)), nil
		})
		if err != nil {
			t.Fatal(err)
		}
		got, _ := r.run(t.Context(), t, Plan{Concurrency: 2, Requests: 20, WarmupRequests: 6})
		check(t, "warm-ups, successes", []int{got.Warmups, got.OK}, []int{6, 20})
		for _, record := range r.records {
			check(t, "idle time", record.Idle, 0)
		}
	})
}
