package compare

import (
	"fmt"
	"math"
	"slices"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/stats"
)

// Two runs that took turns, as bench --against makes them, are compared round by round. Whatever
// moved both servers alike then cancels out, and whatever moved one shows as noise.

// Visible is the change that a comparison must be able to show, for it to be Precise.
const Visible = 0.10

// stoppingAllowance widens an interval of pairs. They end once it is narrow enough, which is more often when chance has made it too narrow.
const stoppingAllowance = 1.1

func tookTurns(a, b *Run) bool {
	return a.Manifest.Pairing != "" && a.Manifest.Pairing == b.Manifest.Pairing
}

// inPairs drops a last round that was cut short, or whose partner never came.
func (p pair) inPairs() pair {
	a, b := *p.a, *p.b
	n := min(len(a.repeats), len(b.repeats))
	if n > 1 && (!a.repeats[n-1].Ended.AsPlanned() || !b.repeats[n-1].Ended.AsPlanned()) {
		n--
	}
	a.repeats, b.repeats = a.repeats[:n], b.repeats[:n]
	return pair{a: &a, b: &b, paired: n > 1}
}

// pairedNoise is that of the ratio between the two sides' means. It is nil unless every round has the figure.
func (p pair) pairedNoise(m metric, c change) *stats.Noise {
	a, b := figures(m, p.a.repeats), figures(m, p.b.repeats)
	if !p.paired || c.absolute || len(a)+len(b) < 2*len(p.a.repeats) || *c.from.value == 0 || *c.to.value == 0 {
		return nil
	}
	differences := make([]stats.Unit, len(a))
	for i := range differences {
		differences[i] = stats.Unit{Total: 1 + b[i].Total / *c.to.value - a[i].Total / *c.from.value, Weight: 1}
	}
	return stats.SerialNoise(differences) // one server ends a pair and begins the next
}

// RoundsTrustworthy judges one server's rounds together. Among so many, chance spoils a few, and the
// intervals hold their noise. A fault of the server or of the load spoils most, or loses requests.
func RoundsTrustworthy(rounds []meter.Summary) bool {
	const spoiledShare, lostShare = 0.25, 0.01
	requests, spoiled := requestsOf(rounds), 0
	for i := range rounds {
		if !rounds[i].Ended.AsPlanned() {
			return false
		}
		if !rounds[i].Verdict.Trustworthy {
			spoiled++
		}
	}
	lost := requests.Failed + requests.CutOff - requests.Cancelled
	return spoiled == 0 || float64(spoiled) <= spoiledShare*float64(len(rounds)) && float64(lost) <= lostShare*float64(requests.Sent)
}

// Precise reports whether more rounds would tell little: a change of Visible in the headline figures would be
// confirmed about nine times in ten, or the change that there is lies far beyond the noise. It looks at the
// noise and not at significance, since stopping when a test first succeeds would invent changes.
func (c *Comparison) Precise() bool {
	const (
		// With its interval at this share of a change, the change is a further 1.3 standard errors away.
		reachOfChange = 0.72
		// TTFT scatters far more than the rest, and moves far more when something changes.
		roughTTFT = 2
	)
	risk := (1 - c.Confidence) / float64(max(len(c.openRows()), 1))
	for _, s := range c.Stages {
		for _, row := range s.Rows {
			wanted := Visible
			switch {
			case row.Metric == "e2e.p50", row.Metric == "tpot.p50", c.hasThreshold(row.Metric):
			case row.Metric == "ttft.p50":
				wanted *= roughTTFT
			// At a rate, throughput is only what chance sent.
			case row.Metric != outputRate, s.A[0].Load.Asked.Rate != nil && !s.A[0].Overloaded():
				continue
			}
			if noise := row.change.paired; noise != nil && row.Caveat == nil {
				reach, _ := noise.Reach(stats.StudentT(risk, noise.Freedom))
				if reach > max(reachOfChange*math.Log1p(wanted), math.Abs(math.Log1p(row.change.size()))/2) {
					return false
				}
			}
		}
	}
	return true
}

func (c *Comparison) hasThreshold(name string) bool {
	return slices.ContainsFunc(c.Checks, func(check Check) bool { return check.Threshold.Metric == name })
}

// RequestsNeeded returns how many each round must have, for the thresholds to be judged.
func RequestsNeeded(thresholds []Threshold) (requests int, err error) {
	all := metrics()
	for _, t := range thresholds {
		i := slices.IndexFunc(all, func(m metric) bool { return m.name == t.Metric })
		if i < 0 {
			return 0, fmt.Errorf("%s is a figure of tokenmeter capacity, and not of bench", t.Metric)
		}
		if all[i].key != meter.ITL { // each request gives many gaps
			requests = max(requests, all[i].leastSamples())
		}
	}
	return requests, nil
}
