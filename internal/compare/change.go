package compare

import (
	"math"

	"tokenmeter/internal/stats"
)

// An estimate is one run's side of a row.
type estimate struct {
	value   *float64 // nil if undefined
	samples int
	noise   *stats.Noise // nil if it cannot be told
	// needed is how many requests a stage needs, if that is why there is no noise.
	needed int
}

// A change leads from one estimate to another.
type change struct {
	from, to estimate
	absolute bool
}

func (c change) defined() bool  { return c.from.value != nil && c.to.value != nil }
func (c change) testable() bool { return c.from.noise != nil && c.to.noise != nil }

// size is that of a defined change. A rise from zero is infinite.
func (c change) size() float64 {
	a, b := *c.from.value, *c.to.value
	if c.absolute || a == b {
		return b - a
	}
	return b/a - 1
}

// interval bounds a testable change, and is wrong with the given risk. Each end joins the
// two sides' reaches in its own direction, since a quantile's are lopsided.
func (c change) interval(risk float64) (low, high float64) {
	t := stats.StudentT(risk, welchFreedom(c.from.noise, c.to.noise))
	downA, upA := c.from.noise.Reach(t)
	downB, upB := c.to.noise.Reach(t)
	down, up := math.Hypot(downB, upA), math.Hypot(upB, downA)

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
		return b/a*math.Exp(-max(down, stats.Resolution)) - 1, b/a*math.Exp(max(up, stats.Resolution)) - 1
	}
}

// beyondNoise reports whether the interval leaves out zero.
func (c change) beyondNoise(risk float64) bool {
	if !c.testable() {
		return false
	}
	low, high := c.interval(risk)
	return low > 0 || high < 0
}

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
