package benchmark

import (
	"cmp"
	"context"
	"errors"
	"time"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/target"
)

// A Course is what a steered run knows before each stage.
type Course struct {
	// First is the load with which a search for a capacity would begin.
	First float64
	// Life is that of a request, or of a conversation, on the idle server. For long sessions it is that of one call.
	Life time.Duration
	// FittedTo is the context to which the workload was shortened, if it was.
	FittedTo int
	Stages   []Stage
}

// A Probe is the next stage of a steered run. Servers that are given the same one meet the same arrivals and
// lengths, so a short stage tells them apart more finely than it measures either.
type Probe struct {
	// Load is a rate or a concurrency, as [Inspect] says.
	Load float64
	// Draw chooses the arrivals and the lengths.
	Draw int
	// Life sizes the warm-up and the window at a rate, and for long sessions.
	Life time.Duration
	// Look makes it as short as the first probes of a search.
	Look bool
}

// Inspect opens all that a Spec names but its server, and returns what a search would vary, "rate" or
// "concurrency", and how precise it would be. Both are zero if the Spec is of no search.
func Inspect(ctx context.Context, spec Spec, options Options) (unit string, precision float64, err error) {
	err = withBench(ctx, spec, options, func(b *bench) error {
		if b.search != nil {
			unit, precision = b.search.Unit, b.search.Precision
		}
		return nil
	})
	return unit, precision, err
}

// Steer is [Run] with stages that the caller chooses, one at a time. They are judged as a search's probes
// are, and stored as a sweep. A Spec that is of no search keeps its own load, and takes only the Draw.
func Steer(ctx context.Context, spec Spec, options Options, next func(Course) (Probe, bool)) (*Result, error) {
	var result *Result
	err := withBench(ctx, spec, options, func(b *bench) (err error) {
		search := b.search
		b.search = nil // so few probes would settle no capacity
		if err := b.getReady(ctx); err != nil {
			return err
		}
		stagesErr := b.steer(ctx, search, next)
		if result, err = b.conclude(); len(b.stages) == 0 {
			result = nil
		}
		return errors.Join(err, stagesErr)
	})
	if result == nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return result, err
}

func (b *bench) steer(ctx context.Context, search *load.Search, next func(Course) (Probe, bool)) error {
	defer b.spaceOutCollections()()
	course := Course{Life: b.runner.Forecast(b.load.WithDefaults()).Life}
	if typical := b.runner.Workload.Typical(); typical.Long && b.load.Rate == 0 {
		course.Life = b.runner.Pace.Takes(typical.Output).Duration()
	}
	if b.unfitted.MedianPrompt > 0 {
		course.FittedTo = b.stage.ContextLength
	}
	if search != nil {
		search.AimAtSessions(b.runner.Workload.Typical(), b.runner.Pace.Pace)
		search.Aim(course.Life)
		course.First, b.stage.Searching = search.Start, search.Unit
	}
	for probe, ok := next(course); ok && ctx.Err() == nil; probe, ok = next(course) {
		stage := b.spec.points(b.load)[0]
		if search == nil {
			stage.point = nil
		} else {
			stage.plan, stage.point.Repeat = b.probePlan(search.Unit, probe), 1
		}
		stage.plan.Workload.Draw = probe.Draw
		if err := b.runStep(ctx, stage); err != nil {
			return err
		}
		course.Stages = b.stages
	}
	return nil
}

// probePlan fixes the warm-up and the window where requests come at random, as they do at a rate and from
// sessions that pause. A pilot would open each server's window on other requests.
func (b *bench) probePlan(unit string, probe Probe) load.Plan {
	const (
		warmupLives, windowLives   = 5, 10
		leastWarmup                = 2 * time.Second
		leastWindow, longestWindow = 5 * time.Second, 30 * time.Second
		// It has room for this many misses, as a search's probe near the limit does.
		misses = 2
	)
	plan, rate := b.load, probe.Load
	plan.Rate, plan.Concurrency, plan.Probe = probe.Load, 0, new(load.ProbePlan)
	if unit == meter.ByConcurrency {
		plan.Rate, plan.Concurrency = 0, int(probe.Load)
		rate = probe.Load / (probe.Life + b.runner.Workload.Typical().Pause).Seconds()
	}
	// Sessions that are met in mid-life come at their steady rate from the start, so their pauses need not be waited out.
	sessions := plan.JoinsMidlife(b.runner.Workload)
	if probe.Look && !sessions {
		plan.Duration = 0
		return plan.WithDefaults()
	}
	requests := misses / min(max(1-b.spec.SLOShare, 0.001), 0.01)
	if unit == meter.ByRate || sessions {
		if plan.AutoWarmup {
			plan.AutoWarmup, plan.Warmup = false, max(warmupLives*probe.Life, leastWarmup)
		}
		enough := time.Duration(min(requests/rate, longestWindow.Seconds()) * float64(time.Second))
		plan.Duration = cmp.Or(plan.Duration, max(enough, windowLives*probe.Life, leastWindow))
		if probe.Look {
			plan.Warmup, plan.Duration = plan.Warmup/2, plan.Duration/3
		}
		requests = rate * plan.Duration.Seconds()
		plan.Probe.Close, plan.Probe.Exact = !sessions && plan.Arrival != load.Constant, sessions
	}
	plan.Probe.Requests = int(requests)
	return plan.WithDefaults()
}

// Connection returns how the Spec reaches its server, for a check, which sends none of its prompts.
func (s Spec) Connection() (target.Config, error) {
	s.Dataset, s.Corpus, s.JSONSchema, s.Tools, s.Classes = "", "", "", "", nil
	return s.connection(s.URL)
}
