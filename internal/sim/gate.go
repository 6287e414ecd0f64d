package sim

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// gate lets a limited number of requests through at once, first come first served.
type gate struct {
	places     int // zero means no limit
	maxWaiting int // zero means no limit

	mu      sync.Mutex
	taken   int
	waiting list.List // of *ticket
}

// ticket is a place behind a gate, or in the line for one.
type ticket struct {
	gate    *gate
	granted chan time.Time // receives the time when the place came free
	inLine  *list.Element  // nil once granted; guarded by gate.mu
}

// join returns a ticket that must be released, or nil if the line is full.
func (g *gate) join() *ticket {
	t := &ticket{gate: g, granted: make(chan time.Time, 1)}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.places == 0 || g.taken < g.places:
		g.taken++
		t.granted <- time.Time{}
	case g.maxWaiting > 0 && g.waiting.Len() >= g.maxWaiting:
		return nil
	default:
		t.inLine = g.waiting.PushBack(t)
	}
	return t
}

func (g *gate) hasLine() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.waiting.Len() > 0
}

// wait returns when a request that was ready at the given time got its place.
func (t *ticket) wait(ctx context.Context, ready time.Time) (time.Time, error) {
	select {
	case freed := <-t.granted:
		if freed.After(ready) {
			return freed, nil
		}
		return ready, nil
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	}
}

// release leaves the line, or hands the place on as of the given time. Passing a
// deadline, not the clock, keeps one request's oversleep from delaying the next.
func (t *ticket) release(at time.Time) {
	g := t.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case t.inLine != nil:
		g.waiting.Remove(t.inLine)
	case g.waiting.Len() == 0:
		g.taken--
	default:
		next := g.waiting.Remove(g.waiting.Front()).(*ticket)
		next.inLine = nil
		next.granted <- at
	}
}
