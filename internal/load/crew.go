package load

import (
	"context"
	"time"

	"tokenmeter/internal/meter"
)

// A Crew sends load. A Generator does so from this process, and a fleet from several machines.
type Crew interface {
	// Ready builds the prompts and opens the connections that a pass starts with. The pass
	// can begin no sooner than lead after it is sent.
	Ready(ctx context.Context, order Order) (pass Pass, lead time.Duration)
}

// An Order asks for a stage's warm-up requests, or for the stage itself.
type Order struct {
	Plan     Plan
	Stage    meter.Stage
	Measured bool
	// Skipped counts the conversations of earlier stages.
	Skipped int
}

// A Pass is an Order that is ready. Halt and Status may be called while Send runs.
type Pass interface {
	// Send returns when every request has ended and been handed to record, which may be
	// called concurrently. Ending ctx interrupts it.
	Send(ctx context.Context, begins time.Time, record func(*meter.Record)) Report
	// Halt starts no more requests, and cuts off those in flight, unless they have only used up the budget.
	Halt(meter.Reason)
	Status() Status
}

// A Status counts the requests of a pass under way.
type Status struct {
	Sent, InFlight int
	// Held are successes that are still being counted, and so have no record yet.
	Held int
}

// A Report is how a pass ended.
type Report struct {
	meter.Ending
	LastError string
	// Conversations is how many were begun, the warm-up aside.
	Conversations int
}
