package compat

import "fmt"

// GenAIPerf is GenAI-Perf's profile_export_genai_perf.json.
type GenAIPerf struct{}

// Render implements Format.
func (GenAIPerf) Render(r *Run) ([]byte, []string, error) {
	var file blocks
	duration, succeeded := milliseconds(new(r.answered())), r.succeeded()
	good, notes := r.good(false)
	file.scalar("request_throughput", "requests/sec", perSecond(succeeded, duration))
	file.scalar("request_goodput", "requests/sec", perSecond(good, duration))
	file.scalar("request_count", "count", succeeded)
	file.scalar("output_token_throughput", "tokens/sec", perSecond(r.total(outputTokens), duration))
	file.rows(r, sharedRows())

	s, stimulus := r.Summary, object{{"concurrency", r.Summary.Load.Asked.Concurrency}}
	if rate := s.Load.Asked.Rate; rate != nil {
		stimulus = object{{"request_rate", rate}}
	}
	file.set("input_config", object{
		{"model_names", []string{s.Model}},
		{"endpoint", object{{"url", r.Manifest.Target.URL}, {"streaming", s.Stream}}},
		{"perf_analyzer", object{{"stimulus", stimulus}}},
	})
	if failed := len(r.requests) - int(*succeeded); failed > 0 {
		notes = append(notes, fmt.Sprintf("This format has no place for failures, of which there were %d.", failed))
	}
	text, err := file.encode()
	return text, append(r.caveats(), notes...), err
}
