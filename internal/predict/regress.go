package predict

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"
)

// With the steps of a replay held still, each span is a sum of terms and of the Front's three parts.
// A regression finds their weights.
type regression struct {
	spans []span
	// step is the time of the lightest step, in milliseconds.
	step  float64
	terms []Term
	// columns has the units in each span of the Front's parts, and then of each term. What they must add up to is target.
	columns [][]float64
	target  []float64
}

const frontParts = 3

// slowestTokenizer is in milliseconds a token.
const slowestTokenizer = 0.02

func newRegression(all []span, cost Cost, step float64) *regression {
	spans := slices.DeleteFunc(slices.Clone(all), func(s span) bool { return s.kind == stall })
	g := &regression{spans: spans, step: step, terms: cost.Terms, target: make([]float64, len(spans))}
	for range frontParts {
		g.columns = append(g.columns, make([]float64, len(spans)))
	}
	for i := range spans {
		s := &spans[i]
		s.locate()
		if g.target[i] = s.took; s.call != nil {
			g.target[i] += (s.call.sent - s.call.frontFrom).Milliseconds()
			g.columns[0][i], g.columns[1][i], g.columns[2][i] = 1, float64(s.call.frontRequests), float64(s.call.frontTokens)
		}
	}
	for i := range cost.Terms {
		g.columns = append(g.columns, sumOver(spans, func(s Step) float64 { return cost.units(&cost.Terms[i], s) }))
	}
	return g
}

// allFolds leaves no span out.
const allFolds = -1

// solve returns the weights that fit the spans outside a fold, beginning from how far off each span is.
func (g *regression) solve(misses []float64, leftOut, rounds int) (weights []float64) {
	n := len(g.columns)
	gram, moments, trust, scaled := mat.NewSymDense(n, nil), make([]float64, n), make([]float64, len(g.spans)), make([]float64, len(g.spans))
	for range rounds {
		for i := range g.spans {
			if s := &g.spans[i]; s.fold != leftOut {
				trust[i] = s.weight / (1 + misses[i]*misses[i]) / ((s.took + g.step) * (s.took + g.step))
			}
		}
		for i, column := range g.columns {
			floats.MulTo(scaled, column, trust)
			moments[i] = floats.Dot(scaled, g.target)
			for j := range i + 1 {
				gram.SetSym(i, j, floats.Dot(scaled, g.columns[j]))
			}
		}
		// A front end that seems slower than any tokenizer has been given the engine's own work on the prompt.
		if weights = nonNegative(gram, moments); weights[frontParts-1] > slowestTokenizer {
			for j := range n {
				gram.SetSym(frontParts-1, j, 0)
			}
			weights = nonNegative(gram, moments)
		}
		misses = g.misses(weights)
	}
	return weights
}

func (g *regression) misses(weights []float64) []float64 {
	misses := make([]float64, len(g.spans))
	for j, weight := range weights {
		floats.AddScaled(misses, weight, g.columns[j])
	}
	for i := range misses {
		misses[i] = g.spans[i].miss(misses[i]-g.target[i]+g.spans[i].took, g.step)
	}
	return misses
}

// replayMisses are those of the model that was replayed.
func (g *regression) replayMisses() []float64 {
	misses := make([]float64, len(g.spans))
	for i := range misses {
		misses[i] = g.spans[i].miss(g.spans[i].predicted(), g.step)
	}
	return misses
}

func (g *regression) loss(weights []float64, fold int) (total float64) {
	for i, miss := range g.misses(weights) {
		if fold == allFolds || g.spans[i].fold == fold {
			total += g.spans[i].weight * loss(miss)
		}
	}
	return total
}

// heldOutLoss is that of each half of the spans, under weights from the other half.
func (g *regression) heldOutLoss() (total float64) {
	for fold := range 2 {
		total += g.loss(g.solve(g.replayMisses(), fold, 3), fold)
	}
	return total
}

// apply gives a model the weights, and drops the terms that have none.
func (g *regression) apply(m *Model, weights []float64) {
	m.Front, m.Cost.Terms = Front{weights[0], weights[1], weights[2]}, nil
	for i, t := range g.terms {
		if t.Weight = weights[frontParts+i]; t.Weight > 0 {
			m.Cost.Terms = append(m.Cost.Terms, t)
		}
	}
}

// fitRoofline searches for the one that fits best, as the regression's last term.
func (g *regression) fitRoofline(from Roofline, evaluations int) Roofline {
	// The term's weight can make up for any scale, so the search could run off past what a stored profile may hold.
	const mostFactor, mostNorm = 1e6, 24
	at := func(x []float64) Roofline {
		factor := func(i int) float64 { return min(math.Exp(x[i]), mostFactor) }
		return Roofline{factor(0), factor(1), factor(2), min(1+factor(3), mostNorm)}
	}
	misses := g.replayMisses()
	problem := optimize.Problem{Func: func(x []float64) float64 {
		g.columns[len(g.columns)-1] = sumOver(g.spans, at(x).of)
		return g.loss(g.solve(misses, allFolds, 2), allFolds)
	}}
	start := []float64{math.Log(from.Context), math.Log(from.Token), math.Log(from.Pair), math.Log(from.Norm - 1)}
	result, err := optimize.Minimize(problem, start, &optimize.Settings{FuncEvaluations: evaluations}, &optimize.NelderMead{SimplexSize: 0.7})
	if err != nil {
		return from
	}
	return at(result.X)
}

// nonNegative solves normal equations for weights of which none is below zero, by Lawson and Hanson's method.
// No work makes a step quicker, and that keeps a curve from following noise.
func nonNegative(gram *mat.SymDense, moments []float64) []float64 {
	const ridge, negligible = 1e-9, 1e-7
	n := len(moments)
	weights, scale := make([]float64, n), make([]float64, n)
	for i := range n {
		if own := gram.At(i, i); own > 0 {
			scale[i] = 1 / math.Sqrt(own)
		}
	}
	at := func(i, j int) float64 { return gram.At(i, j) * scale[i] * scale[j] }
	var active []int
	solve := func() []float64 {
		part, right := mat.NewSymDense(len(active), nil), mat.NewVecDense(len(active), nil)
		for a, i := range active {
			right.SetVec(a, moments[i]*scale[i])
			for b, j := range active[:a] {
				part.SetSym(a, b, at(i, j))
			}
			part.SetSym(a, a, 1+ridge)
		}
		var factors mat.Cholesky
		if !factors.Factorize(part) {
			return make([]float64, len(active))
		}
		_ = factors.SolveVecTo(right, right) // it warns only of terms that are nearly alike, and either will do
		return right.RawVector().Data
	}
	for range 3 * n {
		next, steepest := -1, negligible
		for i := range n {
			slope := moments[i] * scale[i]
			for _, j := range active {
				slope -= at(i, j) * weights[j]
			}
			if slope > steepest && !slices.Contains(active, i) {
				next, steepest = i, slope
			}
		}
		if next < 0 {
			break
		}
		for active = append(active, next); len(active) > 0; {
			wanted, share, stops := solve(), 1.0, -1
			for a, i := range active {
				if own := weights[i] / max(weights[i]-wanted[a], math.SmallestNonzeroFloat64); wanted[a] <= 0 && own <= share {
					share, stops = own, a
				}
			}
			for a, i := range active {
				weights[i] += share * (wanted[a] - weights[i])
			}
			if stops < 0 {
				break
			}
			weights[active[stops]], active = 0, slices.Delete(active, stops, stops+1)
		}
	}
	floats.Mul(weights, scale)
	return weights
}
