package sim

import (
	"strconv"
	"time"
)

func llamaDialect() metricsDialect {
	return metricsDialect{table: llamaMetrics, number: sixDigits, adjust: func(s *site, page route) route {
		if s.cfg.NoMetrics {
			return route{query: func([]byte) (any, *apiError) {
				return nil, newError(errNotSupported, "This server does not support metrics endpoint. Start it with `--metrics`")
			}}
		}
		page.public = false
		// Despite its name, the header holds microseconds on a clock of the server's own.
		page.header.Set("Process-Start-Time-Unix", strconv.FormatInt(s.started.UnixMicro(), 10))
		return page
	}}
}

func sixDigits(value float64) string { return strconv.FormatFloat(value, 'g', 6, 64) }

// llamaMetrics follows build 9222, which has no count of cached tokens.
func llamaMetrics(*Config) []metric {
	wholeMS := func(phase func(*generation) time.Duration) func(*generation) float64 {
		return func(g *generation) float64 { return phase(g).Truncate(time.Millisecond).Seconds() }
	}
	rate := func(tokens, seconds metric) func(load) float64 {
		return func(load) float64 {
			if seconds.value() == 0 {
				return 0
			}
			return tokens.value() / seconds.value()
		}
	}
	prompt := counter("llamacpp:prompt_tokens_total", "Input tokens that were not cached.", atFirstToken, computedTokens)
	promptTime := counter("llamacpp:prompt_seconds_total", "Time in prefill.", atFirstToken, wholeMS((*generation).prefillTime))
	output := counter("llamacpp:tokens_predicted_total", "Output tokens.", atSuccess, outputTokens)
	outputTime := counter("llamacpp:tokens_predicted_seconds_total", "Time in decoding.", atSuccess, wholeMS((*generation).decodeTime))
	longest := counter("llamacpp:n_tokens_max", "The most tokens that a slot has held.", atEveryStep,
		func(g *generation) float64 { return float64(g.inputTokens + g.produced - 1) })
	longest.isPeak = true
	return []metric{
		prompt, promptTime, output, outputTime, longest,
		gauge("llamacpp:prompt_tokens_seconds", "Input tokens per second of prefill.", rate(prompt, promptTime)),
		gauge("llamacpp:predicted_tokens_seconds", "Output tokens per second of decoding.", rate(output, outputTime)),
		gauge("llamacpp:requests_processing", "Requests in a slot.", func(l load) float64 { return float64(l.seated) }),
		gauge("llamacpp:requests_deferred", "Requests waiting for a slot.", func(l load) float64 { return float64(l.inLine) }),
	}
}
