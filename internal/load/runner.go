package load

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"tokenmeter/internal/meter"
)

// A Journal keeps the facts of a run. Its methods must not block.
type Journal interface {
	Begin(meter.Stage)
	Record(*meter.Record)
	Observe(*meter.Observation)
	End(meter.Ending)
}

// A Runner runs the stages of one run, one at a time, and keeps their facts.
type Runner struct {
	Generator
	// Crew, if set, sends the load in the Generator's place.
	Crew    Crew
	Journal Journal
	// Scrapers are read about every ScrapeInterval.
	Scrapers       []Scraper
	ScrapeInterval time.Duration

	current atomic.Pointer[round]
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
	r.describe(&stage, plan)
	warmup := Report{Ending: meter.Ending{Reason: meter.EndedByCount}}
	if plan.WarmupRequests > 0 {
		warmupPlan := plan
		warmupPlan.Requests, warmupPlan.Duration, warmupPlan.Ramp, warmupPlan.Warmup = plan.WarmupRequests, 0, 0, 0
		warmup = r.ready(ctx, warmupPlan, &stage, false).send(ctx)
	}

	baseline := r.baseline(ctx)
	if baseline != nil {
		stage.ScrapedFrom = r.clock(time.Now())
	}
	measured := r.ready(ctx, plan, &stage, true)
	stage.Opens = r.clock(measured.opens)
	measured.tally = meter.NewTally(stage)
	r.Journal.Begin(stage)
	finishScraping := measured.observe(ctx, baseline)
	if warmup.Reason != meter.EndedByCount {
		measured.pass.Halt(warmup.Reason)
	}
	report := measured.send(ctx)
	finishScraping()

	report.Stage = stage.Index
	r.Journal.End(report.Ending)
	if warmup.Reason != meter.EndedByCount {
		report.LastError = warmup.LastError
	}
	measured.recording.Lock()
	defer measured.recording.Unlock()
	return Outcome{measured.tally.Summarize(report.Ending), report.LastError, report.Conversations}
}

// describe adds to a stage what the plan and the workload say of it.
func (r *Runner) describe(stage *meter.Stage, plan Plan) {
	stage.Concurrency, stage.Rate, stage.Arrival = plan.Concurrency, plan.Rate, string(plan.Arrival)
	stage.Duration = meter.ToMicros(plan.Duration)
	stage.Conversations, stage.Classes = r.Workload.Converses(), nil
	for _, class := range r.Workload.Classes() {
		stage.OwnPrompts = stage.OwnPrompts || class.Rows != nil && !class.Info.LengthsOnly
		if class.Name != "" {
			stage.Classes = append(stage.Classes, class.Name)
		}
	}
}

// A round is a Pass as the Runner sees it, wherever its requests are sent from.
type round struct {
	*Runner
	bounds
	pass  Pass
	plan  Plan
	stage *meter.Stage

	// recording keeps the journal and the tally in one order, so that their sums round alike.
	recording sync.Mutex
	tally     *meter.Tally // nil in a pass of warm-up requests
}

func (r *Runner) ready(ctx context.Context, plan Plan, stage *meter.Stage, measured bool) *round {
	crew := r.Crew
	if crew == nil {
		crew = &r.Generator
	}
	pass, lead := crew.Ready(ctx, Order{plan, *stage, measured, r.Workload.Skipped()})
	return &round{Runner: r, bounds: newBounds(plan, time.Now().Add(lead)), pass: pass, plan: plan, stage: stage}
}

func (r *round) send(ctx context.Context) Report {
	r.current.Store(r)
	return r.pass.Send(ctx, r.begins, r.record)
}

func (r *round) record(record *meter.Record) {
	r.recording.Lock()
	r.Journal.Record(record)
	if r.tally != nil {
		r.tally.Add(record)
	}
	hopeless := r.isHopeless()
	r.recording.Unlock()
	if hopeless {
		r.pass.Halt(meter.Hopeless)
	}
}

// isHopeless reports whether a probe may as well stop. The caller holds recording.
func (r *round) isHopeless() bool {
	if r.tally == nil || r.plan.Patience == 0 {
		return false
	}
	elapsed := time.Since(r.opens)
	return elapsed >= r.plan.Patience && r.tally.Hopeless(r.plan.Rate*r.plan.Duration.Seconds(), elapsed.Seconds()/r.plan.Duration.Seconds())
}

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
	status, now := p.pass.Status(), time.Now()
	progress := Progress{Phase: "warm-up", Elapsed: now.Sub(r.Epoch), Fraction: -1, InFlight: status.InFlight}
	switch {
	case now.Before(p.begins):
		progress.Phase = "connecting"
	case now.Before(p.begins.Add(p.plan.Ramp)):
		progress.Phase = "ramp"
	case p.tally != nil && !now.Before(p.opens):
		p.recording.Lock()
		progress.Phase, progress.Progress = "measuring", p.tally.Progress()
		p.recording.Unlock()
		progress.OK += status.Held
		if p.closed(now) {
			progress.Phase = "finishing"
		}
		progress.Fraction = r.Budget.share()
		if p.plan.Requests > 0 {
			progress.Fraction = max(progress.Fraction, float64(status.Sent)/float64(p.plan.Requests))
		}
		if p.plan.Duration > 0 {
			progress.Fraction = max(progress.Fraction, now.Sub(p.opens).Seconds()/p.plan.Duration.Seconds())
		}
		progress.Fraction = min(progress.Fraction, 1)
	}
	return progress
}
