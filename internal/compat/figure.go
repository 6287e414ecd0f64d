package compat

import (
	"maps"
	"math"
	"slices"
	"sort"
)

// Arithmetic on figures that may be undefined, which makes the result so too.

func sum(a, b *float64) *float64 {
	if a == nil || b == nil {
		return nil
	}
	return new(*a + *b)
}

func scaled(a *float64, factor float64) *float64 {
	if a == nil {
		return nil
	}
	return new(*a * factor)
}

func quotient(a, b *float64) *float64 {
	if a == nil || b == nil || *b <= 0 {
		return nil
	}
	return new(*a / *b)
}

func difference(a, b *float64) *float64      { return sum(a, scaled(b, -1)) }
func percent(part, whole *float64) *float64  { return quotient(scaled(part, 100), whole) }
func perSecond(amount, ms *float64) *float64 { return quotient(scaled(amount, 1000), ms) }
func seconds(ms *float64) *float64           { return quotient(ms, new(1000.0)) }

func orZero(a *float64) *float64 {
	if a == nil {
		return new(0.0)
	}
	return a
}

// weights say how often each value was seen, or for how long. Gaps are whole
// microseconds, so however many there are, they are kept exactly in little room.
type weights map[float64]float64

// A spread is the distribution of some weights.
type spread struct {
	values []float64 // ascending
	upTo   []float64 // the weight of each value and all below it

	count, sum, mean, min, max float64
	std                        float64 // of the population, as NumPy's
}

// spread returns nil if there is no value.
func (w weights) spread() *spread {
	if len(w) == 0 {
		return nil
	}
	s := &spread{values: slices.Sorted(maps.Keys(w))}
	for _, v := range s.values {
		s.count, s.sum = s.count+w[v], s.sum+v*w[v]
		s.upTo = append(s.upTo, s.count)
	}
	s.mean, s.min, s.max = s.sum/s.count, s.values[0], s.values[len(s.values)-1]
	var squares float64
	for _, v := range s.values {
		squares += w[v] * (v - s.mean) * (v - s.mean)
	}
	s.std = math.Sqrt(squares / s.count)
	return s
}

// percentile interpolates linearly between ranks, as NumPy's does.
func (s *spread) percentile(p float64) float64 {
	rank, fraction := math.Modf(p / 100 * (s.count - 1))
	low, high := s.reaching(rank+1), s.reaching(rank+2)
	return low + (high-low)*fraction
}

// reaching returns the value at which the weight adds up to the given one, or else the largest.
func (s *spread) reaching(weight float64) float64 {
	return s.values[min(sort.SearchFloat64s(s.upTo, weight), len(s.values)-1)]
}
