package load

import (
	"context"
	"sync"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
)

// runClosed keeps a fixed number of streams busy: each sends its next request
// when its last has ended.
func (p *pass) runClosed(ctx context.Context) {
	var streams sync.WaitGroup
	for i := range p.plan.Concurrency {
		if !p.Shard.hasStream(i) {
			continue
		}
		share := float64(i) / float64(p.plan.Concurrency)
		begins := p.begins.Add(time.Duration(share * float64(p.plan.Ramp)))
		if p.over() || !sleepUntil(ctx, begins) {
			break
		}
		streams.Go(func() { p.runStream(ctx, begins) })
	}
	streams.Wait()
}

func (p *pass) runStream(ctx context.Context, free time.Time) {
	s := &stream{free: free}
	for ctx.Err() == nil {
		j, ok := p.claim(time.Now())
		if !ok {
			return
		}
		if !j.others {
			p.converse(ctx, j, s)
		}
	}
}

// A stream paces requests back to back. The time for which a conversation pauses is not idle.
type stream struct {
	free time.Time
}

func (*stream) await(context.Context) bool { return true }

func (s *stream) annotate(result *client.Result) {
	result.Record.Idle = max(0, meter.ToMicros(result.Started.Sub(s.free)))
	s.free = result.Started.Add(result.Record.End.Duration())
}

func (s *stream) following(due time.Time) pacer {
	s.free = due
	return s
}
