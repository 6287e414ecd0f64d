package load

import (
	"context"
	"sync"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
)

// runOpen sends requests on a schedule, whether or not earlier ones have ended.
// Each is admitted a little early, to build its prompt and open its connection,
// and starts when it is due and the cap has room.
func (p *pass) runOpen(ctx context.Context) {
	// Waiting for room ends with the window.
	waiting, cancel := ctx, context.CancelFunc(func() {})
	if p.plan.Duration > 0 {
		waiting, cancel = context.WithDeadline(ctx, p.closes())
	}
	defer cancel()

	admitted, running := make(semaphore, p.MaxConnections), make(semaphore, p.MaxConnections)
	capped := p.plan.Concurrency > 0
	if capped {
		admitted, running = make(semaphore, min(2*p.plan.Concurrency, p.MaxConnections)), make(semaphore, p.plan.Concurrency)
	}

	var requests sync.WaitGroup
	defer requests.Wait()
	// capHeld is when the cap last let this loop go on. Requests that fell due
	// before then were waiting for the cap too.
	var capHeld time.Time
	schedule := newSchedule(p.plan, p.stage.Index)
	for {
		due := p.begins.Add(schedule.next())
		j, ok := p.claim(due)
		if !ok {
			return
		}
		var blocked time.Duration
		if ok = sleepUntil(ctx, due.Add(-p.lead)); ok {
			blocked, ok = admitted.acquire(waiting)
		}
		if !ok || p.closed(time.Now()) {
			p.Budget.refund(j.asked)
			p.giveUp(j, schedule)
			return
		}
		if blocked > 0 && capped {
			capHeld = time.Now()
		}
		a := &arrival{due: due, capped: max(0, capHeld.Sub(due))}
		requests.Go(func() {
			defer admitted.release()
			gate := func() bool { return a.await(ctx, waiting, running) }
			if !p.send(ctx, j, gate, a.annotate) {
				p.giveUp(j, nil)
			}
			if a.holdsSlot {
				running.release()
			}
		})
	}
}

// giveUp counts a job as unsent, with what rest still holds for the window. Only
// the window's end makes it so: after an interrupt, nothing was due.
func (p *pass) giveUp(j job, rest *schedule) {
	if !p.closed(time.Now()) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !j.warmup {
		p.unsent++
	}
	for rest != nil && (p.plan.Requests == 0 || p.claimed < p.plan.Requests) {
		due := p.begins.Add(rest.next())
		if p.closed(due) {
			return
		}
		if !due.Before(p.opens) {
			p.claimed++
			p.unsent++
		}
	}
}

// An arrival follows one scheduled request to its start, to say why it waited.
type arrival struct {
	due       time.Time
	ready     time.Time // built and connected
	capped    time.Duration
	holdsSlot bool
}

func (a *arrival) await(ctx, waiting context.Context, running semaphore) bool {
	a.ready = time.Now()
	if !sleepUntil(ctx, a.due) {
		return false
	}
	var blocked time.Duration
	blocked, a.holdsSlot = running.acquire(waiting)
	a.capped += blocked
	return a.holdsSlot
}

func (a *arrival) annotate(result *client.Result) {
	total := max(0, meter.ToMicros(result.Started.Sub(a.due)))
	wait := meter.Wait{Cap: min(total, meter.ToMicros(a.capped))}

	connecting := meter.ToMicros(result.Reconnecting)
	// The opening that a resent request records is already part of Reconnecting.
	if opening := result.Record.Connect; opening != nil && !result.Record.Resent {
		connecting += min(max(0, meter.ToMicros(a.ready.Sub(a.due))), *opening)
	}
	wait.Connect = min(total-wait.Cap, connecting)
	wait.Late = total - wait.Cap - wait.Connect
	result.Record.Wait = &wait
}

// A semaphore serves its waiters in order.
type semaphore chan struct{}

// acquire takes a free place even if ctx has ended, and says how long it had to wait.
func (s semaphore) acquire(ctx context.Context) (blocked time.Duration, ok bool) {
	select {
	case s <- struct{}{}:
		return 0, true
	default:
	}
	began := time.Now()
	select {
	case s <- struct{}{}:
		return time.Since(began), true
	case <-ctx.Done():
		return time.Since(began), false
	}
}

func (s semaphore) release() { <-s }
