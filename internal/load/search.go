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
	// growth is how much heavier each probe is until one fails. A probe far past the limit is
	// soon stopped, and shows how much the server can do at most.
	growth = 8
	// A server is saturated if it does less than this share of what a load asks.
	saturated = 0.9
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
}

// Next returns the plan of the next probe, unless the search is over.
func (s Search) Next(base Plan, probes []meter.Summary) (Plan, bool) {
	load, ok := s.nextLoad(base, probes)
	base.Rate, base.Concurrency, base.Patience = load, 0, base.Duration/4
	if s.Unit == meter.ByConcurrency {
		base.Rate, base.Concurrency, base.Arrival = 0, int(load), ""
	}
	if len(probes) > 0 && probes[0].Metrics[meter.E2E] != nil {
		// A few requests' time shows what a saturated server gets through.
		const requestsToSettle = 4
		alone := time.Duration(probes[0].Metrics[meter.E2E].P50 * float64(time.Millisecond))
		base.Patience = max(requestsToSettle*alone, base.Duration/8)
		// Streams that start together stay in step, and queue as no real callers do.
		if s.Unit == meter.ByConcurrency && base.Ramp+base.Warmup == 0 {
			base.Ramp = alone
		}
	}
	return base, ok
}

func (s Search) nextLoad(base Plan, probes []meter.Summary) (load float64, ok bool) {
	if len(probes) == 0 {
		return s.Start, true
	}
	found, last := meter.NewCapacity(s.Search, probes), &probes[len(probes)-1]
	if last.Probe == nil || len(probes) >= s.MaxProbes {
		return 0, false
	}
	if found.Low == nil {
		return s.lighter(base, probes, *found.High)
	}
	low := *found.Low
	if found.High == nil {
		return s.round(min(growth*low, s.Max)), low < s.Max
	}
	high := *found.High
	if s.closeEnough(low, high) || len(probes) == s.MaxProbes-1 {
		return low, found.Result == meter.Unconfirmed
	}
	return s.between(low, high, s.estimate(probes, low, high)), true
}

// lighter looks for any load that passes. There is none once requests no longer overlap, or
// too few would be sent to tell.
func (s Search) lighter(base Plan, probes []meter.Summary, failed float64) (float64, bool) {
	const fewest = 3
	last := &probes[len(probes)-1]
	load := min(failed, s.most(last, last)) / 2
	if len(probes) > 1 {
		load /= 2
	}
	if s.Unit == meter.ByConcurrency {
		return s.round(load), failed > 1
	}
	load = max(load, fewest/base.Duration.Seconds())
	overlap := last.Load.Achieved.Concurrency
	return s.round(load), overlap != nil && *overlap > 0.5 && last.Requests.OK > 0 && load < saturated*failed
}

func (s Search) closeEnough(low, high float64) bool {
	return high <= low*(1+s.Precision) || s.Unit == meter.ByConcurrency && high-low <= 1
}

// round keeps a load easy to read and to type again.
func (s Search) round(load float64) float64 {
	if s.Unit == meter.ByConcurrency {
		return max(math.Round(load), 1)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(load, 'g', 3, 64), 64) // it has just been written
	return rounded
}

// between keeps a guess far enough from both ends that it ends the search if it is right.
func (s Search) between(low, high, guess float64) float64 {
	step := 1 + 0.9*s.Precision // rounding must not undo it
	if high < low*step*step {
		guess = math.Sqrt(low * high)
	} else {
		guess = min(max(guess, low*step), high/step)
	}
	if guess = s.round(guess); s.Unit == meter.ByConcurrency {
		return min(max(guess, low+1), high-1)
	}
	return guess
}

// most returns the load that a probe's server really carried: the requests a second that it got
// through, or the number that it worked on at once. lightest is a probe with no queue.
func (s Search) most(probe, lightest *meter.Summary) float64 {
	output, e2e := probe.Metrics[meter.OutputTokens], probe.Metrics[meter.E2E]
	if probe.RequestsPerSecond == nil || e2e == nil {
		return probe.Probe.Load
	}
	rate := *probe.RequestsPerSecond
	if probe.OutputTokensPerSecond != nil && output != nil && output.Mean > 0 {
		rate = *probe.OutputTokensPerSecond / output.Mean // it includes the work on requests that were cut off
	}
	if len(probe.Turns) > 0 && probe.Turns[0].RequestsPerSecond != nil {
		return probe.Probe.Load // a load is then of conversations, which think
	}
	if s.Unit == meter.ByRate {
		return rate
	}
	service := lightest.Metrics[meter.E2E].Mean
	if ttft, quickest := probe.Metrics[meter.TTFT], lightest.Metrics[meter.TTFT]; ttft != nil && quickest != nil {
		if tpot := probe.Metrics[meter.TPOT]; tpot != nil && output != nil {
			service = quickest.Mean + tpot.Mean*(output.Mean-1)
		}
	}
	return rate * service / 1000
}

