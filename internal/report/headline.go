package report

import (
	"slices"
	"strings"

	"tokenmeter/internal/meter"
)

const (
	estimateLegend = estimateMark + " marks an estimate, or a figure that rests on estimated token counts"
	boundLegend    = atLeastMark + " and " + atMostMark + " mark bounds: under overload, a longer run could be slower still"
	intervalLegend = "Under a figure is its 95% interval: where an endless run would put it"
)

// A headline is one of the few figures that lead. Its interval is empty if it is unknown.
type headline struct {
	label, value, interval string
}

func headlines(s *meter.Summary) []headline {
	ttft, e2e := waits(s)
	latency := func(key meter.Key, of statistic) headline {
		return headline{meter.Lookup(key).Label + " " + of.name, withUnit(of.in(s, key), "ms"), latencyInterval(s, key, of, 1)}
	}
	rate := throughputOf(s)
	rates := []headline{
		{"Output tokens/s", rate.figure(), rate.interval},
		{"Requests/s", optional(s.RequestsPerSecond, false), interval(s, "requests_per_s", 1)},
	}
	if s.BatchSize > 0 {
		rates = []headline{
			{"Input tokens/s", optional(s.InputTokensPerSecond, s.RatesEstimated), interval(s, "input_tokens_per_s", 1)},
			{"Texts/s", rate.figure(), rate.interval},
		}
	}
	if !streamed(s) {
		return append(rates, latency(e2e, p50()), latency(e2e, p99()))
	}
	return append(rates, latency(ttft, p50()), latency(meter.TPOT, p50()))
}

// interval writes that of a figure, in a unit so many times as small. It is empty if it is unknown.
func interval(s *meter.Summary, name string, scale float64) string {
	span, known := s.Intervals[name]
	if !known {
		return ""
	}
	if tooWide := 100.0; span.High > tooWide*span.Low {
		return "too few to tell"
	}
	return figure(scale*span.Low) + " to " + figure(scale*span.High)
}

func latencyInterval(s *meter.Summary, key meter.Key, of statistic, scale float64) string {
	if s.Overloaded() || s.Metrics[key] == nil {
		return ""
	}
	return interval(s, strings.TrimSuffix(string(key), "_ms")+"."+of.name, scale)
}

func hasIntervals(headlines []headline) bool {
	return slices.ContainsFunc(headlines, func(h headline) bool { return h.interval != "" })
}

func intervalLegends(headlines []headline) []remark {
	if !hasIntervals(headlines) {
		return nil
	}
	return []remark{{tone: quiet, text: intervalLegend}}
}

// bounded marks a figure of an overloaded stage: its times are lower bounds, and so the speeds
// of its requests are upper ones.
func bounded(s *meter.Summary, key meter.Key, number string) string {
	if !s.Overloaded() || number == undefined {
		return number
	}
	return map[meter.Unit]string{meter.Milliseconds: atLeastMark, meter.TokensPerSecond: atMostMark}[meter.Lookup(key).Unit] + number
}

// markLegends explain the marks that the stages' figures have.
func markLegends(stages ...meter.Summary) (legends []remark) {
	if slices.ContainsFunc(stages, func(s meter.Summary) bool {
		return s.RatesEstimated || estimated(&s, meter.InputTokens) || estimated(&s, meter.OutputTokens)
	}) {
		legends = append(legends, remark{tone: caution, text: estimateLegend})
	}
	if slices.ContainsFunc(stages, func(s meter.Summary) bool {
		return s.Overloaded() && (s.Requests.OK > 0 || s.Metrics[meter.TTFT] != nil)
	}) {
		legends = append(legends, remark{tone: caution, text: boundLegend})
	}
	return legends
}
