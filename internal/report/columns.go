package report

import (
	"slices"

	"tokenmeter/internal/meter"
)

// A request is what one row of an export is made from.
type request struct {
	*meter.Record
	sample meter.Sample
}

// A column is one key of an export. Scripts depend on the names, so columns may be
// added but never changed.
type column struct {
	name string
	// value returns a string, an int, a float64, a bool, or nil for undefined.
	value func(*request) any
}

func columns() []column {
	all := []column{
		{"stage", func(r *request) any { return r.Stage }},
		{"index", func(r *request) any { return r.Index }},
		{"response_id", func(r *request) any { return unlessZero(r.ResponseID) }},
		{"outcome", func(r *request) any { return string(r.Outcome) }},
		{"status", func(r *request) any { return unlessZero(r.Status) }},
		{"error", func(r *request) any { return unlessZero(r.Error) }},
		{"finish_reason", func(r *request) any { return unlessZero(r.FinishReason) }},
		{"start_ms", func(r *request) any { return r.Start.Milliseconds() }},
	}
	// New columns go last, for scripts that count them.
	metrics := meter.Metrics()
	late := slices.IndexFunc(metrics, func(m meter.Metric) bool { return m.Key == meter.ServerLoad })
	all = append(all, perRequest(metrics[:late])...)
	all = append(all,
		column{"asked_input_tokens", func(r *request) any { return askedInput(r.Asked) }},
		column{"asked_output_tokens", func(r *request) any { return unlessZero(r.Asked.Output) }},
		column{"events", events},
		column{"timing_source", func(r *request) any { return unlessZero(string(r.Timing)) }},
		column{"resent", func(r *request) any { return r.Resent }},
	)
	return append(append(all, perRequest(metrics[late:])...),
		column{"class", func(r *request) any { return unlessZero(r.Class) }},
		column{"turn", func(r *request) any { return unlessZero(r.Turn) }},
		column{"cancelled", func(r *request) any { return r.Cancelled }},
		column{"worker", func(r *request) any { return unlessZero(r.Worker) }},
	)
}

func perRequest(metrics []meter.Metric) (all []column) {
	for _, m := range metrics {
		if m.Of != nil {
			all = append(all, metricColumns(m)...)
		}
	}
	return all
}

func metricColumns(m meter.Metric) []column {
	number := column{string(m.Key), func(r *request) any {
		if v := m.Of(&r.sample); v.Defined {
			return v.Number
		}
		return nil
	}}
	if !m.HasSource() {
		return []column{number}
	}
	source := column{string(m.Key) + "_source", func(r *request) any { return unlessZero(string(m.Of(&r.sample).Source)) }}
	return []column{number, source}
}

// events is undefined, not zero, where there was no stream to count them in.
func events(r *request) any {
	if !r.Streamed {
		return nil
	}
	return r.Events()
}

func unlessZero[T string | int](v T) any {
	var zero T
	if v == zero {
		return nil
	}
	return v
}

func askedInput(asked meter.Lengths) any {
	if asked.InputEstimated {
		return nil
	}
	return unlessZero(asked.Input)
}
