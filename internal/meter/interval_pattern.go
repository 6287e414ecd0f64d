package meter

// A pattern is how far figures may be off, as shares, because of where a closed loop's streams stand in
// relation to each other. That decides whose prompts are read together. It changes over more lives than a
// run has, so it is in every block alike. The shares are the largest that were usual in the truth suite.
type pattern struct {
	rates   float64
	medians map[Key]float64
}

func (c *course) pattern(s *Summary) pattern {
	const (
		// Answers of like length keep their distances, and so do conversations with pauses of like length.
		likeLengths                          = 0.05
		drifting, frozen, inBunches, unknown = 0.05, 0.12, 0.1, 0.07
	)
	ttft, e2e, output := s.Metrics[TTFT], s.Metrics[E2E], s.Metrics[OutputTokens]
	if c.stage.Rate > 0 || c.stage.Concurrency < 2 || e2e == nil || output == nil {
		return pattern{}
	}
	switch {
	case c.stage.Conversations:
		return pattern{unknown, map[Key]float64{TTFT: frozen, TPOT: unknown, E2E: unknown}}
	case ttft == nil:
		// Whole answers give the ramp nothing to keep time by, so their streams may have joined in a bunch.
		return pattern{rates: unknown, medians: map[Key]float64{E2E: unknown}}
	case output.variation() > likeLengths:
		return pattern{medians: map[Key]float64{TTFT: drifting}}
	case 3*ttft.P50 < e2e.P50:
		return pattern{medians: map[Key]float64{TTFT: frozen}}
	}
	// Behind a queue, the first streams to join took all the places in the batch, which free up in a bunch ever after.
	// The work then comes in waves, of which a window may hold a part.
	waves := s.Window / ((e2e.P50 - ttft.P50) / 1e3)
	return pattern{min(1/(2*waves), inBunches), map[Key]float64{TTFT: frozen, TPOT: inBunches}}
}
