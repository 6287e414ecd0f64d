package client

import (
	"time"

	"tokenmeter/internal/transport"
)

const (
	// Bytes that follow each other this closely were sent together.
	together = 250 * time.Microsecond
	// A step of speculative decoding seldom gives more events than this, and a first step never.
	stepEvents = 8
)

// lumps tells a relay that gathers a stream in a buffer from an engine that sends each step's
// tokens together. A buffer is sent when it is full, so its lumps are of one size from the first
// on, hold many events, and may end in the middle of one.
type lumps struct {
	// The lump under way.
	last               time.Time
	bytes, eventsSoFar int
	torn, late         bool

	// Those before it that had output.
	count, tornCount, fewestEvents int
	smallest, largest              int // bytes
}

// add takes in bytes that are about to be decoded, after so many output events.
func (l *lumps) add(arrival transport.Arrival, bytes, eventsSoFar int) {
	if arrival.At.Sub(l.last) > together {
		l.close(eventsSoFar - l.eventsSoFar)
		l.bytes, l.eventsSoFar, l.late = 0, eventsSoFar, false
	}
	l.last, l.bytes = arrival.At, l.bytes+bytes
	l.late = l.late || arrival.Uncertainty >= lateRead
}

func (l *lumps) close(events int) {
	if events == 0 {
		return
	}
	if l.torn && events > 1 {
		l.tornCount++
	}
	if l.late {
		events = 1 // a late read gathers events too, though it tears none
	}
	if l.count++; l.count == 1 {
		l.smallest, l.fewestEvents = l.bytes, events
	}
	l.smallest, l.largest, l.fewestEvents = min(l.smallest, l.bytes), max(l.largest, l.bytes), min(l.fewestEvents, events)
}

// gathered reports whether the lumps are a relay's. The last is left out, since it is what was left.
func (l *lumps) gathered() bool {
	const fewestAlike = 2
	alike := l.count >= fewestAlike && l.fewestEvents > stepEvents && 2*l.largest < 3*l.smallest
	return alike || 2*l.tornCount > l.count
}
