package load

import (
	"sync/atomic"
	"time"

	"tokenmeter/internal/meter"
)

// gauges follow the requests of a pass as they run, since a record comes a whole life too late
// to steer by. The pass's mu guards those that are not atomic.
type gauges struct {
	// Work is kept apart for the requests that are due after the window has closed.
	pendingWork, laterWork atomic.Int64
	answering              atomic.Int64 // requests in flight that have had output

	pending, refused int
	active, finished int
	lived            time.Duration
	livedAt          time.Time
	lastDue          time.Time // of the latest arrival that was claimed

	joined, released *time.Duration
}

// addActive changes the number of conversations under way.
func (g *gauges) addActive(n int, now time.Time) {
	if g.active > 0 {
		g.lived += time.Duration(g.active) * now.Sub(g.livedAt)
	}
	g.active, g.livedAt = g.active+n, now
}

// A progress counts one request's output towards the gauges.
type progress struct {
	*gauges
	work      *atomic.Int64
	answering bool
}

func (g *gauges) follow(j job) progress {
	if j.pending {
		return progress{gauges: g, work: &g.pendingWork}
	}
	return progress{gauges: g, work: &g.laterWork}
}

func (p *progress) onOutput() {
	if !p.answering {
		p.answering = true
		p.gauges.answering.Add(1)
	}
	p.work.Add(1)
}

// end counts any end as work, so that only silence looks like a stall.
func (p *progress) end(r *meter.Record) {
	if p.answering {
		p.gauges.answering.Add(-1)
	}
	if r.Events() > 1 {
		return
	}
	p.work.Add(int64(max(r.Output.N, 1)))
}

// Status implements Pass.
func (p *pass) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counting == nil {
		return Status{}
	}
	g, now := &p.gauges, time.Now()
	g.addActive(0, now)
	status := Status{
		At: now.Sub(p.begins), Sent: p.sent, InFlight: p.breaker.inFlight(), Counting: int(p.counting.held.Load()),
		Active: g.active, Finished: g.finished, Lived: g.lived, Refused: g.refused,
		Pending: g.pending, PendingWork: g.pendingWork.Load(), Joined: g.joined, Released: g.released,
	}
	status.Waiting, status.Work = max(status.InFlight-int(g.answering.Load()), 0), status.PendingWork+g.laterWork.Load()
	if p.capped() && !g.lastDue.IsZero() {
		status.Behind = int(max(now.Sub(g.lastDue).Seconds(), 0) * p.plan.Rate * p.Shard.Share(p.plan))
	}
	return status
}
