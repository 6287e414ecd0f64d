package compat

import (
	"cmp"
	"slices"

	"tokenmeter/internal/meter"
)

// A level is the load at one moment. Each request prefills and decodes at an even pace.
type level struct {
	requests, prefilling, decoding float64
	prefillRate, decodeRate        float64 // in tokens a second
	tokens                         float64
}

// A step is a request entering a phase, or with a sign of -1, leaving it.
type step struct {
	at     meter.Micros
	sign   float64
	change *level
}

func (l *level) take(s step) {
	l.requests += s.sign * s.change.requests
	l.prefilling += s.sign * s.change.prefilling
	l.decoding += s.sign * s.change.decoding
	l.tokens += s.sign * s.change.tokens
	// Rounding must not leave a trickle behind once a phase is empty.
	l.prefillRate = min(l.prefilling, 1) * (l.prefillRate + s.sign*s.change.prefillRate)
	l.decodeRate = min(l.decoding, 1) * (l.decodeRate + s.sign*s.change.decodeRate)
}

// steps also reports whether every success had its phases told apart, and its tokens counted.
func (r *Run) steps() (steps []step, phased bool) {
	add := func(from, to meter.Micros, change level) {
		if from < to {
			steps = append(steps, step{from, 1, &change}, step{to, -1, &change})
		}
	}
	phased = true
	for q := range r.successes() {
		if q.firstOutput == nil || !q.input.Known() || !q.output.Known() {
			phased = false
			add(q.start, q.start+q.latency, level{requests: 1})
			continue
		}
		first, decodeRate := q.start+*q.firstOutput, perSecond(laterTokens(q), decodeTime(q))
		add(q.start, first, level{requests: 1, prefilling: 1, prefillRate: *orZero(prefillSpeed(q)), tokens: float64(q.input.N)})
		add(first, q.start+q.latency, level{requests: 1, decoding: 1, decodeRate: *orZero(decodeRate), tokens: float64(q.input.N + q.output.N)})
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	return steps, phased
}

// A curve is a metric that is weighted by time.
type curve struct {
	key, unit string
	of        func(level) float64
	while     func(level) float64 // if set, only the time in which this is above zero counts
}

func aiperfCurves() []curve {
	requests := func(l level) float64 { return l.requests }
	prefilling := func(l level) float64 { return l.prefilling }
	decoding := func(l level) float64 { return l.decoding }
	prefill := func(l level) float64 { return l.prefillRate }
	decode := func(l level) float64 { return l.decodeRate }
	total := func(l level) float64 { return l.prefillRate + l.decodeRate }
	prefillEach := func(l level) float64 { return l.prefillRate / max(l.prefilling, 1) }
	decodeEach := func(l level) float64 { return l.decodeRate / max(l.decoding, 1) }
	return []curve{
		{"effective_concurrency", "requests", requests, nil},
		{"effective_prefill_concurrency", "requests", prefilling, nil},
		{"effective_decode_concurrency", "requests", decoding, nil},
		{"effective_prefill_throughput", "tokens/sec", prefill, nil},
		{"effective_decode_throughput", "tokens/sec", decode, nil},
		{"effective_total_throughput", "tokens/sec", total, nil},
		{"effective_prefill_throughput_per_user", "tokens/sec/user", prefillEach, nil},
		{"effective_decode_throughput_per_user", "tokens/sec/user", decodeEach, nil},
		{"active_prefill_throughput", "tokens/sec", prefill, prefilling},
		{"active_decode_throughput", "tokens/sec", decode, decoding},
		{"active_total_throughput", "tokens/sec", total, requests},
		{"active_prefill_throughput_per_user", "tokens/sec/user", prefillEach, prefilling},
		{"active_decode_throughput_per_user", "tokens/sec/user", decodeEach, decoding},
		{"tokens_in_flight", "tokens", func(l level) float64 { return l.tokens }, nil},
	}
}

func (b *blocks) curves(r *Run) {
	steps, phased := r.steps()
	if len(steps) == 0 {
		return
	}
	steps = append(steps, step{at: r.last, change: &level{}})
	curves := aiperfCurves()
	if !phased {
		curves = curves[:1] // only the number of requests is known
	}
	for _, c := range curves {
		if s := c.times(r.first, steps).spread(); s != nil {
			b.set(c.key, newBlock(c.unit, s, func(p float64) float64 { return s.reaching(p / 100 * s.count) }, 50, 90, 95, 99))
		}
	}
}

// times returns how long the curve had each value.
func (c curve) times(since meter.Micros, steps []step) weights {
	var now level
	times := weights{}
	for _, s := range steps {
		if s.at > since && (c.while == nil || c.while(now) > 0) {
			times[c.of(now)] += float64(s.at - since)
		}
		now.take(s)
		since = s.at
	}
	return times
}
