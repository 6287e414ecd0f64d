package compare

import (
	"math"

	"github.com/DataDog/sketches-go/ddsketch"
)

// A unit is a block or a repeat. Its figure is total / weight.
type unit struct {
	total, weight float64
}

// A noise says how far a figure may be from what an endless run would give.
type noise struct {
	freedom float64 // degrees of it
	// reach gives the distances to the ends of an interval of t standard errors. They are
	// logarithms, and may be infinite, except for a share.
	reach func(t float64) (down, up float64)
}

// pool returns the figure of two or more units together, and its standard error.
// While neighbours resemble each other they are too short to be independent, and are joined.
func pool(units []unit) (figure, standardError, freedom float64) {
	const alike, leastJoined = 0.4, 5
	var all unit
	for _, u := range units {
		all = unit{all.total + u.total, all.weight + u.weight}
	}
	figure = all.total / all.weight
	var squares, products, previous float64
	for _, u := range units {
		residual := u.total - figure*u.weight
		squares, products, previous = squares+residual*residual, products+residual*previous, residual
	}
	if half := len(units) / 2; half >= leastJoined && products > alike*squares {
		joined := make([]unit, half)
		for i, u := range units {
			into := &joined[i*half/len(units)]
			into.total, into.weight = into.total+u.total, into.weight+u.weight
		}
		return pool(joined)
	}
	freedom = float64(len(units) - 1)
	return figure, math.Sqrt(squares*(freedom+1)/freedom) / all.weight, freedom
}

// meanNoise, like the others, returns nil for fewer than two units.
func meanNoise(units []unit) *noise {
	if len(units) < 2 {
		return nil
	}
	mean, standardError, freedom := pool(units)
	var relative float64
	if mean > 0 {
		relative = standardError / mean
	}
	return &noise{freedom, func(t float64) (down, up float64) { return t * relative, t * relative }}
}

// shareNoise is Wilson's interval, for as many independent requests as would vary as
// much as the units do. It has a width even where nothing failed.
func shareNoise(units []unit, share float64, requests int) *noise {
	if len(units) < 2 || requests == 0 {
		return nil
	}
	_, standardError, freedom := pool(units)
	n, variance := float64(requests), share*(1-share)
	if standardError > 0 && variance > 0 {
		n = min(n, variance/(standardError*standardError))
	}
	return &noise{freedom, func(t float64) (down, up float64) {
		pull := t * t / n
		centre, half := (share+pull/2)/(1+pull), math.Sqrt(pull*(variance+pull/4))/(1+pull)
		return max(share-centre+half, 0), max(centre+half-share, 0)
	}}
}

// quantileNoise is Woodruff's method: it finds an interval for the share of values below
// the quantile, and reads its ends off the distribution. So no block needs enough values
// for a p99 of its own, and a quantile beside a gap in the distribution spans the gap.
func quantileNoise(blocks []*ddsketch.DDSketch, quantile, value float64) *noise {
	all := newSketch()
	for _, block := range blocks {
		_ = all.MergeWith(block) // they have one accuracy
	}
	count := all.GetCount()
	at := func(rank float64) float64 {
		v, _ := all.GetValueAtQuantile(min((rank+0.5)/max(count-1, 1), 1)) // the half guards against landing just short
		return v
	}
	limit := at(math.Floor(quantile * (count - 1)))
	var units []unit
	for _, block := range blocks {
		below := unit{weight: block.GetCount()}
		block.ForEach(func(v, n float64) (stop bool) {
			if v <= limit {
				below.total += n
			}
			return false
		})
		if below.weight > 0 {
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
	return &noise{freedom, func(t float64) (down, up float64) {
		return logDistance(at(math.Floor(rank(-t))), value), logDistance(value, at(math.Ceil(rank(t))))
	}}
}

func logDistance(low, high float64) float64 {
	if low >= high {
		return 0
	}
	return math.Log(high / low)
}
