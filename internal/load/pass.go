package load

import (
	"context"
	"sync"
	"time"

	"tokenmeter/internal/client"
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
	sent      int
	unsent    int
	breaker   breaker
	lastError string
	// openingStall is the part inside the window of a stall across its opening.
	openingStall time.Duration
}

// A job is a request that has its place in the pass.
type job struct {
	index  int
	warmup bool
	asked  meter.Lengths
}

// newPass readies the prompts and connections that the pass starts with, and fixes its times.
func (r *Runner) newPass(ctx context.Context, plan Plan, stage *meter.Stage, measured bool) *pass {
	p := &pass{Runner: r, plan: plan, stage: stage}
	firstWarmup := 0
	if !measured || plan.Ramp+plan.Warmup > 0 {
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

// claim gives the next job, for a request that is due at the given time, unless
// the pass is over.
func (p *pass) claim(due time.Time) (job, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	counted := !due.Before(p.opens)
	switch {
	case p.reason != "":
		return job{}, false
	case counted && p.plan.Requests > 0 && p.claimed == p.plan.Requests:
		p.reason = meter.EndedByCount
		return job{}, false
	case p.closed(due):
		p.reason = meter.EndedByDuration
		return job{}, false
	}

	j := job{index: p.claimed, warmup: !counted || p.tally == nil}
	if j.warmup {
		j.index = -int(p.warmups.Add(1))
	}
	j.asked.Input, j.asked.Output = p.Workload.Lengths(p.stage.Index, j.index)
	if !p.Budget.reserve(j.asked) {
		p.reason = meter.EndedByBudget
		return job{}, false
	}
	if counted {
		p.claimed++
	}
	return j, true
}

// send makes a job's request when gate allows, and records it once annotate has
// added what the loop knows. It reports whether the request was sent.
func (p *pass) send(ctx context.Context, j job, gate func() bool, annotate func(*client.Result)) bool {
	req, item := p.Request, p.prompts.item(j.index)
	req.Prompt, req.More, req.MaxTokens = item.Prompt, item.More, j.asked.Output

	var number int
	result, sent := p.Sender.Do(ctx, req, func() bool {
		if !gate() || ctx.Err() != nil {
			return false
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		number = p.breaker.start()
		return true
	})
	if !sent {
		p.Budget.refund(j.asked)
		return false
	}
	r := &result.Record
	r.Stage, r.Index, r.Warmup, r.Asked, r.Start = p.stage.Index, j.index, j.warmup, j.asked, p.clock(result.Started)
	r.MayRepeat = p.stage.MayRepeat(j.asked.Input)
	annotate(&result)
	p.count(r, number)
	p.counting.then(r, append([]string{req.Prompt}, req.More...), result.Answer, p.record)
	return true
}

func (p *pass) record(r *meter.Record) {
	p.Budget.settle(r)
	p.recording.Lock()
	defer p.recording.Unlock()
	p.Journal.Record(r)
	if p.tally != nil {
		p.tally.Add(r)
	}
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
