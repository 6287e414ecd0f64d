package transport

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	beatPeriod  = time.Millisecond
	stallPeriod = 10 * time.Millisecond
)

// A Watch measures this process's own lateness, which no stamp can show: a
// stalled reader finds fresh stamps on old bytes.
//
// It keeps two measures. A beat that arrives the way socket data does tells how
// far behind the readers are. A plain timer, which the scheduler serves first,
// tells when nothing ran at all.
//
// A nil Watch sees no lateness.
type Watch struct {
	origin time.Time
	stop   func()

	// In nanoseconds: when the next beat is due, from origin; how late the last was.
	nextBeat, lastLate atomic.Int64

	mu       sync.Mutex
	lastSeen time.Time
	longest  time.Duration
}

// A pulse wakes its one waiter at a given time.
type pulse interface {
	// wait returns false once the pulse's context has ended.
	wait(until time.Time) bool
	// slack is the lateness that is the pulse's own.
	slack() time.Duration
}

// StartWatch starts a Watch. The caller must Stop it.
func StartWatch() *Watch {
	ctx, cancel := context.WithCancel(context.Background())
	return startWatch(ctx, cancel, newPulse(ctx))
}

func startWatch(ctx context.Context, cancel func(), beats pulse) *Watch {
	w := &Watch{origin: time.Now(), lastSeen: time.Now()}
	release := holdStampsOn()
	var running sync.WaitGroup
	running.Go(func() { w.followBeats(beats) })
	running.Go(func() {
		for (timerPulse{ctx}).wait(time.Now().Add(stallPeriod)) {
			w.noteAlive()
		}
	})
	w.stop = func() {
		cancel()
		running.Wait()
		release()
	}
	return w
}

// Stop ends the Watch.
func (w *Watch) Stop() { w.stop() }

func (w *Watch) followBeats(beats pulse) {
	for {
		due := time.Now().Add(beatPeriod)
		expected := due.Add(beats.slack())
		w.nextBeat.Store(int64(expected.Sub(w.origin)))
		if !beats.wait(due) {
			return
		}
		w.lastLate.Store(int64(max(0, time.Since(expected))))
	}
}

// behind estimates how long data that is read now has waited. After a hold-up the
// beat may be served before the sockets or after them, so both beats count.
func (w *Watch) behind(now time.Time) time.Duration {
	if w == nil {
		return 0
	}
	overdue := now.Sub(w.origin) - time.Duration(w.nextBeat.Load())
	return max(0, overdue) + time.Duration(w.lastLate.Load())
}

func (w *Watch) noteAlive() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	// The monotonic clock stops while a machine sleeps; the wall clock does not.
	gap := max(now.Sub(w.lastSeen), now.Round(0).Sub(w.lastSeen))
	w.lastSeen, w.longest = now, max(w.longest, gap-stallPeriod)
}

// TakeStall returns the longest stall since it was last called.
func (w *Watch) TakeStall() time.Duration {
	if w == nil {
		return 0
	}
	w.noteAlive()
	w.mu.Lock()
	defer w.mu.Unlock()
	longest := w.longest
	w.longest = 0
	return longest
}

// A timerPulse is the portable pulse.
type timerPulse struct {
	ctx context.Context
}

func (p timerPulse) wait(until time.Time) bool {
	time.Sleep(time.Until(until))
	return p.ctx.Err() == nil
}

// The runtime's timers are only as fine as its poller's milliseconds.
func (timerPulse) slack() time.Duration { return time.Millisecond }
