package enginemetrics

import "math"

// instant stands for a bound of zero, since a Bucket's High of zero means that it has none.
const instant = 1e-12

func (c *combiner) readTiming(r *Reading, f *feed) {
	var merged Histogram
	var observed bool
	for _, replica := range f.replicas {
		best := replica.timingRank(f.quantity)
		if best == nil {
			continue
		}
		// With one of the two missing from an earlier page, they would cover different times.
		sum, count := best.operands[0].baseline(f.quantity), best.operands[1].baseline(f.quantity)
		if count.origin == unseen || !sum.matches(count) {
			return
		}
		merged.Add(c.histogram(best, f))
		observed = true
	}
	if observed {
		r.Timings[f.quantity] = merged
	}
}

// timingRank returns the first of the ranks that were seen last, or nil if none has both a
// sum and a count.
func (r replica) timingRank(q Quantity) (best *rank) {
	var latest baseline
	for i, rank := range r {
		sum, count := rank.operands[0], rank.operands[1]
		if sum == nil || count == nil || !rank.isWhole() {
			continue
		}
		base := count.baseline(q)
		if !base.matches(sum.baseline(q)) {
			base = baseline{}
		}
		if best == nil || base.compare(latest) > 0 {
			best, latest = &r[i], base
		}
	}
	return best
}

// histogram returns what one rank observed since its baseline.
func (c *combiner) histogram(r *rank, f *feed) Histogram {
	sum, count := r.operands[0], r.operands[1]
	base := count.baseline(f.quantity)
	reset, inStep := sum.value < sum.baseline(f.quantity).value || count.value < base.value, true
	for _, b := range r.buckets {
		if own := b.baseline(f.quantity); !b.blank {
			reset = reset || own.matches(base) && b.value < own.value
			inStep = inStep && own.matches(base)
		}
	}
	c.sample.Restarted = c.sample.Restarted || reset
	increase := func(s *series) float64 {
		if reset {
			return s.value
		}
		return s.value - s.baseline(f.quantity).value
	}

	h := Histogram{Sum: increase(sum) * f.source.scale, Count: increase(count)}
	if len(r.buckets) == 0 || !inStep && !reset {
		return h
	}
	if h.Count > 0 {
		h.Buckets = make([]Bucket, 0, len(r.buckets))
	}
	var low, below float64
	add := func(high, upTo float64) {
		if upTo > below {
			h.Buckets, below = append(h.Buckets, Bucket{low, high, upTo - below}), upTo
		}
		low = high
	}
	all := h.Count // unless there is a bucket with no bound
	for _, b := range r.buckets {
		switch {
		case b.blank:
		case math.IsInf(b.bound, 1):
			all = increase(b)
		default:
			add(max(b.bound*f.source.scale, instant), increase(b))
		}
	}
	add(0, all)
	return h
}
