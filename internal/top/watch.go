package top

import (
	"context"
	"iter"
	"sync"
	"time"

	"tokenmeter/internal/enginemetrics"
)

const (
	// longestStagger keeps a long interval from leaving targets unread at the start.
	longestStagger = time.Second
	// mostPhases has many targets share their turns, since waking the process costs much of a scrape.
	mostPhases = 10
	// grace is how long a scrape may take before its target is shown as late.
	grace = 1500 * time.Millisecond
)

// A Scraper is a server whose metrics can be read, as a scrape.Target is.
type Scraper interface {
	URL() string
	// Page is the same for two targets whose last scrapes read the same page.
	Page() string
	Scrape(context.Context) enginemetrics.Scrape
}

// Watch scrapes every target at each interval until ctx ends. Each has a goroutine of its
// own, so that a slow one delays no other, and their turns are spread over the interval.
func (b *Board) Watch(ctx context.Context) {
	b.eachTarget(func(t *tracker) {
		due := time.Now().Add(b.phase(t.target))
		for sleepUntil(ctx, due) {
			s, more := b.scrape(ctx, t)
			if !more {
				return
			}
			// A page that came just before the next turn skips it, as so short a span gives a wild rate.
			rest := max(s.Rest, t.Interval/2, time.Since(s.At))
			due = b.nextTurn(due, s.At.Add(rest))
		}
	})
}

// Rounds yields the rows once an interval, while the Board is watched and until ctx ends. It
// starts when every prompt target has had the two scrapes that a rate needs.
func (b *Board) Rounds(ctx context.Context) iter.Seq[[]*Row] {
	return func(yield func([]*Row) bool) {
		interval := b.options.Interval
		// It falls between the last target's turn and the first's next, so that each round is whole.
		last := b.phase(len(b.targets) - 1)
		due := time.Now().Add(interval + last + min((interval-last)/2, grace))
		for sleepUntil(ctx, due) && yield(b.Rows()) {
			due = b.nextTurn(due, time.Now())
		}
	}
}

func (b *Board) phase(target int) time.Duration {
	phases := min(len(b.targets), mostPhases)
	return min(b.options.Interval, longestStagger) * time.Duration(target*phases/len(b.targets)) / time.Duration(phases)
}

// nextTurn skips the turns before a given time, and so keeps the phase.
func (b *Board) nextTurn(last, earliest time.Time) time.Time {
	interval := b.options.Interval
	return last.Add(max(earliest.Sub(last)+interval-1, interval).Truncate(interval))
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
func (b *Board) scrape(ctx context.Context, t *tracker) (s enginemetrics.Scrape, more bool) {
	target := b.targets[t.target]
	s = target.Scrape(ctx)
	if ctx.Err() != nil {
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
