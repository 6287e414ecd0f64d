package telemetry

import (
	"context"

	"tokenmeter/internal/meter"
)

// invalidEntry is the kind of fault for an entry with an outcome or a count that cannot be.
const invalidEntry = "invalid_entry"

// Record counts a request. Call it as the request ends: an entry holds no end-to-end time
// unless it succeeded, so the duration of any other is the time since it arrived.
func (m *Metrics) Record(e *meter.Entry, provider, model string) {
	ctx := context.Background()
	if e.Unmetered {
		m.unmetered.Add(ctx, 1)
		return
	}
	s := m.series.get(seriesKey{operation(e.Protocol), provider, model})
	outcome, valid := s.requests[e.Outcome]
	if !valid {
		m.Fault(invalidEntry)
		return
	}
	m.requests.Add(ctx, 1, outcome.add...)
	if e.SlowCaller {
		m.slowCallers.Add(ctx, 1, s.slowCallers.add...)
	}
	m.recordCount(ctx, s, input, e.Input)
	m.recordCount(ctx, s, cached, e.Cached)
	m.recordCount(ctx, s, cacheWrite, e.CacheWrite)
	m.recordCount(ctx, s, cacheWriteHour, e.CacheWriteHour)
	m.recordCount(ctx, s, output, e.Output)
	m.recordCount(ctx, s, reasoning, e.Reasoning)
	m.recordTimes(ctx, s, e)
}

// Fault counts a metering fault. Kinds should be few and short.
func (m *Metrics) Fault(kind string) {
	m.faults.Add(context.Background(), 1, m.kinds.get(kind).add...)
}

func (m *Metrics) recordCount(ctx context.Context, s *series, t tokenType, count meter.Count) {
	if !count.Known() {
		return
	}
	key := countKey{t, count.Source}
	tokens, valid := s.tokens[key]
	// A counter that fell would read as a restart, and so as a burst of tokens.
	if !valid || count.N < 0 {
		m.Fault(invalidEntry)
		return
	}
	m.tokens.Add(ctx, int64(count.N), tokens.add...)
	if t.whole() {
		m.usage.Record(ctx, int64(count.N), s.usage[key].record...)
	}
}

func (m *Metrics) recordTimes(ctx context.Context, s *series, e *meter.Entry) {
	if ttft, known := seconds(e, meter.TTFT); known && !e.Outcome.Failed() {
		m.ttft.Record(ctx, ttft, s.ttft.record...)
	}
	if e.SlowCaller {
		return
	}
	if e.Outcome != meter.OK {
		if !e.Time.IsZero() {
			m.duration.Record(ctx, e.Ended.Sub(e.Time).Seconds(), s.duration[e.Outcome].record...)
		}
		return
	}
	if e2e, known := seconds(e, meter.E2E); known {
		m.duration.Record(ctx, e2e, s.duration[meter.OK].record...)
	}
	// TPOT is only as exact as the count that it was divided by.
	from, counted := s.tpot[e.Output.Source]
	if tpot, known := seconds(e, meter.TPOT); known && counted {
		m.tpot.Record(ctx, tpot, from.record...)
	}
}

func seconds(e *meter.Entry, key meter.Key) (float64, bool) {
	milliseconds, known := e.Times[key]
	return milliseconds / 1e3, known
}
