package stats

import (
	"math"
	"slices"
)

// Shift returns the logarithm of how a figure changed from the first third of consecutive units to
// the last, and its standard error. It goes by medians, so that one pause is no shift, and takes the
// noise from how the steps between neighbours vary, which a shift hardly changes. With too few units it is zero.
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
		steps = append(steps, v-logs[i])
	}
	// A shift may come all at once, which leaves the usual step at zero, or evenly.
	spread := func(usual float64) float64 {
		distances := make([]float64, len(steps))
		for i, step := range steps {
			distances[i] = math.Abs(step - usual)
		}
		return median(distances)
	}
	// For normal noise, the median step is 0.954 deviations, and a median has 1.25 times a mean's error.
	deviation := min(spread(0), spread((logs[len(logs)-1]-logs[0])/float64(len(steps)))) / 0.954
	return median(logs[len(logs)-third:]) - median(logs[:third]), 1.25 * deviation * math.Sqrt(2/float64(third))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
