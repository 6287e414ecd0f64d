package sim

import "time"

// This file holds what each engine adds to the last object of a chat or a completion.
// The totals have "usage" only if it is due.

// addVLLMMetrics is the work of --enable-per-request-metrics.
func addVLLMMetrics(totals object, g *generation, _ bool) {
	if totals["usage"] == nil {
		return
	}
	totals["metrics"] = object{
		"queue_time_ms":          milliseconds(g.queued),
		"time_to_first_token_ms": milliseconds(g.prefillTime()),
		"generation_time_ms":     milliseconds(g.decodeTime()),
		"mean_itl_ms":            msPerToken(g.decodeTime(), g.tokens-1),
		"tokens_per_second":      perSecond(g.tokens, g.prefillTime()+g.decodeTime()),
	}
}

func addSGLangReasoning(totals object, g *generation, _ bool) {
	if usage, ok := totals["usage"].(object); ok {
		usage["reasoning_tokens"] = g.reasoning
	}
}

func addLlamaTimings(totals object, g *generation, _ bool) { totals["timings"] = llamaTimings(g) }

func addGroqTimes(totals object, g *generation, stream bool) {
	usage, ok := totals["usage"].(object)
	if !ok {
		usage = bareUsage(g)
	}
	addHostedTimes(usage, g)
	if stream {
		totals["x_groq"] = object{"usage": usage}
	}
}

func addCerebrasTimes(totals object, g *generation, _ bool) {
	times := object{"created": unixSeconds(g.arrived)}
	addHostedTimes(times, g)
	totals["time_info"] = times
}

func addHostedTimes(into object, g *generation) {
	into["queue_time"] = g.queued.Seconds()
	into["prompt_time"] = g.prefillTime().Seconds()
	into["completion_time"] = g.decodeTime().Seconds()
	into["total_time"] = (g.prefillTime() + g.decodeTime()).Seconds()
}

// perSecond is nil, and so null, if no time passed.
func perSecond(tokens int, took time.Duration) *float64 {
	if took <= 0 {
		return nil
	}
	return new(float64(tokens) / took.Seconds())
}

// msPerToken is nil if there are no tokens.
func msPerToken(took time.Duration, tokens int) *float64 {
	if tokens <= 0 {
		return nil
	}
	return new(milliseconds(took) / float64(tokens))
}

func unixSeconds(at time.Time) float64 { return float64(at.UnixMicro()) / 1e6 }
