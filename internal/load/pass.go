package load

import (
	"context"
	"sync"
	"time"

	"tokenmeter/internal/meter"
)

// A pass is one run of a loop: a stage's warm-up requests, or the stage itself.
// It holds what the open and the closed loop share: when to stop, and what to do
// with a result.
type pass struct {
	*Runner
	plan  Plan
	stage *meter.Stage
	// lead is how long before it is due a scheduled request is made ready.
	lead          time.Duration
	begins, opens time.Time
	abort         context.CancelFunc
	counting      *counting
	prompts       *lookahead

	// recording keeps the journal and the tally in one order, so that their sums
	// round alike. It is apart from mu, which a request needs in order to start.
	recording sync.Mutex
	tally     *meter.Tally // nil in a pass of warm-up requests

	mu        sync.Mutex
	reason    meter.Reason // set once no more requests may be claimed
	claimed   int          // towards plan.Requests
	begun     int          // conversations, which gives each its index
	sent      int
	unsent    int
	breaker   breaker
	lastError string
	// openingStall is the part inside the window of a stall across its opening.
	openingStall time.Duration
}

// newPass readies the prompts and connections that the pass starts with, and fixes its times.
func (r *Runner) newPass(ctx context.Context, plan Plan, stage *meter.Stage, measured bool) *pass {
	p := &pass{Runner: r, plan: plan, stage: stage}
	firstWarmup := 0
	if (!measured || plan.Ramp+plan.Warmup > 0) && !plan.Replays() {
		firstWarmup = -int(r.warmups.Load()) - 1
	}
	p.prompts = newLookahead(r.Workload, stage.Index, plan.Concurrency, measured, firstWarmup)
	switch {
	case plan.Rate > 0:
		const minLead, maxLead = 50 * time.Millisecond, 2 * time.Second
		p.lead = min(max(3*r.Sender.Preconnect(ctx, 1), minLead), maxLead)
	case plan.Ramp > 0:
		// Connections opened now could time out before their streams start.
	case plan.Requests > 0 && plan.Warmup == 0:
		r.Sender.Preconnect(ctx, min(plan.Concurrency, plan.Requests))
	default:
		r.Sender.Preconnect(ctx, plan.Concurrency)
	}
	p.begins = time.Now().Add(p.lead)
	p.opens = p.begins.Add(plan.Ramp + plan.Warmup)
	return p
}

func (p *pass) closes() time.Time { return p.opens.Add(p.plan.Duration) }

func (p *pass) closed(now time.Time) bool { return p.plan.Duration > 0 && !now.Before(p.closes()) }

// run returns when every request has ended.
func (p *pass) run(parent context.Context) {
	ctx, abort := context.WithCancel(parent)
	defer abort()
	p.abort, p.counting = abort, newCounting(parent, p.Counter, p.CountLater)
	if p.plan.Duration > 0 {
		defer time.AfterFunc(time.Until(p.closes().Add(p.plan.Grace)), abort).Stop()
	}
	defer time.AfterFunc(time.Until(p.opens), p.forgetEarlyStalls).Stop()
	p.current.Store(p)

	if p.plan.Rate > 0 {
		p.runOpen(ctx)
	} else {
		p.runClosed(ctx)
	}
	p.counting.finish()
	p.prompts.running.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case parent.Err() != nil:
		p.reason = meter.Interrupted
	case p.reason == "", p.reason == meter.EndedByCount && p.unsent > 0:
		p.reason = meter.EndedByDuration
	}
}

// forgetEarlyStalls runs as the window opens: a stall before then spoils nothing.
func (p *pass) forgetEarlyStalls() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.openingStall = min(p.Watch.TakeStall(), time.Since(p.opens))
}

func (p *pass) over() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reason != ""
}

func (p *pass) record(r *meter.Record) {
	p.Budget.settle(r)
	p.recording.Lock()
	p.Journal.Record(r)
	if p.tally != nil {
		p.tally.Add(r)
	}
	hopeless := p.isHopeless()
	p.recording.Unlock()
	if hopeless {
		p.end(meter.Hopeless)
		p.abort()
	}
}

// isHopeless reports whether a probe may as well stop. The caller holds recording.
func (p *pass) isHopeless() bool {
	elapsed := time.Since(p.opens)
	if p.tally == nil || p.plan.Patience == 0 || elapsed < p.plan.Patience {
		return false
	}
	return p.tally.Hopeless(p.plan.Rate*p.plan.Duration.Seconds(), elapsed.Seconds()/p.plan.Duration.Seconds())
}

func (p *pass) count(r *meter.Record, number int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !r.Warmup {
		p.sent++
	}
	if r.Outcome.Failed() {
		p.lastError = r.Error
	}
	if p.breaker.end(number, r.Outcome.Failed(), time.Now()) && p.reason == "" {
		p.reason = meter.ServerFailing
		p.abort()
	}
}

// sleepUntil reports false if ctx ended first.
func sleepUntil(ctx context.Context, t time.Time) bool {
	if wait := time.Until(t); wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
