package compat

import (
	"encoding/json"
	"strconv"
)

// blocks is a file of AIPerf or GenAI-Perf, which has an object for each metric that is defined.
type blocks struct {
	object
	counted bool // a distribution has its count and sum
}

// A blockRow is a metric of each request.
type blockRow struct {
	key, unit string
	of        measure
}

// sharedRows are the metrics that the two tools have in common.
func sharedRows() []blockRow {
	return []blockRow{
		{"request_latency", "ms", latency},
		{"time_to_first_token", "ms", ttft},
		{"time_to_second_token", "ms", secondToken},
		{"inter_token_latency", "ms", tokenTime},
		{"output_token_throughput_per_user", "tokens/sec/user", decodeSpeed},
		{"output_sequence_length", "tokens", outputTokens},
		{"input_sequence_length", "tokens", inputTokens},
	}
}

func (b *blocks) scalar(key, unit string, value *float64) {
	if value != nil {
		b.set(key, object{{"unit", unit}, {"avg", value}})
	}
}

func (b *blocks) rows(r *Run, rows []blockRow) {
	for _, row := range rows {
		b.distribution(row.key, row.unit, r.values(row.of))
	}
}

func (b *blocks) distribution(key, unit string, values weights) {
	s := values.spread()
	if s == nil {
		return
	}
	block := newBlock(unit, s, s.percentile, 1, 5, 10, 25, 50, 75, 90, 95, 99)
	if b.counted {
		block.update(object{{"count", s.count}, {"sum", s.sum}})
	}
	b.set(key, block)
}

func newBlock(unit string, s *spread, percentile func(float64) float64, percentiles ...int) object {
	block := object{{"unit", unit}, {"avg", s.mean}}
	for _, p := range percentiles {
		block.set("p"+strconv.Itoa(p), percentile(float64(p)))
	}
	return append(block, member{"min", s.min}, member{"max", s.max}, member{"std", s.std})
}

func (b *blocks) encode() ([]byte, error) {
	text, err := json.MarshalIndent(b.object, "", "  ")
	return append(text, '\n'), err
}
