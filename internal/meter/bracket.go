package meter

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"tokenmeter/internal/stats"
)

// confirmations is how many probes must agree on a load, so that one hiccup is not the limit.
const confirmations = 2

// A Bracket is the two loads between which the probes so far put a capacity. Either may be nil.
type Bracket struct {
	Low, High *Rung
	// Rungs has every load that counts, from the lightest.
	Rungs []Rung
	// Fit is set where arrivals are random, once there are both ends. Low is then no higher than Safe.
	Fit *stats.Threshold

	probes []Summary
	scales bool
}

// A Rung is one load, with all its probes.
type Rung struct {
	Load             float64
	Passes, Failures int
	// Stage indexes the probe that stands for it.
	Stage int
	// Marginal says that streams passed it though some requests missed, which the next probe may turn.
	Marginal bool
}

// Passed goes by most of the probes.
func (r *Rung) Passed() bool { return r.Passes > r.Failures }

// Confirmed reports whether another probe could not turn the result.
func (r *Rung) Confirmed() bool {
	if r.Passed() && r.Marginal {
		return r.Passes >= r.Failures+2*confirmations
	}
	if r.Passed() {
		return r.Passes >= r.Failures+confirmations
	}
	return r.Failures >= confirmations
}

// NewBracket weighs a search's probes.
func NewBracket(unit string, probes []Summary) Bracket {
	b := Bracket{probes: probes}
	counts, down := b.sift(), WentDown(probes)
	for i := range probes {
		// What failed after the server went down says nothing of its limit.
		if p := probes[i].Probe; counts[i] && (!down || p.Limit != limitFailures) {
			b.add(p, i)
			if p.RateLimit != nil && unit == ByRate && probes[i].Turns == nil && *p.RateLimit < p.Load {
				b.Rungs = append(b.Rungs, Rung{Load: RoundRate(*p.RateLimit), Failures: confirmations, Stage: i})
			}
		}
	}
	slices.SortStableFunc(b.Rungs, func(a, b Rung) int { return cmp.Or(cmp.Compare(a.Load, b.Load), cmp.Compare(b.Failures, a.Failures)) })
	for i := range b.Rungs {
		if rung := &b.Rungs[i]; rung.Passed() {
			b.Low = rung
		} else {
			b.High = rung
			break
		}
	}
	if b.Fit = b.fit(counts); b.Fit != nil {
		b.placeByFit()
	}
	return b
}

// placeByFit lets a single failure lower the fit, and not set the high end where a heavier load has
// failed twice: near the capacity, any short probe may meet a crowd.
func (b *Bracket) placeByFit() {
	if i := slices.IndexFunc(b.Rungs, func(r Rung) bool { return !r.Passed() && r.Confirmed() }); i >= 0 {
		b.High = &b.Rungs[i]
	}
	b.Low = nil
	for i := range b.Rungs {
		if rung := &b.Rungs[i]; rung.Passed() && rung.Load < b.High.Load && rung.Load <= b.Safe()*(1+stats.Resolution) {
			b.Low = rung
		}
	}
}

// Safe is the heaviest load that the fit makes likely to pass a long run. At the fit itself, half of them would miss.
func (b *Bracket) Safe() float64 {
	// A queue takes longer than a probe's warm-up to reach its full length, so where one binds the fit is a little high.
	const margin, withAQueue = 0.045, 0.07
	high := b.probes[b.High.Stage].Probe
	if high.Limit == limitQueue || (Objective{metric: Lookup(high.Metric)}).IncludesQueue() {
		return b.Fit.Load * (1 - withAQueue)
	}
	return b.Fit.Load * (1 - margin)
}

// isShallow reports whether a load well above the low end missed by little too, so that chance chose between them.
func (b *Bracket) isShallow() bool {
	const wellAbove, little = 1.2, 5
	return slices.ContainsFunc(b.Rungs, func(r Rung) bool {
		met := b.probes[r.Stage].Objectives
		return r.Load >= wellAbove*b.Low.Load && !b.probes[r.Stage].Overloaded() && !met.Met && 1-valueOf(met.ShareMet) < little*(1-met.ShareNeeded)
	})
}

