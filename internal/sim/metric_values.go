package sim

// This file holds what the dialects' tables are made of: the amounts of a request, the
// filters on requests, the levels of the engine, and series of bounds.

func one(*generation) float64 { return 1 }

func inputTokens(g *generation) float64    { return float64(g.inputTokens) }
func cachedTokens(g *generation) float64   { return float64(g.cachedTokens) }
func computedTokens(g *generation) float64 { return float64(g.inputTokens - g.cachedTokens) }
func acceptedTokens(g *generation) float64 { return float64(g.stepTokens - 1) }
func draftedTokens(g *generation) float64  { return float64(g.engine.cfg.DraftTokens) }
func stepTokens(g *generation) float64     { return asOutput(g, g.stepTokens) }
func outputTokens(g *generation) float64   { return asOutput(g, g.produced) }

func asOutput(g *generation, tokens int) float64 {
	if g.embeds {
		return 0
	}
	return float64(tokens)
}

func queueSeconds(g *generation) float64      { return g.queued.Seconds() }
func prefillSeconds(g *generation) float64    { return g.prefillTime().Seconds() }
func firstTokenSeconds(g *generation) float64 { return g.firstToken.Sub(g.arrived).Seconds() }
func gapSeconds(g *generation) float64        { return g.gap.Seconds() }
func decodeSeconds(g *generation) float64     { return g.decodeTime().Seconds() }
func inferenceSeconds(g *generation) float64  { return (g.totalTime() - g.queued).Seconds() }
func totalSeconds(g *generation) float64      { return g.totalTime().Seconds() }

// secondsPerToken is zero for an answer of one token.
func secondsPerToken(g *generation) float64 { return decodeSeconds(g) / float64(max(g.produced-1, 1)) }

func stopped(g *generation) bool      { return g.stopped }
func reachedLimit(g *generation) bool { return !g.stopped }

func failedAs(cause failure) func(*generation) bool {
	return func(g *generation) bool { return g.failure == cause }
}

func running(l load) float64     { return float64(l.running) }
func waiting(l load) float64     { return float64(l.waiting) }
func kvShare(l load) float64     { return float64(l.kvUsed) / float64(l.kvTokens) }
func preemptions(l load) float64 { return float64(l.preemptions) }

func constant(value float64) func(load) float64 { return func(load) float64 { return value } }

// geometric returns bounds that grow by a factor.
func geometric(first, factor float64, count int) []float64 {
	bounds := make([]float64, count)
	for i := range bounds {
		bounds[i], first = first, first*factor
	}
	return bounds
}

// linear returns the bounds from first to last.
func linear(first, last, step float64) (bounds []float64) {
	for i := 0.0; first+i*step <= last; i++ {
		bounds = append(bounds, first+i*step)
	}
	return bounds
}
