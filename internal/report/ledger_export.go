package report

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"io"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/proxy/ledger"
)

// usageFields makes a row of usage. Scripts depend on the names, so fields may be added but
// never changed.
func usageFields(q ledger.Query, g *ledger.Group) (fields []field) {
	for i, dimension := range q.By {
		fields = append(fields, field{string(dimension), unlessZero(g.Labels[i])})
	}
	var cost, costEstimated, costPartial any
	if g.Cost != nil {
		cost, costEstimated, costPartial = *g.Cost, g.CostEstimated, g.Unpriced > 0
	}
	return append(fields, []field{
		{"requests", g.Requests},
		{string(meter.InputTokens), knownTokens(g.Input)},
		{string(meter.CachedTokens), knownTokens(g.Cached)},
		{string(meter.OutputTokens), knownTokens(g.Output)},
		{"estimated_requests", g.Estimated},
		{"uncounted_requests", g.Uncounted},
		{string(meter.ReasoningTokens), knownTokens(g.Reasoning)},
		{"ok", g.OK},
		{"cut_off", g.CutOff},
		{"failed", g.Failed},
		{"cost", cost},
		{"cost_estimated", costEstimated},
		{"cost_partial", costPartial},
		{string(meter.TTFT), g.TTFT},
		{string(meter.TPOT), g.TPOT},
		{string(meter.E2E), g.E2E},
		{"quantiles_exact", !g.Sketched},
		{"cache_write_tokens", knownTokens(g.CacheWrite)},
		{"cache_write_1h_tokens", knownTokens(g.CacheWriteHour)},
	}...)
}

func knownTokens(sum ledger.Sum) any {
	if sum.Requests == 0 {
		return nil
	}
	return sum.Tokens
}

// UsageJSON writes an array with an object for each group.
func UsageJSON(w io.Writer, usage ledger.Usage) error {
	rows := make([]object, len(usage.Groups))
	for i := range rows {
		rows[i] = usageFields(usage.Query, &usage.Groups[i])
	}
	return writeJSON(w, rows, "  ")
}

// UsageCSV writes a header and the rows of UsageJSON, with columns for each distribution.
func UsageCSV(w io.Writer, usage ledger.Usage) error {
	out := csv.NewWriter(w)
	write := func(g *ledger.Group, cell func(field) string) error {
		var cells []string
		for _, f := range usageFields(usage.Query, g) {
			for _, part := range f.flattened() {
				cells = append(cells, cell(part))
			}
		}
		return out.Write(cells)
	}
	err := write(&ledger.Group{Labels: make([]string, len(usage.Query.By))}, func(f field) string { return f.name })
	for i := 0; i < len(usage.Groups) && err == nil; i++ {
		err = write(&usage.Groups[i], func(f field) string { return csvCell(f.value) })
	}
	out.Flush()
	return cmp.Or(err, out.Error())
}

func (f field) flattened() []field {
	d, ok := f.value.(*meter.Distribution)
	if !ok {
		return []field{f}
	}
	known := cmp.Or(d, &meter.Distribution{})
	parts := []field{
		{"count", known.Count}, {"mean", known.Mean},
		{"p50", known.P50}, {"p90", known.P90}, {"p95", known.P95}, {"p99", known.P99}, {"max", known.Max},
	}
	for i := range parts {
		parts[i].name = f.name + "_" + parts[i].name
		if d == nil {
			parts[i].value = nil
		}
	}
	return parts
}

// A TraceWriter writes a Mooncake trace, a line for each request.
type TraceWriter struct {
	out     *bufio.Writer
	encoder *json.Encoder
}

// NewTraceWriter returns a TraceWriter, which must be flushed.
func NewTraceWriter(w io.Writer) TraceWriter {
	out := bufio.NewWriter(w)
	return TraceWriter{out, json.NewEncoder(out)}
}

// Write writes one line.
func (t TraceWriter) Write(request ledger.TraceRequest) error { return t.encoder.Encode(request) }

// Flush writes what is buffered.
func (t TraceWriter) Flush() error { return t.out.Flush() }
