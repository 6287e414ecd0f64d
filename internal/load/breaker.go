package load

import "time"

const (
	failuresToGiveUp = 20
	// A server that has worked gets this long to come back.
	outageToGiveUp = 5 * time.Second
)

// A breaker notices a server that fails every request. Failures come back sooner
// than answers, so a streak of them proves nothing while a request from before
// the streak is still running.
type breaker struct {
	started, ended int // requests, numbered as they start
	everWorked     bool

	streak      int
	streakBegan time.Time
	elders      int // the requests numbered below this started before the streak
	eldersLeft  int
}

// start returns a new request's number.
func (b *breaker) start() int {
	b.started++
	return b.started - 1
}

func (b *breaker) inFlight() int { return b.started - b.ended }

// end reports whether it is time to give up.
func (b *breaker) end(number int, failed bool, now time.Time) bool {
	b.ended++
	switch {
	case !failed:
		b.streak, b.everWorked = 0, true
		return false
	case b.streak == 0:
		b.streakBegan, b.elders, b.eldersLeft = now, b.started, b.inFlight()
	case number < b.elders:
		b.eldersLeft--
	}
	b.streak++
	return b.streak >= failuresToGiveUp && b.eldersLeft == 0 && (!b.everWorked || now.Sub(b.streakBegan) >= outageToGiveUp)
}
