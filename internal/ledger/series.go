package ledger

import (
	"slices"

	"github.com/DataDog/sketches-go/ddsketch"

	"tokenmeter/internal/meter"
)

// sketchAccuracy is the largest relative error of a quantile that is not exact.
const sketchAccuracy = 0.0009

// A series holds the values of one latency: each of them, until it is folded into a sketch.
type series struct {
	values          []float64
	sketch          *ddsketch.DDSketch
	count           int
	total, min, max float64
}

// add ignores a value that is unknown.
func (s *series) add(value float64) {
	if !isTime(value) {
		return
	}
	if s.count == 0 {
		s.min = value
	}
	s.count++
	s.total, s.min, s.max = s.total+value, min(s.min, value), max(s.max, value)
	if s.sketch == nil {
		s.values = append(s.values, value)
	} else {
		_ = s.sketch.Add(value) // every time is in its range
	}
}

// fold trades exactness for memory, once the values outweigh a typical sketch.
func (s *series) fold() {
	const worthFolding = 8192
	if len(s.values) <= worthFolding {
		return
	}
	s.sketch, _ = ddsketch.LogUnboundedDenseDDSketch(sketchAccuracy) // fails only for an accuracy outside (0, 1)
	for _, value := range s.values {
		_ = s.sketch.Add(value) // every time is in its range
	}
	s.values = nil
}

// distribution interpolates linearly between the values at whole ranks, as meter does.
func (s *series) distribution() *meter.Distribution {
	if s.count == 0 {
		return nil
	}
	slices.Sort(s.values)
	quantile := func(q float64) float64 {
		position := q * float64(s.count-1)
		below := int(position)
		low, high := s.atRank(below), s.atRank(below+1)
		return low + (high-low)*(position-float64(below))
	}
	return &meter.Distribution{
		Count: s.count, Mean: s.total / float64(s.count), Min: s.min, Max: s.max,
		P1: quantile(0.01), P10: quantile(0.1), P50: quantile(0.5),
		P90: quantile(0.9), P95: quantile(0.95), P99: quantile(0.99),
	}
}

func (s *series) atRank(rank int) float64 {
	switch {
	case rank >= s.count-1:
		return s.max
	case s.sketch == nil:
		return s.values[rank]
	}
	// The sketch rounds its rank down; the half guards against landing just short.
	value, _ := s.sketch.GetValueAtQuantile((float64(rank) + 0.5) / float64(s.count-1)) // in range, and not empty
	return min(max(value, s.min), s.max)
}
