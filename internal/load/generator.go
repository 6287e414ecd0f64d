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
	Do(ctx context.Context, req *wire.Request, gate func() bool) (result *client.Result, sent bool)
	Preconnect(ctx context.Context, n int) time.Duration
}

// A Generator sends one shard of the load from this process, a pass at a time.
type Generator struct {
	Shard  Shard
	Sender Sender
	// Replicas, if there are several servers, take the load in the Sender's place.
	Replicas []Replica
	Workload *workload.Mix
	// Request holds what all requests share.
	Request wire.Request
	Budget  *Budget
	Counter Counter  // may be nil
	Checker *Checker // may be nil
	// CountLater keeps the Counter idle until the load has ended.
	CountLater bool
	Watch      *transport.Watch
	// Epoch is the zero of the run's clock.
	Epoch time.Time
	// MaxConnections is how many the system lets us open.
	MaxConnections int
	// Opening, if set, is told of each conversation's first prompt where prompts may share,
	// since what it shares with another shard's is not seen here. It must not block.
	Opening func(index int, prompt workload.Fingerprint)

	ideal      *workload.IdealCache // nil unless the prompts of idealStage may share
	idealStage int
	warmups    atomic.Int64 // warm-up requests so far; they take the indexes below zero
}

// Ready implements Executor.
func (g *Generator) Ready(ctx context.Context, order Order) (Pass, time.Duration) {
	if !g.Workload.Shares() {
		g.ideal = nil
	} else if g.ideal == nil || g.idealStage != order.Stage.Index {
		g.ideal, g.idealStage = workload.NewIdealCache(), order.Stage.Index
	}
	plan := order.Plan
	p := &pass{
		Generator: g, plan: plan, stage: &order.Stage, measured: order.Measured, streams: g.Shard.Streams(plan.Concurrency),
		typical: plan.typical(g.Workload), gap: order.Gap,
	}
	// A count of a few conversations would be over before streams had joined over the life of one.
	if few := 3 * p.typical.Turns * float64(plan.Concurrency); plan.Requests > 0 && float64(plan.Requests) < few {
		p.typical.Turns, p.typical.Pauses = 1, 0
	}
	p.life = p.typical.life(order.Stage.Idle, 1)
	p.spread = newSpread(len(g.Replicas), order.Stage.Idle.Takes(p.typical.Output).Duration())
	p.over, p.endOver = context.WithCancel(context.Background())
	p.admitting, p.endAdmitting = context.WithCancel(context.Background())
	p.solvent, p.endSolvent = context.WithCancel(context.Background())
	mix := g.Workload
	if plan.Midlife {
		p.population = mix.Population(p.stage.Index, plan.Concurrency, func(output int) time.Duration {
			return max(p.stage.Idle.Takes(float64(output)).Duration(), time.Millisecond)
		})
		mix = p.population.Mix
	}
	warmsUp := !p.measured || plan.window().Opens > 0
	firstWarmup := 0
	if warmsUp && !plan.Replays() {
		firstWarmup = -int(g.warmups.Load()) - 1
	}
	p.prompts = newLookahead(p, mix, firstWarmup)
	const keptAlive = 2 * time.Second // by any server
	const minLead, maxLead = 50 * time.Millisecond, 2 * time.Second
	switch {
	case plan.Rate > 0:
		p.lead = min(max(3*g.preconnect(ctx, 1), minLead), maxLead)
	case plan.Ramp > 0, plan.Midlife, plan.AutoRamp && p.life > keptAlive:
		// Connections opened now could time out before their streams start.
	case plan.Requests > 0 && plan.Warmup == 0:
		g.preconnect(ctx, min(p.streams, plan.Requests))
	default:
		g.preconnect(ctx, p.streams)
	}
	p.ahead = p.lead
	if p.timesTurns() {
		p.ahead = minLead
	}
	return p, p.lead
}

func (g *Generator) clock(t time.Time) meter.Micros { return meter.ToMicros(t.Sub(g.Epoch)) }