// fit is nil where chance plays no part in what fails.
func (b *Bracket) fit(counts []bool) *stats.Threshold {
	if b.Low == nil || b.High == nil {
		return nil
	}
	high := &b.probes[b.High.Stage]
	if !high.randomArrivals() || high.Probe.Limit == limitClient || WentDown(b.probes) ||
		slices.ContainsFunc(b.probes, func(s Summary) bool { return s.Probe != nil && s.Probe.RateLimit != nil }) {
		return nil
	}
	var trials []stats.Trial
	var slopes average
	for i := range b.probes {
		s := &b.probes[i]
		if !counts[i] || s.Requests.Sent == 0 {
			continue
		}
		trial := stats.Trial{Load: s.Probe.Load, Sent: float64(s.Requests.Sent)}
		// Under a queue that grows, every request would miss in the end.
		if trial.Missed = math.Round(trial.Sent * (1 - *s.Objectives.ShareMet)); s.Overloaded() {
			trial.Missed = trial.Sent
		}
		trials = append(trials, trial)
		own := s.Probe.slope
		slopes.absorb(average{sum: own.steepness * math.Sqrt(own.weight), count: math.Sqrt(own.weight)})
	}
	const leastAllowed, mostAllowed = 0.001, 0.9
	allowed := min(max(1-high.Objectives.ShareNeeded, leastAllowed), mostAllowed)
	return new(stats.FitThreshold(trials, allowed, b.Low.Load, valueOf(slopes.mean())))
}

func (b *Bracket) add(p *Probe, stage int) {
	at := slices.IndexFunc(b.Rungs, func(r Rung) bool { return r.Load == p.Load })
	if at < 0 {
		at, b.Rungs = len(b.Rungs), append(b.Rungs, Rung{Load: p.Load, Stage: stage})
	}
	rung := &b.Rungs[at]
	if p.Passed {
		rung.Passes++
	} else {
		rung.Failures++
	}
	now, before := &b.probes[stage], &b.probes[rung.Stage]
	rung.Marginal = rung.Marginal || p.Passed && now.Load.Asked.Rate == nil && valueOf(now.Objectives.ShareMet) < 1
	if p.Passed == rung.Passed() && (before.Probe.Passed != p.Passed || now.Verdict.Trustworthy || !before.Verdict.Trustworthy) {
		rung.Stage = stage
	}
}

// RoundRate keeps a rate easy to read and to type again.
func RoundRate(rate float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(rate, 'g', 3, 64), 64) // it has just been written
	return rounded
}

// sift returns which probes count. A failure that a later probe refutes was a hiccup. Several, or an
// overload, were of a server that has since scaled up, and then no failure from before it did counts.
func (b *Bracket) sift() (counts []bool) {
	counts = make([]bool, len(b.probes))
	refuted, lastRefuted := 0, 0
	for i := range b.probes {
		s := &b.probes[i]
		counts[i] = s.Probe != nil && (s.Probe.Passed || !slices.ContainsFunc(b.probes[i+1:], s.isRefutedBy))
		if s.Probe != nil && !counts[i] {
			refuted, lastRefuted = refuted+1, i
			b.scales = b.scales || refuted > 1 || s.Overloaded()
		}
	}
	for i := 0; b.scales && i < lastRefuted; i++ {
		counts[i] = counts[i] && b.probes[i].Probe.Passed
	}
	return counts
}

// isRefutedBy reports whether a later probe did so much better than this failed one that chance cannot be why.
func (s *Summary) isRefutedBy(later Summary) bool {
	const clearly, farAbove, badly, enough = 1.25, 2, 0.75, 100
	if later.Probe == nil || s.Probe.Limit == limitRate {
		return false
	}
	if s.Overloaded() && !s.hasFinding(NotSteady) && later.Requests.Failed == 0 && later.Requests.OK >= enough &&
		valueOf(later.RequestsPerSecond) > clearly*valueOf(s.RequestsPerSecond) {
		return true
	}
	failedBadly, above := valueOf(s.Objectives.ShareMet) <= badly, later.Probe.Load/s.Probe.Load
	if !s.randomArrivals() {
		return later.Probe.Passed && failedBadly && above >= 1
	}
	return later.Probe.Passed && later.Requests.Sent >= enough && (above >= farAbove || failedBadly && above >= clearly)
}

func (s *Summary) randomArrivals() bool {
	return s.Load.Asked.Rate != nil && s.Load.Asked.Arrival != constantArrival
}
