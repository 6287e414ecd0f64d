package meter

import (
	"cmp"
	"math"
	"slices"
)

// A MissingKnee is a series of stages that has no knee, and where to look for it.
type MissingKnee struct {
	Stages []int     `json:"stages"`
	Go     Direction `json:"go"`
}

// A Direction says which loads to try next.
type Direction string

// The directions.
const (
	GoLower   Direction = "lower"
	GoHigher  Direction = "higher"
	GoNearby  Direction = "nearby"  // the heaviest load did best, and the engine was at a limit there
	GoBetween Direction = "between" // the lightest load did best, and the next got far more done
	GoUnknown Direction = "unknown" // the stages that would tell are untrustworthy, or too alike
)

// leastNoise is the share by which any figure of a stage is taken to be uncertain.
const leastNoise = 0.05

// A sweptLoad is what the reliable repeats of one load show.
type sweptLoad struct {
	coordinates
	first, repeats      int
	overloaded, atLimit bool
	// The means of the repeats. Noise is the share by which the other two may be off.
	throughput, latency, noise float64
}

func (l *sweptLoad) add(stage int, s *Summary) {
	latency := cmp.Or(s.Metrics[E2EFromDue], s.Metrics[E2E])
	if !s.reliable() || !s.Overloaded() && (latency == nil || latency.Mean <= 0) {
		return
	}
	if l.repeats == 0 {
		l.first = stage
	}
	l.repeats++
	if s.Overloaded() {
		l.overloaded = true
		return
	}
	l.throughput += (valueOf(s.RequestsPerSecond) - l.throughput) / float64(l.repeats)
	l.latency += (latency.Mean - l.latency) / float64(l.repeats)
	l.noise += (latencyNoise(s, latency) - l.noise) / float64(l.repeats)
	l.atLimit = l.atLimit || slices.ContainsFunc(s.Diagnosis, Diagnosis.showsLimit)
}

// latencyNoise takes the widest of the median's interval, about 2.5 standard errors of the mean,
// and what the slowest request alone adds to the mean.
func latencyNoise(s *Summary, d *Distribution) float64 {
	count := float64(d.Count)
	noise := max((d.P90-d.P10)/math.Sqrt(count), (d.Max-d.P50)/count) / d.Mean
	for _, name := range []string{"e2e.p50", "e2e_from_due.p50"} {
		if interval, ok := s.Intervals[name]; ok && interval.High > 0 {
			noise = max(noise, (interval.High-interval.Low)/(interval.High+interval.Low))
		}
	}
	return max(noise, leastNoise)
}

func (l *sweptLoad) known() bool { return l.repeats > 0 }

// power is Kleinrock's: past its peak, each percent of throughput costs more than a percent of latency.
func (l *sweptLoad) power() float64 {
	if l.overloaded {
		return 0
	}
	return valueOf(ratio(l.throughput, l.latency))
}

// exceeds reports whether a figure of this load is above the other's by more than their noise.
func (l *sweptLoad) exceeds(other *sweptLoad, own, others float64) bool {
	return own > others*math.Exp(l.noise+other.noise)
}

func sweptLoads(stages []Summary, indexes []int) (loads []*sweptLoad) {
	for _, i := range indexes {
		c := coordinatesOf(&stages[i])
		at := slices.IndexFunc(loads, func(l *sweptLoad) bool { return l.coordinates == c })
		if at < 0 {
			at = len(loads)
			loads = append(loads, &sweptLoad{coordinates: c})
		}
		loads[at].add(i, &stages[i])
	}
	slices.SortFunc(loads, func(a, b *sweptLoad) int { return a.compareLoad(b.coordinates) })
	return loads
}

// findKnee returns the stage with the most power, or else a direction.
func findKnee(stages []Summary, indexes []int) (stage int, direction Direction) {
	const farMore = 1.25
	loads := sweptLoads(stages, indexes)
	at := 0
	for i, l := range loads {
		if l.overloaded {
			break
		}
		if l.power() > loads[at].power() {
			at = i
		}
	}
	lighter, best, heavier := loads[:at], loads[at], loads[at+1:]
	unknown := func(l *sweptLoad) bool { return !l.known() }
	// The best of some noisy figures is no knee: a heavier load must be plainly slower.
	saturates := slices.ContainsFunc(heavier, func(l *sweptLoad) bool { return l.overloaded || l.exceeds(best, l.latency, best.latency) })
	scales := slices.ContainsFunc(lighter, func(l *sweptLoad) bool { return l.known() && best.exceeds(l, best.throughput, l.throughput) })
	switch {
	case best.overloaded:
		return 0, GoLower
	case saturates && slices.ContainsFunc(loads[max(at-1, 0):at+2], unknown): // a neighbour might have done better
		return 0, GoUnknown
	case saturates && at == 0 && !heavier[0].overloaded && heavier[0].exceeds(best, heavier[0].throughput, farMore*best.throughput):
		return 0, GoBetween
	case saturates && at == 0:
		return 0, GoLower
	case saturates:
		return best.first, ""
	case !scales || slices.ContainsFunc(heavier, unknown):
		return 0, GoUnknown
	case loads[len(loads)-1].atLimit:
		return 0, GoNearby
	}
	return 0, GoHigher
}
