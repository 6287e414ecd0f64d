package meter

// A PrefillFit is a line through the median TTFT of trustworthy stages that differ only in their input.
type PrefillFit struct {
	Stages []int `json:"stages"`
	// TokensPerSecond and Overhead are nil unless the line fits and rises.
	TokensPerSecond *float64 `json:"prefill_tokens_per_s"`
	Overhead        *float64 `json:"overhead_ms"`
	RSquared        float64  `json:"r_squared"`
	// Alone says that requests ran one at a time. Otherwise the line includes their queueing.
	Alone bool `json:"alone"`
}

// A FitPoint is a stage as a PrefillFit sees it. Fitted is nil where no line fits.
type FitPoint struct {
	Stage          int
	UncachedTokens float64
	TTFT           float64
	Fitted         *float64
}

func newFitPoint(stages []Summary, stage int) FitPoint {
	s := &stages[stage]
	return FitPoint{Stage: stage, UncachedTokens: s.Metrics[InputTokens].P50 * (1 - valueOf(s.CachedShare)), TTFT: s.Metrics[TTFT].P50}
}

func fitPrefill(stages []Summary, indexes []int) (fit PrefillFit, ok bool) {
	var line regression
	fit.Alone = true
	for _, i := range indexes {
		s := &stages[i]
		if input := s.Metrics[InputTokens]; !s.reliable() || s.Overloaded() || s.Metrics[TTFT] == nil || input == nil || input.Source == Estimate {
			continue
		}
		p := newFitPoint(stages, i)
		line.add(p.UncachedTokens, p.TTFT)
		fit.Stages, fit.Alone = append(fit.Stages, i), fit.Alone && coordinatesOf(s).concurrency == 1
	}
	if line.n < 2 || line.spreadX() < 1 {
		return fit, false
	}
	const (
		goodFit = 0.95
		// A line that rises less than this share of TTFT over the sweep may be noise alone.
		leastRise = 0.05
	)
	fit.RSquared = line.rSquared()
	if rise := line.slope() * 2 * line.deviationX(); fit.RSquared >= goodFit && rise > leastRise*line.meanY() {
		fit.TokensPerSecond, fit.Overhead = new(1000/line.slope()), new(line.intercept())
	}
	return fit, true
}

// Points returns what the line was drawn through, given the stages of its run.
func (f *PrefillFit) Points(stages []Summary) []FitPoint {
	points := make([]FitPoint, len(f.Stages))
	for i, stage := range f.Stages {
		p := newFitPoint(stages, stage)
		if f.TokensPerSecond != nil {
			p.Fitted = new(valueOf(f.Overhead) + 1000*p.UncachedTokens / *f.TokensPerSecond)
		}
		points[i] = p
	}
	return points
}
