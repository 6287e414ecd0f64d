package load

import (
	"context"
	"time"
)

// sleepUntil reports false if ctx ended first.
func sleepUntil(ctx context.Context, t time.Time) bool {
	if wait := time.Until(t); wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// until returns a context that ends with either of two.
func until(ctx, other context.Context) (context.Context, func()) {
	both, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return both, func() {
		stop()
		cancel()
	}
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
