package predict

import (
	"slices"

	"tokenmeter/internal/meter"
)

// These are signs in a trial that the server is not one steady engine with no other work. They need no model.

// pace is the usual milliseconds for a token.
func (t *Trial) pace() float64 {
	var paces []float64
	for _, c := range t.calls {
		paces = append(paces, c.tpot())
	}
	return max(quantile(paces, 0.5), 1e-3)
}

// heldUp returns the share of the answers' time that lay in gaps of over twice the usual one.
func (t *Trial) heldUp() float64 {
	var gaps []float64
	for _, c := range t.calls {
		for i := 1; i < len(c.times); i++ {
			gaps = append(gaps, float64(c.times[i]-c.times[i-1]))
		}
	}
	// Several tokens of a step may come as events of their own.
	usual := quantile(gaps, 0.8)
	var held, all float64
	for _, gap := range gaps {
		if all += gap; gap > 2*usual {
			held += gap - usual
		}
	}
	return held / max(all, 1)
}

// outOfStep returns the share of the pairs of answers that got unlike numbers of steps while both ran.
func (t *Trial) outOfStep() float64 {
	const fewest, slack = 8, 2
	between := func(c *call, from, to meter.Micros) int {
		times := c.stepTimes()
		first, _ := slices.BinarySearch(times, from)
		last, _ := slices.BinarySearch(times, to)
		return last - first
	}
	var pairs, apart float64
	for i := range t.calls {
		for j := range i {
			a, b := &t.calls[i], &t.calls[j]
			from, to := max(a.times[0], b.times[0]), min(a.last(), b.last())
			n, m := between(a, from, to), between(b, from, to)
			if more, less := max(n, m), min(n, m); more >= fewest {
				if pairs++; more-less > slack+more/8 {
					apart++
				}
			}
		}
	}
	return apart / max(pairs, fewest)
}
