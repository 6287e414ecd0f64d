// Package load decides when requests are sent: at a fixed concurrency (a closed
// loop) or on a schedule (an open loop).
package load

import (
	"time"

	"tokenmeter/internal/workload"
)

// A Plan is the load of one stage, as plain data.
//
// A stage runs its warm-up requests, its ramp and its warm-up time, in that
// order, and then opens the window. The window ends with Requests or Duration,
// whichever comes first.
type Plan struct {
	// Concurrency is the number of streams or, with a Rate, their cap. Zero is no cap.
	Concurrency int     `json:"concurrency,omitzero"`
	Rate        float64 `json:"rate,omitzero"`
	Arrival     Arrival `json:"arrival,omitzero"`
	Burstiness  float64 `json:"burstiness,omitzero"` // the shape of gamma arrivals

	Requests       int           `json:"requests,omitzero"`
	Duration       time.Duration `json:"duration_ns,omitzero"`
	WarmupRequests int           `json:"warmup_requests,omitzero"`
	Ramp           time.Duration `json:"ramp_ns,omitzero"`
	Warmup         time.Duration `json:"warmup_ns,omitzero"`
	// Grace is how long requests may go on after Duration.
	Grace time.Duration `json:"grace_ns"`

	// Patience, if set, is how long a probe runs before it may be stopped as hopeless.
	Patience time.Duration `json:"patience_ns,omitzero"`

	MaxTotalTokens int           `json:"max_total_tokens,omitzero"`
	Workload       workload.Spec `json:"workload"`
}

// Replays reports whether requests are due on a trace's clock.
func (p Plan) Replays() bool { return p.Arrival == Trace }

// WithDefaults fills in a cheap run for whatever the plan leaves open.
func (p Plan) WithDefaults() Plan {
	const requests, requestsPerStream, duration = 20, 4, time.Minute
	if p.Rate == 0 {
		p.Concurrency, p.Arrival = max(p.Concurrency, 1), ""
	}
	if p.Arrival != Gamma {
		p.Burstiness = 0
	}
	if p.Requests == 0 && p.Duration == 0 {
		p.Requests, p.Duration = max(requests, requestsPerStream*p.Concurrency), duration
	}
	return p
}
