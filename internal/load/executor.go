package load

import (
	"context"
	"time"

	"tokenmeter/internal/meter"
)

// An Executor sends load. A Generator does so from this process, and a fleet from several machines.
type Executor interface {
	// Ready builds the prompts and opens the connections that a pass starts with. The pass
	// needs lead to begin, and as much notice of any change to its window.
	Ready(ctx context.Context, order Order) (pass Pass, lead time.Duration)
}

// An Order asks for a stage's warm-up requests, or for the stage itself.
type Order struct {
	Plan     Plan
	Stage    meter.Stage
	Measured bool
	// Skipped counts the conversations of earlier stages.
	Skipped int
	// Gap is the time between the events of an answer on the idle server, if it streams.
	Gap time.Duration
}

// never is later than any run ends.
const never = 100 * 365 * 24 * time.Hour

// A Window is when a pass measures, counted from its beginning. Either time may be never, for now.
type Window struct {
	Opens, Closes time.Duration
	// Holds keeps the load up after it closes, until the pass is halted.
	Holds bool
}

// A Pass is an Order that is ready. Its other methods may be called while Send runs.
type Pass interface {
	// Send returns when every request has ended and been handed to record, which may be
	// called concurrently. Ending ctx interrupts it.
	Send(ctx context.Context, begins time.Time, record func(*meter.Record)) Report
	// Steer moves the window. If its opening moves, what was measured before was warm-up.
	Steer(Window)
	// Halt starts no more requests, and cuts off those in flight, unless they have only used up the budget.
	Halt(meter.Reason)
	Status() Status
}

// A Status is a reading of a pass under way. Its times count from the pass's beginning.
type Status struct {
	At             time.Duration
	Sent, InFlight int
	// Counting are successes that are still being counted, and so have no record yet.
	Counting int
	// Waiting are the requests in flight that have had no output, and Behind the arrivals that a cap holds back.
	Waiting, Behind int

	// Active conversations are under way, thinking or not. Lived is their time so far, with that of the Finished.
	Active, Finished int
	Lived            time.Duration
	// Work counts output events, and the tokens of answers that came whole. Refused are the requests that met a rate limit.
	Work    int64
	Refused int

	// Pending are the requests, due before the window closed, that have not ended. PendingWork grows while any makes progress.
	Pending     int
	PendingWork int64

	// Joined is when the load became full, and Released when it ran out. They are nil until then.
	Joined, Released *time.Duration
}

// Merge returns the status of a pass that several shards send.
func Merge(shards []Status) Status {
	total := Status{At: never, Joined: new(time.Duration)}
	for _, s := range shards {
		total.At = min(total.At, s.At)
		total.Sent, total.InFlight, total.Counting = total.Sent+s.Sent, total.InFlight+s.InFlight, total.Counting+s.Counting
		total.Waiting, total.Behind = total.Waiting+s.Waiting, total.Behind+s.Behind
		total.Active, total.Finished, total.Lived = total.Active+s.Active, total.Finished+s.Finished, total.Lived+s.Lived
		total.Work, total.Refused = total.Work+s.Work, total.Refused+s.Refused
		total.Pending, total.PendingWork = total.Pending+s.Pending, total.PendingWork+s.PendingWork
		if s.Joined == nil || total.Joined != nil && *s.Joined > *total.Joined {
			total.Joined = s.Joined
		}
		if s.Released != nil && (total.Released == nil || *s.Released < *total.Released) {
			total.Released = s.Released
		}
	}
	return total
}

// A Report is how a pass ended.
type Report struct {
	meter.Ending
	LastError string
	// Conversations is how many were begun, the warm-up aside.
	Conversations int
}
