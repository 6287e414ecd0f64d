package compare

import (
	"math"
	"strings"

	"tokenmeter/internal/stats"
)

// An estimate is one run's side of a row.
type estimate struct {
	value   *float64 // nil if undefined
	samples int
	noise   *stats.Noise // nil if it cannot be told
	// needed is how many requests a stage needs, if that is why there is no noise.
	needed int
	// least and most hold the figure, noise aside. They are the value, unless that is only a bound.
	least, most float64
	// caveat says why it is only a bound, and what to do, where that is a flaw of the run.
	caveat string
}

// A change leads from one estimate to another.
type change struct {
	from, to      estimate
	lowerIsBetter bool
	absolute      bool
	// ranges says that the bounds are the whole interval.
	ranges bool
	// unlike says why the two do not measure the same thing, and what to do.
	unlike string
	// paired is the noise of the change itself, which replaces that of its two sides. It may be nil.
	paired *stats.Noise
	// apart stands in for the interval of a change that is not testable. It may be nil.
	apart test
	// unrepeated says that a side is a single run, whose noise leaves out the drift between runs.
	unrepeated bool
	// thinTail says that B's tail has too few samples, and far fewer than A's, so that it looks shorter.
	thinTail bool
}

func (p pair) change(m metric) change {
	c := change{from: p.a.estimate(m), to: p.b.estimate(m), lowerIsBetter: m.lowerIsBetter, absolute: m.name == FailedShare}
	if !c.defined() {
		return c
	}
	c.unlike, c.unrepeated = p.unlike(m), min(len(p.a.repeats), len(p.b.repeats)) == 1
	if m.key != "" {
		c.from.bound(m, "A", p.a, p.b)
		c.to.bound(m, "B", p.b, p.a)
	} else if m.name != FailedShare {
		c.from.boundRate("A", p.a, p.b)
		c.to.boundRate("B", p.b, p.a)
	}
	if c.testable() {
		c.paired = p.pairedNoise(m, c)
	} else {
		c.apart = p.apart(m, c)
	}
	eachOfA, eachOfB := c.from.samples/len(p.a.repeats), c.to.samples/len(p.b.repeats)
	c.thinTail = m.isTail() && eachOfB < m.leastSamples() && 2*eachOfB < eachOfA
	return c
}

func (c change) defined() bool { return c.from.value != nil && c.to.value != nil }

// testable reports whether a defined change has an interval.
func (c change) testable() bool {
	return c.unlike == "" && (c.ranges || c.from.noise != nil && c.to.noise != nil)
}

// size is that of a defined change. A rise from zero is infinite.
func (c change) size() float64 { return c.between(*c.from.value, *c.to.value) }

func (c change) between(a, b float64) float64 {
	if c.absolute || a == b {
		return b - a
	}
	return b/a - 1
}

// worse reports whether B is on the bad side of A, by noise or not.
func (c change) worse() bool { return c.size() != 0 && (c.size() > 0) == c.lowerIsBetter }

// span is the least and the most that a defined change can be, noise aside.
func (c change) span() (low, high float64) {
	return c.between(c.from.most, c.to.least), c.between(c.from.least, c.to.most)
}

// caveat says why a defined change is not a plain one, if it is not.
func (c change) caveat() string {
	if c.unlike != "" {
		return c.unlike
	}
	return strings.TrimSpace(c.from.caveat + " " + c.to.caveat)
}

// interval bounds a testable change, and is wrong with the given risk. Each end joins the
// two sides' reaches in its own direction, since a quantile's are lopsided.
func (c change) interval(risk float64) (low, high float64) {
	low, high = c.span()
	if c.ranges {
		return low, high
	}
	t := stats.StudentT(risk, welchFreedom(c.from.noise, c.to.noise))
	downA, upA := c.from.noise.Reach(t)
	downB, upB := c.to.noise.Reach(t)
	down, up := math.Hypot(downB, upA), math.Hypot(upB, downA)
	if c.paired != nil {
		down, up = c.paired.Reach(stoppingAllowance * stats.StudentT(risk, c.paired.Freedom))
	}

	// Zero has no logarithm. For a count of zero, Wilson's bound is t², which as a
	// share of the other side's count is the square of that side's reach.
	switch a, b := *c.from.value, *c.to.value; {
	case c.absolute:
		return max(b-a-down, -1), min(b-a+up, 1)
	case a == 0 && b == 0:
		return -1, math.Inf(1)
	case b == 0:
		return -1, max(up*up, stats.Resolution) - 1
	case a == 0:
		return 1/max(down*down, stats.Resolution) - 1, math.Inf(1)
	default:
		least := stats.Resolution
		if c.unrepeated {
			least = math.Log1p(stats.Drift)
		}
		return (1+low)*math.Exp(-max(down, least)) - 1, (1+high)*math.Exp(max(up, least)) - 1
	}
}

// beyondNoise reports whether a defined change is shown to be one.
func (c change) beyondNoise(risk float64) bool {
	switch {
	case c.unlike != "", !leavesOutZero(c.span()):
		return false
	case c.testable():
		return leavesOutZero(c.interval(risk))
	}
	return c.apart != nil && c.apart(risk)
}

func leavesOutZero(low, high float64) bool { return low > 0 || high < 0 }

// welchFreedom is the Welch-Satterthwaite approximation.
func welchFreedom(a, b *stats.Noise) float64 {
	variance := func(n *stats.Noise) float64 {
		down, up := n.Reach(2)
		return (down + up) * (down + up)
	}
	share := variance(a) / (variance(a) + variance(b))
	if math.IsNaN(share) { // neither varies, or one has no bound
		return min(a.Freedom, b.Freedom)
	}
	return 1 / (share*share/a.Freedom + (1-share)*(1-share)/b.Freedom)
}
