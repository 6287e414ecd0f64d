package load

import (
	"cmp"
	"context"
	"sync"
	"time"

	"tokenmeter/internal/meter"
)

// A pass is one run of a loop: a stage's warm-up requests, or the stage itself.
// It holds what the open and the closed loop share: when to stop, and what to do
// with a result.
type pass struct {
	*Generator
	bounds
	plan     Plan
	stage    *meter.Stage
	measured bool
	streams  int // the shard's part of the plan's concurrency
	// lead is how long before it is due a scheduled request is made ready.
	lead    time.Duration
	prompts *lookahead
	deliver func(*meter.Record)

	mu        sync.Mutex
	abort     context.CancelFunc // nil until the pass is sent, as is counting
	counting  *counting
	reason    meter.Reason // set once no more requests may be claimed
	claimed   int          // towards plan.Requests, by all shards
	begun     int          // conversations of all shards, which gives each its index
	sent      int
	unsent    int
	breaker   breaker
	lastError string
	// openingStall is the part inside the window of a stall across its opening.
	openingStall time.Duration
}

// Send implements Pass.
func (p *pass) Send(parent context.Context, begins time.Time, record func(*meter.Record)) Report {
	ctx, abort := context.WithCancel(parent)
	defer abort()
	p.mu.Lock()
	p.bounds, p.deliver = newBounds(p.plan, begins), record
	p.abort, p.counting = abort, newCounting(parent, p.Counter, p.CountLater)
	p.mu.Unlock()
	if p.plan.Duration > 0 {
		defer time.AfterFunc(time.Until(p.closes().Add(p.plan.Grace)), abort).Stop()
	}
	defer time.AfterFunc(time.Until(p.opens), p.forgetEarlyStalls).Stop()

	switch {
	case p.Shard.Share(p.plan) == 0:
		p.end(meter.EndedByCount)
	case p.plan.Rate > 0:
		p.runOpen(ctx)
	default:
		p.runClosed(ctx)
	}
	p.counting.finish()
	p.prompts.running.Wait()
	return p.report(parent.Err() != nil)
}

func (p *pass) report(interrupted bool) Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case interrupted:
		p.reason = meter.Interrupted
	case p.reason == "", p.reason == meter.EndedByCount && p.unsent > 0:
		p.reason = meter.EndedByDuration
	}
	ending := meter.Ending{Reason: p.reason, Sent: p.sent, Unsent: p.unsent}
	// A shard with nothing to send has no time that a stall could spoil.
	if stall := p.Watch.TakeStall(); p.Shard.Share(p.plan) > 0 {
		ending.LongestStall = meter.ToMicros(max(p.openingStall, stall))
	}
	return Report{ending, p.lastError, p.begun}
}

// Halt implements Pass.
func (p *pass) Halt(reason meter.Reason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reason = cmp.Or(p.reason, reason)
	if p.abort != nil && reason != meter.EndedByBudget {
		p.abort()
	}
}

// Status implements Pass.
func (p *pass) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	status := Status{Sent: p.sent, InFlight: p.breaker.inFlight()}
	if p.counting != nil {
		status.Held = int(p.counting.held.Load())
	}
	return status
}

// forgetEarlyStalls runs as the window opens: a stall before then spoils nothing.
func (p *pass) forgetEarlyStalls() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.openingStall = min(p.Watch.TakeStall(), time.Since(p.opens))
}

func (p *pass) end(reason meter.Reason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reason = cmp.Or(p.reason, reason)
}

func (p *pass) over() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reason != ""
}

func (p *pass) owns(index int) bool { return p.Shard.owns(p.plan, index) }

func (p *pass) record(r *meter.Record) {
	p.Budget.settle(r)
	p.deliver(r)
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
