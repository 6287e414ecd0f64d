package fleet

import (
	"context"
	"errors"
	"math"
	"time"
)

// A reading is of a worker's two clocks. Only the steady one, which counts from the session's
// start, places records; the wall clock is read in order to report its offset.
type reading struct {
	Steady time.Duration
	Wall   int64 // Unix nanoseconds
}

// A fix ties a worker's clocks to ours.
type fix struct {
	// zero is when, on our clock, its steady clock read zero. That is right to within doubt,
	// whichever way the delay lay.
	zero        time.Time
	uncertainty time.Duration
	// wallOffset is how far its wall clock is ahead.
	wallOffset time.Duration
}

// theirs returns what the worker's steady clock reads at t.
func (f fix) theirs(t time.Time) time.Duration { return t.Sub(f.zero) }

// uncertainUntil bounds the error of f up to a later fix, by when the clocks may have drifted.
func (f fix) uncertainUntil(later fix) time.Duration {
	return max(f.uncertainty, later.zero.Sub(f.zero).Abs()+later.uncertainty)
}

// takeFix believes the quickest of a few exchanges, as NTP does.
func (l *link) takeFix(ctx context.Context) (fix, error) {
	const exchanges = 5
	best := fix{uncertainty: math.MaxInt64}
	for range exchanges {
		asked := time.Now()
		answer, err := l.ask(ctx, &command{Ping: true})
		if err != nil {
			return best, err
		}
		if answer.Clock == nil {
			return best, l.drop(errOutOfTurn)
		}
		if half := time.Since(asked) / 2; half < best.uncertainty {
			read := asked.Add(half)
			best = fix{read.Add(-answer.Clock.Steady), half, time.Unix(0, answer.Clock.Wall).Sub(read)}
		}
	}
	return best, nil
}

var errOutOfTurn = errors.New("it answered out of turn")
