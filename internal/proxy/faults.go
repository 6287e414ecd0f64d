package proxy

import (
	"log/slog"
	"sync"
	"time"
)

// A fault is a way in which metering fell short. Its text is a metric's label.
type fault string

const (
	faultRequestSize  fault = "request_too_large"
	faultRequest      fault = "request_unreadable"
	faultResponseSize fault = "response_too_large"
	faultResponse     fault = "response_unreadable"
	faultNoTokenizer  fault = "no_tokenizer"
	faultSlowCount    fault = "count_too_slow"
	faultUsage        fault = "usage_mismatch"
	faultPanic        fault = "internal_error"
	// The upstream's own failure is in the request's outcome, and so is only logged.
	troubleUpstream fault = "upstream_unreachable"
)

// FaultKinds lists the kinds that a Sink may be given.
func FaultKinds() []string {
	var kinds []string
	for _, kind := range []fault{faultRequestSize, faultRequest, faultResponseSize, faultResponse, faultNoTokenizer, faultSlowCount, faultUsage, faultPanic} {
		kinds = append(kinds, string(kind))
	}
	return kinds
}

// faults counts every fault, and logs each kind at a rate that no caller can raise.
type faults struct {
	sink Sink
	log  *slog.Logger

	mu     sync.Mutex
	logged map[fault]time.Time
	since  map[fault]int
}

func newFaults(sink Sink, log *slog.Logger) *faults {
	return &faults{sink: sink, log: log, logged: map[fault]time.Time{}, since: map[fault]int{}}
}

func (f *faults) note(kind fault, detail string) {
	f.sink.Fault(string(kind))
	f.warn("a request was not fully metered", kind, detail)
}

func (f *faults) warn(message string, kind fault, detail string) {
	const quietTime = 10 * time.Second
	f.mu.Lock()
	f.since[kind]++
	times, due := f.since[kind], time.Since(f.logged[kind]) >= quietTime
	if due {
		f.logged[kind], f.since[kind] = time.Now(), 0
	}
	f.mu.Unlock()
	if due {
		f.log.Warn(message, "kind", kind, "detail", detail, "times", times)
	}
}