// A reading is a load, and a measure of the objectives' strain that is one at their limit and
// about straight in the load.
type reading struct{ load, strain float64 }

// estimate guesses the capacity from the two probes nearest to the objectives' limit. Latency
// grows with a concurrency in a straight line, and with a rate as one over the room that is left.
func (s Search) estimate(probes []meter.Summary, low, high float64) float64 {
	lightest := slices.MinFunc(probes, func(a, b meter.Summary) int { return cmp.Compare(a.Probe.Load, b.Probe.Load) })
	var readings []reading
	ceiling, failed := math.Inf(1), high
	for i := range probes {
		p := probes[i].Probe
		load := p.Load
		if most := s.most(&probes[i], &lightest); !p.Passed && most < saturated*load {
			if ceiling = min(ceiling, most); s.Unit == meter.ByRate {
				load = most
			}
		}
		if p.Pressure != nil && *p.Pressure > 0 && (*p.Pressure >= 1) != p.Passed {
			readings = append(readings, reading{load, *p.Pressure})
		}
	}
	// A server is likeliest to give out just short of the most that it can do.
	if knee := s.round(ceiling * map[string]float64{meter.ByRate: saturated, meter.ByConcurrency: 1}[s.Unit]); knee > low*(1+s.Precision) &&
		knee < high && (s.Unit == meter.ByConcurrency || high > ceiling/saturated) && !s.boundBySpeed(probes, high) {
		return knee
	}
	if s.Unit == meter.ByRate && ceiling > low {
		high = min(high, ceiling/saturated)
	}
	guess, ok := s.crossing(readings)
	if i := slices.IndexFunc(probes, func(p meter.Summary) bool { return p.Probe.Load == failed }); probes[i].Requests.Failed > 0 {
		guess, ok = refusalsEnd(probes)
	}
	if ok && guess >= low && guess <= high {
		return guess
	}
	return math.Sqrt(low * high)
}

// boundBySpeed reports whether what failed at a load was how fast answers came, and not a wait for them.
func (s Search) boundBySpeed(probes []meter.Summary, load float64) bool {
	i := slices.IndexFunc(probes, func(p meter.Summary) bool { return p.Probe.Load == load && !p.Probe.Passed })
	objectives, err := meter.ParseObjectives(probes[i].Probe.Limit)
	return err == nil && !objectives[0].IncludesQueue()
}

// refusalsEnd guesses where a server that turns requests away does so seldom enough. Their share
// falls about as a power of the load, as the two lightest probes that failed show it.
func refusalsEnd(probes []meter.Summary) (load float64, ok bool) {
	var readings []reading
	for i := range probes {
		if p := &probes[i]; !p.Probe.Passed && p.Requests.Failed > 0 && p.Objectives.ShareNeeded < 1 {
			share := float64(p.Requests.Failed) / float64(p.Requests.Sent)
			readings = append(readings, reading{math.Log(p.Probe.Load), math.Log(share / (1 - p.Objectives.ShareNeeded))})
		}
	}
	slices.SortFunc(readings, func(a, b reading) int { return cmp.Compare(a.load, b.load) })
	if len(readings) < 2 || readings[1].strain <= readings[0].strain {
		return 0, false
	}
	a, b := readings[0], readings[1]
	return math.Exp(a.load - a.strain*(b.load-a.load)/(b.strain-a.strain)), true
}

// crossing draws a line through the readings on either side of the limit. If the one below shows
// no more strain than an idle server does, it says nothing of the slope, and the two above are taken.
func (s Search) crossing(readings []reading) (load float64, ok bool) {
	slices.SortFunc(readings, func(a, b reading) int { return cmp.Compare(a.load, b.load) })
	above := slices.IndexFunc(readings, func(r reading) bool { return r.strain >= 1 })
	if above < 1 {
		return 0, false
	}
	const stirred = 1.1
	a, b := readings[above-1], readings[above]
	if a.strain < stirred*readings[0].strain && above+1 < len(readings) {
		a = readings[above+1]
	}
	if s.Unit == meter.ByRate {
		a.strain, b.strain = 1/a.strain, 1/b.strain
	}
	const flat = 0.02
	return a.load + (1-a.strain)*(b.load-a.load)/(b.strain-a.strain), math.Abs(b.strain-a.strain) > flat
}
