package benchmark

import (
	"cmp"
	"context"
)

// Limits are those of an engine's scheduler. Zero is no limit.
type Limits struct{ MaxBatch, TokenBudget, KVTokens int }

// A Guess is a rough prediction: the capacity if the Spec is of a search, and otherwise its first stage.
type Guess struct {
	Capacity float64
	Stage    Stage
}

// WhatIf is [Predict] for the profiled server under other limits. It gives use the server's own, and a function that
// guesses. No test of the model was run under other limits, so a Guess is fit only to choose what to measure.
func WhatIf(ctx context.Context, dir string, spec Spec, use func(own Limits, guess func(Limits) (Guess, error))) error {
	return withPrediction(ctx, dir, spec, Options{}, func(p *prediction) error {
		q, err := p.question(p.load, 0)
		if err != nil {
			return err
		}
		model, near := &p.profile.Model, 0.0
		use(Limits{model.MaxBatch, model.TokenBudget, model.KVTokens}, func(limits Limits) (g Guess, err error) {
			model.MaxBatch, model.TokenBudget, model.KVTokens = limits.MaxBatch, limits.TokenBudget, limits.KVTokens
			if p.search == nil {
				g.Stage, err = p.profile.Predict(ctx, q)
				return g, err
			}
			q.Plan = p.load
			g.Capacity, err = model.Capacity(ctx, *p.search, q, near)
			near = cmp.Or(near, g.Capacity) // from one load, limits that do not bind give one answer
			return g, err
		})
		return nil
	})
}
