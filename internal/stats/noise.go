// Package stats says how far a figure may be from what an endless run would give. Requests
// share queues and batches, so its units are blocks of them, or whole runs.
package stats

import (
	"math"

	"github.com/DataDog/sketches-go/ddsketch"
	"gonum.org/v1/gonum/mathext"
)

// Resolution is the least that an interval reaches on either side. A trustworthy run may
// have this much error of the client's own, however steady its server.
const Resolution = 0.01

// Drift is the least that it reaches with no repeats, since one run cannot see how a server drifts from one run to the next.
const Drift = 0.025

// NewSketch returns an empty block for QuantileNoise.
func NewSketch() *ddsketch.DDSketch {
	const accuracy = Resolution / 10
	sketch, _ := ddsketch.NewDefaultDDSketch(accuracy) // fails only for an accuracy outside (0, 1)
	return sketch
}

// StudentT returns the value that Student's t exceeds, in either direction, with the given risk.
func StudentT(risk, freedom float64) float64 {
	x := mathext.InvRegIncBeta(freedom/2, 0.5, risk)
	return math.Sqrt(freedom * (1 - x) / x)
}

// A Unit is a block or a repeat. Its figure is Total / Weight.
type Unit struct {
	Total, Weight float64
}

// A Noise says how far a figure may be from what an endless run would give.
type Noise struct {
	Freedom float64 // degrees of it
	// Reach gives the distances to the ends of an interval of t standard errors. They are
	// logarithms, and may be infinite, except for a share.
	Reach func(t float64) (down, up float64)
}

// pool returns the figure of two or more units together, and its standard error.
// While neighbours resemble each other they are too short to be independent, and are joined.
func pool(units []Unit) (figure, standardError, freedom float64) {
	const alike, leastJoined = 0.4, 5
	all, squares, products := residuals(units)
	if half := len(units) / 2; half >= leastJoined && products > alike*squares {
		joined := make([]Unit, half)
		for i, u := range units {
			into := &joined[i*half/len(units)]
			into.Total, into.Weight = into.Total+u.Total, into.Weight+u.Weight
		}
		return pool(joined)
	}
	freedom = float64(len(units) - 1)
	return all.Total / all.Weight, math.Sqrt(squares*(freedom+1)/freedom) / all.Weight, freedom
}

// residuals returns the sum of the units, that of their residuals' squares, and that of the products of neighbouring ones.
func residuals(units []Unit) (all Unit, squares, products float64) {
	for _, u := range units {
		all = Unit{all.Total + u.Total, all.Weight + u.Weight}
	}
	var previous float64
	for _, u := range units {
		residual := u.Total - all.Total/all.Weight*u.Weight
		squares, products, previous = squares+residual*residual, products+residual*previous, residual
	}
	return all, squares, products
}

// MeanNoise returns nil for fewer than two units, as the others do.
func MeanNoise(units []Unit) *Noise {
	if len(units) < 2 {
		return nil
	}
	mean, standardError, freedom := pool(units)
	var relative float64
	if mean > 0 {
		relative = standardError / mean
	}
	return &Noise{freedom, func(t float64) (down, up float64) { return t * relative, t * relative }}
}

// SerialNoise is MeanNoise for units that each share some noise with the next, if too little for them to be joined.
func SerialNoise(units []Unit) *Noise {
	noise := MeanNoise(units)
	if noise == nil || noise.Freedom < float64(len(units)-1) {
		return noise
	}
	_, squares, products := residuals(units)
	if squares == 0 {
		return noise
	}
	// Residuals from their own mean understate a correlation by one over their number.
	reach, wider := noise.Reach, math.Sqrt(1+2*max(products/squares+1/float64(len(units)), 0))
	noise.Reach = func(t float64) (down, up float64) { return reach(wider * t) }
	return noise
}

// ShareNoise is Wilson's interval, for as many independent requests as would vary as
// much as the units do. It has a width even where nothing failed.
func ShareNoise(units []Unit, share float64, requests int) *Noise {
	if len(units) < 2 || requests == 0 {
		return nil
	}
	_, standardError, freedom := pool(units)
	n, variance := float64(requests), share*(1-share)
	if standardError > 0 && variance > 0 {
		n = min(n, variance/(standardError*standardError))
	}
	return &Noise{freedom, func(t float64) (down, up float64) {
		pull := t * t / n
		centre, half := (share+pull/2)/(1+pull), math.Sqrt(pull*(variance+pull/4))/(1+pull)
		return max(share-centre+half, 0), max(centre+half-share, 0)
	}}
}

// QuantileNoise is Woodruff's method: it finds an interval for the share of values below
// the quantile, and reads its ends off the distribution. So no block needs enough values
// for a p99 of its own, and a quantile beside a gap in the distribution spans the gap.
func QuantileNoise(blocks []*ddsketch.DDSketch, quantile, value float64) *Noise {
	all := NewSketch()
	for _, block := range blocks {
		_ = all.MergeWith(block) // they have one accuracy
	}
	count := all.GetCount()
	at := func(rank float64) float64 {
		v, _ := all.GetValueAtQuantile(min((rank+0.5)/max(count-1, 1), 1)) // the half guards against landing just short
		return v
	}
	limit := at(math.Floor(quantile * (count - 1)))
	var units []Unit
	for _, block := range blocks {
		below := Unit{Weight: block.GetCount()}
		block.ForEach(func(v, n float64) (stop bool) {
			if v <= limit {
				below.Total += n
			}
			return false
		})
		if below.Weight > 0 {
			units = append(units, below)
		}
	}
	if len(units) < 2 {
		return nil
	}
	_, standardError, freedom := pool(units)
	// Ties can make the blocks agree better than independent values would.
	variance := quantile * (1 - quantile)
	standardError = max(standardError, math.Sqrt(variance/count))
	// Moving the odds, and not the share, keeps it between 0 and 1.
	rank := func(t float64) float64 {
		return (count - 1) / (1 + (1-quantile)/quantile*math.Exp(-t*standardError/variance))
	}
	return &Noise{freedom, func(t float64) (down, up float64) {
		return logDistance(at(math.Floor(rank(-t))), value), logDistance(value, at(math.Ceil(rank(t))))
	}}
}

func logDistance(low, high float64) float64 {
	if low >= high {
		return 0
	}
	return math.Log(high / low)
}
