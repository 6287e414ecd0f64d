package load

import (
	"context"
	"sync/atomic"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload"
)

// A Sender makes measured requests. A client.Client is one.
type Sender interface {
	Do(ctx context.Context, req wire.Request, gate func() bool) (result *client.Result, sent bool)
	Preconnect(ctx context.Context, n int) time.Duration
}

// A Journal keeps the facts of a run. Its methods must not block.
type Journal interface {
	Begin(meter.Stage)
	Record(*meter.Record)
	Observe(*meter.Observation)
	End(meter.Ending)
}

// A Runner runs the stages of one run, one at a time.
type Runner struct {
	Sender   Sender
	Workload *workload.Mix
	// Request holds what all requests share.
	Request wire.Request
	Budget  *Budget
	Journal Journal
	Counter Counter // may be nil
	// CountLater keeps the Counter idle until the load has ended.
	CountLater bool
	Watch      *transport.Watch
	// Scrapers are read about every ScrapeInterval.
	Scrapers       []Scraper
	ScrapeInterval time.Duration
	// Epoch is the zero of the run's clock.
	Epoch time.Time
	// MaxConnections is how many the system lets us open.
	MaxConnections int

	ideal   *workload.IdealCache // nil unless the stage's prompts may share
	current atomic.Pointer[pass]
	warmups atomic.Int64 // warm-up requests so far; they take the indexes below zero
}

// An Outcome is how a stage went.
type Outcome struct {
	Summary meter.Summary
	// LastError is the latest failure's, even from the warm-up, which the Summary
	// leaves out.
	LastError string
	// Conversations is how many were begun, the warm-up aside.
	Conversations int
}

// Run sends a plan's load and sums it up. Stage describes what the plan does not:
// the model, the protocol and the objectives. Ending ctx interrupts the stage.
func (r *Runner) Run(ctx context.Context, plan Plan, stage meter.Stage) Outcome {
	stage.Concurrency, stage.Rate, stage.Arrival = plan.Concurrency, plan.Rate, string(plan.Arrival)
	stage.Duration = meter.ToMicros(plan.Duration)
	if r.ideal = nil; r.Workload.Shares() {
		r.ideal = workload.NewIdealCache()
	}
	stage.Conversations, stage.Classes = r.Workload.Converses(), nil
	for _, class := range r.Workload.Classes() {
		if stage.OwnPrompts = stage.OwnPrompts || class.Rows != nil && !class.Info.LengthsOnly; class.Name != "" {
			stage.Classes = append(stage.Classes, class.Name)
		}
	}

	var warmup *pass
	if plan.WarmupRequests > 0 {
		warmupPlan := plan
		warmupPlan.Requests, warmupPlan.Duration, warmupPlan.Ramp, warmupPlan.Warmup = plan.WarmupRequests, 0, 0, 0
		warmup = r.newPass(ctx, warmupPlan, &stage, false)
		warmup.run(ctx)
	}

	baseline := r.baseline(ctx)
	if baseline != nil {
		stage.ScrapedFrom = r.clock(time.Now())
	}
	measured := r.newPass(ctx, plan, &stage, true)
	stage.Opens = r.clock(measured.opens)
	measured.tally = meter.NewTally(stage)
	r.Journal.Begin(stage)
	finishScraping := measured.observe(ctx, baseline)
	if warmup != nil && warmup.reason != meter.EndedByCount {
		measured.reason, measured.lastError = warmup.reason, warmup.lastError
	} else {
		measured.run(ctx)
	}
	// Scraping goes on after the load, and a stall then would spoil nothing.
	stall := r.Watch.TakeStall()
	finishScraping()

	measured.mu.Lock()
	ending := meter.Ending{
		Stage: stage.Index, Reason: measured.reason, Sent: measured.sent, Unsent: measured.unsent,
		LongestStall: meter.ToMicros(max(measured.openingStall, stall)),
	}
	measured.mu.Unlock()
	r.Journal.End(ending)
	measured.recording.Lock()
	defer measured.recording.Unlock()
	return Outcome{measured.tally.Summarize(ending), measured.lastError, measured.begun}
}

func (r *Runner) clock(t time.Time) meter.Micros { return meter.ToMicros(t.Sub(r.Epoch)) }

// Progress is a view of the stage under way.
type Progress struct {
	Phase    string
	Elapsed  time.Duration
	Fraction float64 // of the stage that is done; negative if unknown
	InFlight int
	meter.Progress
}

// Progress may be called while Run runs.
func (r *Runner) Progress() Progress {
	p := r.current.Load()
	if p == nil {
		return Progress{Phase: "connecting", Elapsed: time.Since(r.Epoch), Fraction: -1}
	}
	p.mu.Lock()
	inFlight, sent := p.breaker.inFlight(), p.sent
	p.mu.Unlock()
	now := time.Now()
	progress := Progress{Phase: "warm-up", Elapsed: now.Sub(r.Epoch), Fraction: -1, InFlight: inFlight}
	switch {
	case now.Before(p.begins):
		progress.Phase = "connecting"
	case now.Before(p.begins.Add(p.plan.Ramp)):
		progress.Phase = "ramp"
	case p.tally != nil && !now.Before(p.opens):
		p.recording.Lock()
		progress.Phase, progress.Progress = "measuring", p.tally.Progress()
		p.recording.Unlock()
		progress.OK += int(p.counting.held.Load())
		if p.closed(now) {
			progress.Phase = "finishing"
		}
		progress.Fraction = r.Budget.share()
		if p.plan.Requests > 0 {
			progress.Fraction = max(progress.Fraction, float64(sent)/float64(p.plan.Requests))
		}
		if p.plan.Duration > 0 {
			progress.Fraction = max(progress.Fraction, now.Sub(p.opens).Seconds()/p.plan.Duration.Seconds())
		}
		progress.Fraction = min(progress.Fraction, 1)
	}
	return progress
}
