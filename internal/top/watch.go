package top

import (
	"context"
	"sync"
	"time"

	"tokenmeter/internal/vitals"
)

const (
	// longestStagger keeps a long interval from leaving targets unread at the start.
	longestStagger = time.Second
	// grace is how long a scrape may take before its target is shown as late.
	grace = 1500 * time.Millisecond
)

// A Target is a server whose metrics can be read, as a scrape.Target is.
type Target interface {
	URL() string
	// Page is the same for two targets whose last scrapes read the same page.
	Page() string
	Scrape(context.Context) vitals.Scrape
}

// Watch scrapes every target at each interval until ctx ends. Each has a goroutine and a
// phase of its own, so that a slow one delays no other and the work is spread out.
func (b *Board) Watch(ctx context.Context) {
	interval := b.options.Interval
	b.eachTarget(func(t *tracker) {
		due := time.Now().Add(min(interval, longestStagger) * time.Duration(t.target) / time.Duration(len(b.targets)))
		for sleepUntil(ctx, due) {
			s, more := b.scrape(ctx, t)
			if !more {
				return
			}
			// Turns that were missed are skipped, which keeps the phase. A scrape that ended
			// just before its next turn skips that too, since so short a span gives a wild rate.
			earliest := time.Now()
			if rested := s.At.Add(max(s.Rest, interval/2)); rested.After(earliest) {
				earliest = rested
			}
			due = due.Add(max(earliest.Sub(due)+interval-1, interval).Truncate(interval))
		}
	})
}

// Once scrapes every target twice, an interval apart, unless ctx ends first.
func (b *Board) Once(ctx context.Context) {
	b.eachTarget(func(t *tracker) {
		first, more := b.scrape(ctx, t)
		if more && sleepUntil(ctx, first.At.Add(max(b.options.Interval, first.Rest))) {
			b.scrape(ctx, t)
		}
	})
}

func (b *Board) eachTarget(follow func(*tracker)) {
	var running sync.WaitGroup
	for i := range b.targets {
		running.Go(func() { follow(&tracker{Options: b.options, target: i}) })
	}
	running.Wait()
}

// scrape reads a target and posts its rows. It reports whether to read it again.
func (b *Board) scrape(ctx context.Context, t *tracker) (s vitals.Scrape, more bool) {
	target := b.targets[t.target]
	if s = target.Scrape(ctx); ctx.Err() != nil {
		return s, false // the failure is ours, not the server's
	}
	return s, !b.post(t.target, entry{target.Page(), t.add(s)})
}

func sleepUntil(ctx context.Context, due time.Time) (slept bool) {
	select {
	case <-time.After(time.Until(due)):
		return true
	case <-ctx.Done():
		return false
	}
}
