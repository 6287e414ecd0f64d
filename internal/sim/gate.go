package sim

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// grant receives the time when a place came free.
type grant chan time.Time

// wait returns when a request that was ready at the given time got its place.
func (g grant) wait(ctx context.Context, ready time.Time) (time.Time, error) {
	select {
	case freed := <-g:
		return later(freed, ready), nil
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// gate lets one request through at a time, first come first served.
type gate struct {
	mu   sync.Mutex
	line list.List // of grant; the first has the turn
}

// join returns a grant, and the function that leaves the line or hands the turn on as
// of the given time.
func (g *gate) join() (_ grant, leave func(at time.Time)) {
	turn := make(grant, 1)
	g.mu.Lock()
	defer g.mu.Unlock()
	place := g.line.PushBack(turn)
	if g.line.Len() == 1 {
		turn <- time.Time{}
	}
	return turn, func(at time.Time) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if next := place.Next(); next != nil && place == g.line.Front() {
			next.Value.(grant) <- at
		}
		g.line.Remove(place)
	}
}

// pauses adds up the time for which prefills stop all decoding.
type pauses struct {
	mu    sync.Mutex
	total time.Duration // including what is left of the latest
	until time.Time
}

func (p *pauses) add(from time.Time, length time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if end := from.Add(length); end.After(p.until) {
		p.total += end.Sub(later(from, p.until))
		p.until = end
	}
}

// upTo returns the part of the total that lies before a recent time.
func (p *pauses) upTo(at time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.total - later(p.until, at).Sub(at)
}

func (p *pauses) booked() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.total
}
