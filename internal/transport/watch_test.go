package transport

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A heldPulse wakes its waiter late, once, by the time in hold.
type heldPulse struct {
	ctx  context.Context
	hold atomic.Int64
}

func (p *heldPulse) wait(until time.Time) bool {
	time.Sleep(time.Until(until))
	time.Sleep(time.Duration(p.hold.Swap(0)))
	return p.ctx.Err() == nil
}

func (*heldPulse) slack() time.Duration { return 0 }

func TestWatchFollowsALateBeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		beats := &heldPulse{ctx: ctx}
		w := startWatch(ctx, cancel, beats)
		defer w.Stop()
		start := time.Now()
		expect := func(when string, at, want time.Duration) {
			time.Sleep(time.Until(start.Add(at)))
			if got := w.behind(time.Now()); got != want {
				t.Errorf("%s: %s behind, want %s", when, got, want)
			}
		}
		expect("on time", 4*ms+ms/2, 0)
		beats.hold.Store(int64(30 * ms)) // the beat due at 5 ms comes at 35 ms
		expect("while the beat is held", 25*ms+ms/2, 20*ms+ms/2)
		expect("just after it", 35*ms+ms/2, 30*ms)
		expect("caught up", 36*ms+ms/2, 0)
		if stall := w.TakeStall(); stall != 0 {
			t.Errorf("a stall of %s, though timers ran", stall)
		}
	})
}

func TestTakeStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// With no goroutine to note life, every sleep is a stall.
		w := &Watch{lastSeen: time.Now()}
		for _, gap := range []time.Duration{50 * ms, 510 * ms, 10 * ms} {
			time.Sleep(gap)
			w.noteAlive()
		}
		for _, want := range []time.Duration{500 * ms, 0} {
			if got := w.TakeStall(); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
		time.Sleep(210 * ms)
		if got := w.TakeStall(); got != 200*ms {
			t.Errorf("a stall that has only just ended: got %s, want 200ms", got)
		}
	})
}

func TestNilWatchSeesNoLateness(t *testing.T) {
	var w *Watch
	if behind, stall := w.behind(time.Now()), w.TakeStall(); behind != 0 || stall != 0 {
		t.Errorf("%s behind, stalled %s", behind, stall)
	}
}

func TestPulseNeverWakesEarly(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	beats := newPulse(ctx)
	for _, wait := range []time.Duration{-ms, 0, 3 * ms} {
		if due := time.Now().Add(wait); !beats.wait(due) || time.Now().Before(due) {
			t.Errorf("a wait of %s ended early", wait)
		}
	}
	cancel()
	if beats.wait(time.Now()) {
		t.Error("the pulse outlived its context")
	}
}
