package load

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"tokenmeter/internal/meter"
)

const (
	// FirstStreams is about how many requests the first probe has in flight.
	FirstStreams = 4
	// growth is how much heavier each probe is until one fails. A probe far past the limit is
	// soon stopped, and shows how much the server can do at most.
	growth = 12
)

// A Search chooses the probes that close in on a server's capacity. Each depends only on the
// results of those before it.
type Search struct {
	meter.Search
	// Start is the first load, and Max the heaviest.
	Start, Max float64
	// Precision is how far, as a share, the load that fails may lie above the one that passes.
	Precision float64
	// MaxProbes includes the one that confirms the answer.
	MaxProbes int
	// RequestTime is about how long a request takes on an idle server.
	RequestTime time.Duration
}

// Next returns the plan of the next probe, unless the search is over.
func (s Search) Next(base Plan, probes []meter.Summary) (Plan, bool) {
	load, ok := s.nextLoad(base, probes)
	// A few requests' time shows what a saturated server gets through.
	const requestsToSettle, earliest = 4, 8
	base.Rate, base.Concurrency, base.Patience = load, 0, max(requestsToSettle*s.RequestTime, base.Duration/earliest)
	if s.Unit == meter.ByConcurrency {
		base.Rate, base.Concurrency, base.Arrival = 0, int(load), ""
		// Streams that start together stay in step, and queue as no real callers do.
		if base.Ramp+base.Warmup == 0 {
			base.Ramp = s.RequestTime
		}
	}
	return base, ok
}

func (s Search) nextLoad(base Plan, probes []meter.Summary) (load float64, ok bool) {
	if len(probes) == 0 {
		return min(s.round(s.Start), s.Max), true
	}
	found, left := meter.NewCapacity(s.Search, probes), s.MaxProbes-len(probes)
	switch {
	case probes[len(probes)-1].Probe == nil, left <= 0, meter.WentDown(probes):
		return 0, false
	case found.Low == nil:
		return s.lighter(base, probes)
	case found.High == nil:
		return min(s.round(growth**found.Low), s.Max), *found.Low < s.Max
	}
	low, high := *found.Low, *found.High
	if left == 1 || high <= low*(1+s.Precision) || s.Unit == meter.ByConcurrency && high-low <= 1 {
		return low, found.Result == meter.Unconfirmed
	}
	return s.between(low, high, s.estimate(probes, low, high), left-1), true
}

// lighter looks for any load that passes. There is none once requests no longer overlap, or
// too few would be sent to tell.
func (s Search) lighter(base Plan, probes []meter.Summary) (float64, bool) {
	last := &probes[len(probes)-1]
	failed := last.Probe.Load
	if s.Unit == meter.ByConcurrency {
		return s.round(failed / FirstStreams), failed > 1
	}
	const fewest, likelyShare = 3, 0.6
	load := min(failed, s.carried(last)) * likelyShare / math.Exp2(float64(len(probes)-1))
	load = s.round(max(load, fewest/base.Duration.Seconds()))
	overlap := last.Load.Achieved.Concurrency
	return load, overlap != nil && *overlap > 0.25 && last.Requests.Failed < last.Requests.Sent && load < failed/(1+s.Precision)
}

// round keeps a load easy to read and to type again.
func (s Search) round(load float64) float64 {
	if s.Unit == meter.ByConcurrency {
		return max(math.Round(load), 1)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(load, 'g', 3, 64), 64) // it has just been written
	return rounded
}

// between follows an estimate as far as it can afford to. It keeps a step from both ends, so
// that a good guess ends the search, and near enough the middle of the likely range that
// halving could still finish it in the probes that are left.
func (s Search) between(low, high float64, e estimate, left int) float64 {
	step := math.Log1p(0.9 * s.Precision) // rounding must not undo it
	from, to := math.Log(e.from), math.Log(e.to)
	reach := max(step*math.Exp2(float64(left-1)), e.trust*(to-from))
	guess := min(max(math.Log(e.load), to-reach), from+reach)
	if from, to = math.Log(low), math.Log(high); to-from < 2*step {
		guess = (from + to) / 2
	} else {
		guess = min(max(guess, from+step), to-step)
	}
	load := s.round(math.Exp(guess))
	if s.Unit == meter.ByConcurrency {
		return min(max(load, low+1), high-1)
	}
	return load
}

// An estimate is a guess at the capacity, within a range that is likely to hold it.
type estimate struct {
	load, from, to float64
	// trust is the largest share of that range which the guess may leave to be searched.
	trust float64
}

// A server is saturated if it does less than this share of what a load asks.
const saturated = 0.9

