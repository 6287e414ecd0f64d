package meter

// A FitPoint is a stage as a PrefillFit sees it. Fitted is nil where no line fits.
type FitPoint struct {
	Stage          int
	UncachedTokens float64
	TTFT           float64
	Fitted         *float64
}

// Points returns what the line was drawn through, given the stages of its run.
func (f *PrefillFit) Points(stages []Summary) []FitPoint {
	points := make([]FitPoint, len(f.Stages))
	for i, stage := range f.Stages {
		s := &stages[stage]
		p := FitPoint{Stage: stage, UncachedTokens: s.Metrics[InputTokens].P50 * (1 - valueOf(s.CachedShare)), TTFT: s.Metrics[TTFT].P50}
		if f.TokensPerSecond != nil {
			p.Fitted = new(valueOf(f.Overhead) + 1000*p.UncachedTokens / *f.TokensPerSecond)
		}
		points[i] = p
	}
	return points
}
