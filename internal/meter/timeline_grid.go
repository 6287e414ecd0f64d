package meter

import (
	"iter"
	"slices"
)

// An absorber can take in its neighbour in time.
type absorber[T any] interface {
	*T
	absorb(*T)
}

// A grid divides the run's clock into steps of one width. It doubles the width whenever it
// would outgrow its limit, so it need not know beforehand how long a stage was.
type grid[T any, P absorber[T]] struct {
	width Micros
	limit int
	first Micros // the number of steps[0], counted from the clock's zero
	steps []T
}

// cover makes room for a moment, which must not be negative.
func (g *grid[T, P]) cover(t Micros) {
	if len(g.steps) == 0 {
		g.first, g.steps = t/g.width, make([]T, 1)
	}
	last := func() Micros { return g.first + Micros(len(g.steps)) - 1 }
	for max(last(), t/g.width)-min(g.first, t/g.width) >= Micros(max(g.limit, 1)) {
		wider := make([]T, last()/2-g.first/2+1)
		for i := range g.steps {
			P(&wider[(g.first+Micros(i))/2-g.first/2]).absorb(&g.steps[i])
		}
		g.width, g.first, g.steps = 2*g.width, g.first/2, wider
	}
	switch n := t / g.width; {
	case n < g.first:
		g.first, g.steps = n, slices.Concat(make([]T, g.first-n), g.steps)
	case n > last():
		g.steps = append(g.steps, make([]T, n-last())...)
	}
}

// at returns the step of a moment that is covered. It is valid until the next cover.
func (g *grid[T, P]) at(t Micros) *T { return &g.steps[t/g.width-g.first] }

// all yields each step with its middle.
func (g *grid[T, P]) all() iter.Seq2[Micros, *T] {
	return func(yield func(Micros, *T) bool) {
		for i := range g.steps {
			if !yield((g.first+Micros(i))*g.width+g.width/2, &g.steps[i]) {
				return
			}
		}
	}
}

// An average is of values that are not negative.
type average struct {
	sum, count, max float64
}

func (a *average) add(v float64) { a.absorb(average{v, 1, v}) }

func (a *average) addValue(v Value) {
	if v.Defined {
		a.add(v.Number)
	}
}

func (a *average) absorb(other average) {
	*a = average{a.sum + other.sum, a.count + other.count, max(a.max, other.max)}
}

func (a *average) mean() *float64 { return ratio(a.sum, a.count) }

func (a *average) worst() *float64 {
	if a.count == 0 {
		return nil
	}
	return new(a.max)
}
