package stats

import (
	"math"
	"slices"
)

// Shift returns the logarithm of how a figure changed from the first third of consecutive units to
// the last, and its standard error. It goes by medians, so that one pause is no shift, and takes the
// noise from the steps between neighbours, which a shift leaves small. With too few units it is zero.
func Shift(units []Unit) (shift, standardError float64) {
	const leastInAThird, standstill = 3, 0.01
	var all Unit
	for _, u := range units {
		all = Unit{all.Total + u.Total, all.Weight + u.Weight}
	}
	if all.Total <= 0 {
		return 0, 0
	}
	var logs, steps []float64
	for _, u := range units {
		logs = append(logs, math.Log(max(u.Total/u.Weight, standstill*all.Total/all.Weight)))
	}
	third := len(logs) / 3
	if third < leastInAThird {
		return 0, 0
	}
	for i, v := range logs[1:] {
		steps = append(steps, math.Abs(v-logs[i]))
	}
	// For normal noise, the median step is 0.954 deviations, and a median has 1.25 times a mean's error.
	deviation := median(steps) / 0.954
	return median(logs[len(logs)-third:]) - median(logs[:third]), 1.25 * deviation * math.Sqrt(2/float64(third))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