func (s Search) estimate(probes []meter.Summary, low, high float64) estimate {
	// Two results alike in a row are how a wrong line shows: it creeps towards the limit.
	n := len(probes)
	creeps := n > 3 && probes[n-1].Probe.Passed == probes[n-2].Probe.Passed
	probes = slices.SortedStableFunc(slices.Values(probes), func(a, b meter.Summary) int { return cmp.Compare(a.Probe.Load, b.Probe.Load) })
	above := slices.IndexFunc(probes, func(p meter.Summary) bool { return !p.Probe.Passed })
	below := slices.IndexFunc(probes, func(p meter.Summary) bool { return p.Probe.Load == low })
	e := estimate{from: low, to: high, trust: 0.5}

	// Where waiting is what fails, the capacity is some way under the most that the server can do.
	objectives, err := meter.ParseObjectives(probes[above].Probe.Limit)
	bySpeed := err == nil && !objectives[0].IncludesQueue()
	if most, ok := s.most(probes); ok {
		// A probe that was stopped early understates the most, and one that passes above it shows that.
		const furthestUnder, furthestOver, onceWrong = 0.45, 1.2, 1.5
		if s.Unit == meter.ByRate {
			e.to = min(high, most*furthestOver)
			if low > most {
				e.to = min(high, low*onceWrong)
			}
		}
		if floor := min(most, high) * furthestUnder; !bySpeed && floor > low {
			e.from = floor
		}
		if s.Unit == meter.ByConcurrency && !bySpeed && s.round(most) > low && s.round(most) < high {
			return estimate{most, low, high, 1}
		}
	}
	e.load = math.Sqrt(e.from * e.to)
	if load, ok := s.crossing(&probes[0], &probes[below], &probes[above], bySpeed); ok && !creeps {
		e.load, e.trust = load, 0.6
		if bySpeed || s.Unit == meter.ByConcurrency && n < s.MaxProbes-3 {
			e.trust = 1
		}
	}
	return e
}

// most returns what the heaviest saturated probe carried. probes are in order of load.
func (s Search) most(probes []meter.Summary) (load float64, ok bool) {
	for i := range probes {
		p := &probes[i]
		carried := s.carried(p)
		if s.Unit == meter.ByConcurrency {
			carried *= serviceTime(p, &probes[0])
		}
		if !p.Probe.Passed && carried > 0 && carried < saturated*p.Probe.Load && p.Turns == nil {
			load, ok = carried, true
		}
	}
	return load, ok
}

// carried returns the requests a second that a server got through, with its work on those that
// were cut off.
func (s Search) carried(probe *meter.Summary) float64 {
	output := probe.Metrics[meter.OutputTokens]
	switch {
	case probe.Turns != nil, probe.RequestsPerSecond == nil, probe.Requests.OK == 0:
		return probe.Probe.Load
	case probe.OutputTokensPerSecond != nil && output != nil && output.Mean > 0:
		// Nothing comes out until the first token has.
		var idle float64
		if ttft := probe.Metrics[meter.TTFT]; ttft != nil && s.Unit == meter.ByRate {
			idle = min(ttft.Min/1000/probe.Window, 0.5)
		}
		return *probe.OutputTokensPerSecond / output.Mean / (1 - idle)
	}
	return *probe.RequestsPerSecond
}

// serviceTime returns the seconds for which a probe's requests were worked on, without their
// time in a queue, of which the lightest probe had none.
func serviceTime(probe, lightest *meter.Summary) float64 {
	const milliseconds = 1000
	quickest, tpot, output := lightest.Metrics[meter.TTFT], probe.Metrics[meter.TPOT], probe.Metrics[meter.OutputTokens]
	switch e2e := lightest.Metrics[meter.E2E]; {
	case quickest != nil && tpot != nil && output != nil:
		return (quickest.P50 + tpot.Mean*(output.Mean-1)) / milliseconds
	case e2e != nil:
		return e2e.P50 / milliseconds
	}
	return 0
}

// crossing draws a line through the strain on either side of the limit. Latency grows with a
// concurrency in a straight line, and with a rate as one over the room that is left.
func (s Search) crossing(lightest, below, above *meter.Summary, bySpeed bool) (load float64, ok bool) {
	if lightest.Probe.Pressure == nil || below.Probe.Pressure == nil || above.Probe.Pressure == nil {
		return 0, false
	}
	from, to, a, b := below.Probe.Load, above.Probe.Load, *below.Probe.Pressure, *above.Probe.Pressure
	// A wait is flat until a queue first forms, and a probe that was stopped never showed how long it gets.
	const stirred = 1.1
	informs := a > stirred**lightest.Probe.Pressure && above.Ended != meter.Hopeless
	if a <= 0 || b < 1 || b <= a || s.Unit == meter.ByRate && !bySpeed && !informs {
		return 0, false
	}
	if s.Unit == meter.ByRate {
		a, b, to = 1/a, 1/b, max(min(to, s.carried(above)/saturated), from)
	}
	return from + (1-a)*(to-from)/(b-a), true
}
