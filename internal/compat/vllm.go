package compat

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/meter"
)

// VLLMDate is the layout of the time in vLLM's file, and in its name.
const VLLMDate = "20060102-150405"

// VLLM is the file of vllm bench serve --save-result. What is left unset comes from the run.
type VLLM struct {
	Backend, Label, Model, Tokenizer string
	// MaxConcurrency overrides the run's, and zero is none. A run's is at most its number of requests.
	MaxConcurrency *int
	Metadata       [][2]string
	// Metrics are among VLLMMetrics, and have a mean, a median, a deviation and the Percentiles.
	Metrics     []string
	Percentiles []float64
	Detailed    bool
}

// VLLMMetrics lists the names that vLLM's --percentile-metrics takes.
func VLLMMetrics() []string {
	return []string{"ttft", "tpot", "itl", "e2el", "client_queue_time", "e2el_including_client_queue"}
}

// Render implements Format. The file is one line, so that several can be appended.
func (v VLLM) Render(r *Run) ([]byte, []string, error) {
	if v.Metrics == nil {
		v.Metrics = []string{"ttft", "tpot", "itl", "e2el"}
	}
	if v.Percentiles == nil {
		v.Percentiles = []float64{99}
	}
	arrays, peaks, err := v.perRequest(r)
	if err != nil {
		return nil, nil, err
	}
	good, notes := r.good(true)
	statistics, undefined := v.statistics(r)
	if undefined {
		notes = append(notes, "Figures that have no sample are null, where vLLM would write 0.")
	}

	file := v.setup(r)
	for _, part := range []object{vllmTotals(r, good), arrays, peaks, {{"rtfx", 0}}, statistics} { // rtfx is a rate of audio
		file.update(part)
	}
	text, err := json.Marshal(file)
	return append(text, '\n'), append(r.caveats(), notes...), err
}

func (v VLLM) setup(r *Run) object {
	s, asked := r.Summary, r.Summary.Load.Asked
	backend := cmp.Or(v.Backend, s.Protocol)
	if backend == "openai-completions" {
		backend = "openai"
	}
	model := cmp.Or(v.Model, s.Model)
	file := object{
		{"date", r.Ended().Format(VLLMDate)}, {"endpoint_type", backend}, {"backend", backend}, {"label", unlessZero(v.Label)},
		{"model_id", model}, {"tokenizer_id", cmp.Or(v.Tokenizer, model)}, {"num_prompts", len(r.requests)},
	}
	for _, pair := range v.Metadata {
		file.set(pair[0], pair[1])
	}

	var rate, burstiness any = "inf", 1
	if asked.Rate != nil {
		rate = *asked.Rate
	}
	switch asked.Arrival {
	case "gamma":
		burstiness = gjson.GetBytes(r.Manifest.Plan, "burstiness").Value()
	case "constant":
		burstiness = "inf"
	case "trace":
		burstiness = nil
	}
	if v.MaxConcurrency != nil {
		asked.Concurrency = unlessZero(*v.MaxConcurrency)
	}
	file.update(object{{"request_rate", rate}, {"burstiness", burstiness}, {"max_concurrency", asked.Concurrency}})
	return file
}

func vllmTotals(r *Run, good *float64) object {
	duration := milliseconds(new(r.duration()))
	completed, input, output := r.succeeded(), r.total(inputTokens), r.total(outputTokens)
	return object{
		{"duration", seconds(duration)}, {"completed", completed}, {"failed", float64(len(r.requests)) - *completed},
		{"total_input_tokens", input}, {"total_output_tokens", output},
		{"request_throughput", perSecond(completed, duration)}, {"request_goodput", perSecond(good, duration)},
		{"output_throughput", perSecond(output, duration)}, {"total_token_throughput", perSecond(sum(input, output), duration)},
	}
}

// queueTime is the wait for a free stream. With no rate, vLLM has every request due at the outset.
func (r *Run) queueTime(q *request) *float64 {
	return milliseconds(cmp.Or(q.wait, new(q.start-r.first)))
}

func (v VLLM) statistics(r *Run) (file object, undefined bool) {
	measures := map[string]measure{
		"ttft": ttft, "tpot": tokenTime, "e2el": latency, "client_queue_time": r.queueTime,
		"e2el_including_client_queue": func(q *request) *float64 { return sum(latency(q), r.queueTime(q)) },
	}
	for _, name := range VLLMMetrics() {
		if !slices.Contains(v.Metrics, name) {
			continue
		}
		values := r.gaps
		if name != "itl" {
			values = r.values(measures[name])
		}
		s := values.spread()
		undefined = undefined || s == nil
		set := func(statistic string, of func() float64) {
			var value *float64
			if s != nil {
				value = new(of())
			}
			file.set(statistic+"_"+name+"_ms", value)
		}
		set("mean", func() float64 { return s.mean })
		set("median", func() float64 { return s.percentile(50) })
		set("std", func() float64 { return s.std })
		for _, p := range v.Percentiles {
			set("p"+strconv.FormatFloat(p, 'f', -1, 64), func() float64 { return s.percentile(p) })
		}
	}
	return file, undefined
}

// perRequest reads the records again, for what needs each event's time or a request's text.
func (v VLLM) perRequest(r *Run) (arrays, peaks object, err error) {
	var rows []vllmRow
	counts := newSecondCounts(r)
	err = r.eachRecord(func(record *meter.Record) {
		row := vllmRow{request: newRequest(record)}
		if v.Detailed {
			row.record = record
		}
		rows = append(rows, row)
		if row.ok {
			counts.add(&row.request, record.Gaps)
		}
	})
	slices.SortStableFunc(rows, func(a, b vllmRow) int { return cmp.Compare(a.start, b.start) })
	return v.arrays(r, rows), counts.peaks(), err
}

func unlessZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
