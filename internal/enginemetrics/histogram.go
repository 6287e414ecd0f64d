package enginemetrics

import (
	"math"
	"slices"
)

// A Histogram holds the times that were observed in some span.
type Histogram struct {
	Sum   float64 `json:"sum"`
	Count float64 `json:"count"`
	// Buckets are those that are not empty, in order. There may be none.
	Buckets []Bucket `json:"buckets,omitempty"`
}

// A Bucket counts the times above Low, and up to High. The last has no High.
type Bucket struct {
	Low   float64 `json:"low"`
	High  float64 `json:"high,omitzero"`
	Count float64 `json:"count"`
}

func (b Bucket) before(other Bucket) bool {
	return b.Low < other.Low || b.Low == other.Low && b.High < other.High
}

// Add merges another histogram into h.
func (h *Histogram) Add(other Histogram) {
	const maxBuckets = 1000
	h.Sum += other.Sum
	h.Count += other.Count
	if h.Buckets == nil && len(other.Buckets) > 0 {
		h.Buckets = make([]Bucket, 0, min(len(other.Buckets), maxBuckets))
	}
	// Both are in order, so one pass through each will do.
	i := 0
	for _, b := range other.Buckets {
		if i > 0 && !h.Buckets[i-1].before(b) {
			i = 0 // a run folder's may not be
		}
		for i < len(h.Buckets) && h.Buckets[i].before(b) {
			i++
		}
		if i < len(h.Buckets) && !b.before(h.Buckets[i]) {
			h.Buckets[i].Count += b.Count
			continue
		}
		if h.Buckets = slices.Insert(h.Buckets, i, b); len(h.Buckets) > maxBuckets {
			// The last two become one with no High, so no observation is lost.
			last := &h.Buckets[maxBuckets-1]
			last.High, last.Count = 0, last.Count+h.Buckets[maxBuckets].Count
			h.Buckets = h.Buckets[:maxBuckets]
		}
	}
}

// quantile interpolates within a bucket, as Prometheus does. Where it lies past the last
// bound, it returns that bound and above. It is undefined unless the buckets hold every
// observation and none overlap, as those of replicas with other bounds would.
func (h Histogram) quantile(q float64) (value float64, above, ok bool) {
	var counted float64
	for i, b := range h.Buckets {
		if i > 0 && (h.Buckets[i-1].High == 0 || h.Buckets[i-1].High > b.Low) {
			return 0, false, false
		}
		counted += b.Count
	}
	// A page is not written in one instant, so its count may be a little off its buckets.
	const tolerance = 0.05
	if counted == 0 || math.Abs(counted-h.Count) > tolerance*h.Count {
		return 0, false, false
	}
	rank := q * counted
	for _, b := range h.Buckets {
		switch {
		case rank > b.Count:
			rank -= b.Count
		case b.High == 0:
			return b.Low, true, true
		default:
			return b.Low + (b.High-b.Low)*rank/b.Count, false, true
		}
	}
	return 0, false, false
}
