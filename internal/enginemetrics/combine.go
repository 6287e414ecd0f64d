package enginemetrics

import (
	"math"
	"slices"
)

// A combiner works out a page's quantities. It subtracts each series from its own past,
// and only then puts series together.
type combiner struct {
	sample    *Sample // whose Restarted and OddLines it adds to
	digits    int
	lastClock float64
}

func (c *combiner) readAll(subjects []subjectLayout) (readings []Reading) {
	for _, subject := range subjects {
		r := Reading{
			Subject: subject.Subject, Gauges: map[Quantity]float64{}, Increases: map[Quantity]float64{},
			Timings: map[Quantity]Histogram{}, Sources: make(map[Quantity]string, len(subject.feeds)),
		}
		for i := range subject.feeds {
			f := &subject.feeds[i]
			r.Sources[f.quantity] = f.source.text
			switch kind := f.quantity.kind(); {
			case f.hasHole():
				// Part would pass for the whole. A later page will make up for this one.
				for _, s := range f.series {
					s.hold(f.quantity)
				}
			case kind == total:
				c.readTotal(&r, f)
			case kind == timing:
				c.readTiming(&r, f)
			default:
				c.readLevel(&r, f)
			}
		}
		if steps := r.Increases[Steps]; steps >= 1 && r.Increases[SteppedTokens] > 0 && r.Spans[Steps] == r.Spans[SteppedTokens] {
			r.Gauges[StepTokens] = r.Increases[SteppedTokens] / steps
		}
		readings = append(readings, r)
	}
	return readings
}

// hasHole reports whether a series is blank that no other rank can stand in for.
func (f *feed) hasHole() bool {
	switch f.quantity.kind() {
	case timing:
		return slices.ContainsFunc(f.replicas, func(r replica) bool { return !slices.ContainsFunc(r, rank.isWhole) })
	case amount, fraction:
		if slices.ContainsFunc(f.series, (*series).justLost) {
			return true // it may have been the highest of its ranks
		}
	default:
	}
	return slices.ContainsFunc(f.replicas, replica.lacksOperand)
}

func (r replica) lacksOperand() bool {
	for i := range r[0].operands {
		if _, found := r.highest(i, selector{}); !found && slices.ContainsFunc(r, func(k rank) bool { return k.operands[i] != nil }) {
			return true
		}
	}
	return false
}

// isWhole waits for a blank bucket only once, since the mean does not need it.
func (r rank) isWhole() bool {
	return !slices.ContainsFunc(r.operands, func(s *series) bool { return s != nil && s.blank }) &&
		!slices.ContainsFunc(r.buckets, (*series).justLost)
}

// highest returns the greatest value that the replica's ranks give for an operand.
func (r replica) highest(operand int, picked selector) (value float64, found bool) {
	for _, rank := range r {
		if s := rank.operands[operand]; s != nil && !s.blank {
			own, _ := picked.read(s)
			value, found = max(value, own), true
		}
	}
	return value, found
}

func (r replica) level(src source) (level float64, found bool) {
	for i := range src.terms {
		value, ok := r.highest(i, src.operands[i])
		level, found = level+value, found || ok
	}
	if src.divided {
		divisor, _ := r.highest(src.terms, src.operands[src.terms])
		level, found = level/divisor, found && divisor > 0
	}
	return level * src.scale, found
}

func (c *combiner) readLevel(r *Reading, f *feed) {
	var sum, fullest, n float64
	emptiest := math.Inf(1)
	for _, replica := range f.replicas {
		if level, found := replica.level(f.source); found {
			sum, fullest, emptiest, n = sum+level, max(fullest, level), min(emptiest, level), n+1
		}
	}
	switch kind := f.quantity.kind(); {
	case n == 0:
	case sum > largest, kind == fraction && fullest > 1:
		c.sample.OddLines++
	case kind == amount:
		r.Gauges[f.quantity] = sum
		if n > 1 && f.quantity == Running {
			r.Gauges[Replicas], r.Gauges[RunningMost], r.Gauges[RunningFewest] = n, fullest, emptiest
		}
		if n > 1 && f.quantity == Waiting {
			r.Gauges[WaitingMost], r.Gauges[WaitingFewest] = fullest, emptiest
		}
	default:
		r.Gauges[f.quantity] = sum / n
		if f.quantity == KVCacheUsage {
			r.Gauges[KVCacheFullest] = fullest
		}
	}
}

// counter returns an operand's value and baseline, by the ranks that were seen last. One
// that has been away would count again what the others have reported.
func (r replica) counter(q Quantity, operand int) (value float64, base baseline, found bool) {
	for _, rank := range r {
		s := rank.operands[operand]
		if s == nil || s.blank {
			continue
		}
		switch own := s.baseline(q); {
		case !found, own.compare(base) > 0:
			value, base, found = s.value, own, true
		case own.matches(base):
			value, base.value = max(value, s.value), max(base.value, own.value)
		}
	}
	return value, base, found
}

func (c *combiner) readTotal(r *Reading, f *feed) {
	q := f.quantity
	var sum float64
	var latest baseline
	for _, replica := range f.replicas {
		for i := range f.source.terms {
			value, base, found := replica.counter(q, i)
			if !found {
				continue
			}
			// A GPU's counter may be as old as its driver, so a new series of it is no new count.
			if base.origin == unseen || base.origin == implied && q.ofGPU() {
				c.setSpan(r, q, 0)
				return
			}
			if value < base.value {
				c.sample.Restarted, base.value = true, 0
			}
			sum += value - base.value
			if base.compare(latest) > 0 {
				latest = base
			}
			if q == OutputTokens {
				r.Rounding += c.step(value)
			}
		}
	}
	r.Increases[q] = sum * f.source.scale
	if latest.clock != c.lastClock {
		c.setSpan(r, q, c.lastClock-latest.clock+c.sample.Seconds)
	}
}

func (c *combiner) setSpan(r *Reading, q Quantity, seconds float64) {
	if seconds == c.sample.Seconds {
		return
	}
	if r.Spans == nil {
		r.Spans = map[Quantity]float64{}
	}
	r.Spans[q] = seconds
}

// step is how much a counter must grow for the engine to print another value, or zero if
// it prints every digit.
func (c *combiner) step(value float64) float64 {
	if c.digits == 0 || value < math.Pow10(c.digits) {
		return 0
	}
	return math.Pow10(int(math.Log10(value)) + 1 - c.digits)
}
