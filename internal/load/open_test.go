package load

import (
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
)

func TestPartsOfTheWait(t *testing.T) {
	for _, test := range []struct {
		name             string
		cap, connections int
		late, connect    time.Duration
		reconnect        time.Duration
		want             meter.Wait // of the second request, due 100 ms after a first that takes 1 s
		severity         meter.Severity
	}{
		{name: "none"},
		{name: "connecting ahead of time is no wait", connect: 40 * ms},
		{name: "the cap", cap: 1, want: meter.Wait{Cap: 900_000}, severity: meter.Note},
		{name: "connecting", connect: lead + 30*ms, want: meter.Wait{Connect: 30_000}, severity: meter.Invalid},
		{name: "a resend", reconnect: 30 * ms, want: meter.Wait{Connect: 30_000}, severity: meter.Invalid},
		{name: "our lateness", late: lead + 20*ms, want: meter.Wait{Late: 20_000}, severity: meter.Invalid},
		{name: "our lateness and a resend", late: lead + 20*ms, reconnect: 30 * ms,
			want: meter.Wait{Connect: 30_000, Late: 20_000}, severity: meter.Invalid},
		{name: "our limit on files is not the user's cap", connections: 1, want: meter.Wait{Late: 900_000}, severity: meter.Invalid},
		{name: "all three", cap: 1, late: lead + 20*ms, connect: 30 * ms,
			want: meter.Wait{Cap: 900_000, Connect: 30_000, Late: 20_000}, severity: meter.Note},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, always(sec, meter.OK))
				r.late, r.connect, r.reconnect = test.late, test.connect, test.reconnect
				if test.connections > 0 {
					r.MaxConnections = test.connections
				}
				_, outcome := r.run(t.Context(), t, Plan{Rate: 10, Requests: 2, Concurrency: test.cap})
				check(t, "wait", *r.records[1].Wait, test.want)
				check(t, "load_not_reached", severityOf(outcome, "load_not_reached"), test.severity)
			})
		})
	}
}

func TestALongQueueIsAllTheCaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, always(sec, meter.OK))
		r.run(t.Context(), t, Plan{Rate: 10, Requests: 30, Concurrency: 1})
		for i, record := range r.records {
			check(t, "index", record.Index, i)
			check(t, "wait", *record.Wait, meter.Wait{Cap: meter.Micros(i) * 900_000})
		}
	})
}

func TestRequestsStillConnectingAtTheEndAreUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, always(sec, meter.OK))
		r.connect = time.Hour
		got, _ := r.run(t.Context(), t, Plan{Rate: 10, Duration: sec, Grace: sec})
		check(t, "course", got, course{Reason: meter.EndedByDuration, Unsent: 10, Window: sec, Took: lead + 2*sec})
	})
}
