package predict

import (
	"context"
	"math/rand/v2"
	"time"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
)

// play measures so many requests unless the plan says otherwise, and never more than most, if that is set.
func (m *Model) play(ctx context.Context, q Question, requests, most int) (meter.Summary, error) {
	own := *m
	own.KVTokens = m.room()
	q.Fleet.Replicas = max(q.Fleet.Replicas, 1)
	d := &drive{Question: q, ideal: newCache(true), random: rand.New(rand.NewPCG(q.Plan.Workload.Seed, 0))}
	life := d.prepare(m)
	d.window = d.windowFor(life, requests, most)
	d.describe(life)
	d.tally = meter.NewTally(d.Stage)
	if err := d.run(ctx, &own); err != nil {
		return meter.Summary{}, err
	}
	ending := meter.Ending{Stage: d.Stage.Index, Reason: meter.EndedByDuration, Sent: d.sent}
	if d.Stage.Duration == 0 {
		ending.Reason = meter.EndedByCount
	}
	d.Stage.Overloaded, d.Stage.Outside = d.overloaded(), d.outside(m)
	d.tally.Revise(d.Stage)
	return d.tally.Summarize(ending), nil
}

// prepare draws any sessions that begin in mid-life, and returns about how long a conversation lasts.
func (d *drive) prepare(m *Model) meter.Micros {
	typical, plan, idle := d.Workload.Typical(), &d.Plan, m.Pace(int(d.Workload.MeanGenerated()))
	d.Stage.Idle, plan.Hold = idle, plan.Hold || plan.EndsItself()
	if plan.Midlife = plan.JoinsMidlife(d.Workload); plan.Midlife {
		takes := func(output int) time.Duration { return idle.Takes(float64(output)).Duration() }
		d.population = d.Workload.Population(d.Stage.Index, plan.Concurrency, takes)
		d.Workload = d.population.Mix
	}
	life := meter.Micros(typical.Turns*float64(idle.Takes(typical.Output))) + meter.ToMicros(typical.Pauses)
	if plan.Rate > 0 || typical.Long {
		return life
	}
	streams := max(plan.Concurrency/d.Fleet.Replicas, 1)
	input := max(typical.Tokens/typical.Turns-typical.Output, 1)
	if m.PrefixCache {
		input /= typical.Turns
	}
	rate := m.throughput(input, typical.Output, min(streams, m.batch()))
	return max(life, meter.Micros(1e6*typical.Turns*float64(streams)/rate))
}

// windowFor gives a warm-up that is left open more time than a real one gets, since it costs nothing.
func (d *drive) windowFor(life meter.Micros, requests, most int) window {
	const warmLives, leastLives, midlifeWarmup = 8, 20, 10 * time.Minute
	plan, fleets := &d.Plan, max(d.Fleet.Replicas/4, 1)
	// sending returns the time that so many conversations take to begin.
	sending := func(n int) meter.Micros {
		if plan.Rate > 0 {
			return meter.Micros(1e6 * float64(n) / plan.Rate)
		}
		return life * meter.Micros(n) / meter.Micros(plan.Concurrency)
	}
	w := window{ramp: meter.ToMicros(plan.Ramp), closes: meter.Never, requests: plan.Requests}
	if plan.AutoRamp && !plan.Midlife {
		w.ramp = life
	}
	switch {
	case !plan.AutoWarmup:
		w.opens = meter.ToMicros(plan.Ramp+plan.Warmup) + sending(plan.WarmupRequests)
		if plan.AutoRamp && plan.Warmup > 0 {
			w.opens += w.ramp
		}
	case plan.Midlife:
		w.opens = meter.ToMicros(midlifeWarmup)
	case plan.Duration > 0:
		w.opens = w.ramp + min(2*life, sending(fleets*steadyRequests))
	default:
		w.opens = w.ramp + min(warmLives*life, sending(fleets*steadyRequests/2))
	}
	if plan.Duration > 0 {
		w.closes = w.opens + meter.ToMicros(plan.Duration)
	}
	if plan.EndsItself() {
		if w.requests = fleets * requests; plan.Rate == 0 && !plan.Midlife {
			w.requests /= 10 // chance has little part in a closed loop
		}
		w.requests = max(w.requests, leastLives*plan.Concurrency)
	}
	if most > 0 && (w.requests == 0 || w.requests > fleets*most) {
		w.requests = max(fleets*most, warmLives*plan.Concurrency)
	}
	return w
}

func (d *drive) describe(life meter.Micros) {
	stage, w := &d.Stage, d.window
	load.Describe(stage, d.Plan, d.Workload)
	stage.Fleet = d.Fleet
	stage.Predicted, stage.Stream, stage.ForcedLength = true, true, true
	stage.Joined, stage.Opens, stage.Settled, stage.Holds = min(max(w.ramp, 1), w.opens), w.opens, d.Plan.AutoWarmup, d.Plan.Hold
	if stage.Counted {
		if stage.Joined = w.ramp; d.Plan.Rate > 0 {
			stage.Joined += life
		}
		stage.Held = &meter.Period{From: max(stage.Joined, w.opens), Until: meter.Never}
	}
}
