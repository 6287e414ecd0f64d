package load

import "time"

const (
	failuresToGiveUp = 20
	// A server that has worked gets this long to come back.
	outageToGiveUp = 5 * time.Second
)

// A breaker notices a server that fails every request. Failures come back sooner
// than answers, so even a long streak of them proves nothing until the requests
// that were running beside it have failed too.
type breaker struct {
	started, ended int // requests, numbered as they start
	everWorked     bool

	streak      int
	streakBegan time.Time
	banned      bool
	// The requests numbered below elders started before the streak became long
	// enough. It is zero until then.
	elders, eldersLeft int
}

// start returns a new request's number.
func (b *breaker) start() int {
	b.started++
	return b.started - 1
}

func (b *breaker) inFlight() int { return b.started - b.ended }

// giveUpSoon spares the wait for a server to come back, for failures that are our own.
func (b *breaker) giveUpSoon() { b.everWorked = false }

// end reports whether it is time to give up. An outage counts from the end of a ban that it opens with.
func (b *breaker) end(number int, failed bool, now time.Time, ban time.Duration) bool {
	b.ended++
	if !failed {
		b.streak, b.elders, b.everWorked = 0, 0, true
		return false
	}
	if b.streak++; b.streak == 1 {
		b.streakBegan, b.banned = now.Add(ban), ban > 0
	}
	switch {
	case number < b.elders:
		b.eldersLeft--
	case b.elders == 0 && b.streak >= failuresToGiveUp && (!b.everWorked && !b.banned || now.Sub(b.streakBegan) >= outageToGiveUp):
		b.elders, b.eldersLeft = b.started, b.inFlight()
	}
	return b.elders > 0 && b.eldersLeft == 0
}
