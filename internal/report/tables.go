package report

import (
	"tokenmeter/internal/meter"
)

// A table has a row for each metric of one unit.
type table struct {
	header row
	rows   []row
	// footer says what the rows leave out, and why.
	footer []remark
}

type row struct {
	name, note string
	cells      []string
	// instead stands in the place of the cells that the row lacks.
	instead string
}

// A statistic is a column of a table.
type statistic struct {
	name string
	of   func(*meter.Distribution) float64
}

func (c statistic) cell(d *meter.Distribution, estimated bool) string {
	if d == nil {
		return undefined
	}
	return marked(figure(c.of(d)), estimated)
}

// in writes the statistic of one of a stage's metrics, with its marks.
func (c statistic) in(s *meter.Summary, key meter.Key) string {
	return bounded(s, key, c.cell(s.Metrics[key], estimated(s, key)))
}

func mean() statistic {
	return statistic{"mean", func(d *meter.Distribution) float64 { return d.Mean }}
}

func p50() statistic { return statistic{"p50", func(d *meter.Distribution) float64 { return d.P50 }} }
func p99() statistic { return statistic{"p99", func(d *meter.Distribution) float64 { return d.P99 }} }

// Both sets of columns run from the typical to the worst, which for a speed is the lowest.

func latencyColumns() []statistic {
	return []statistic{
		mean(), p50(),
		{"p90", func(d *meter.Distribution) float64 { return d.P90 }},
		p99(),
		{"max", func(d *meter.Distribution) float64 { return d.Max }},
	}
}

func speedColumns() []statistic {
	return []statistic{
		mean(), p50(),
		{"p10", func(d *meter.Distribution) float64 { return d.P10 }},
		{"p1", func(d *meter.Distribution) float64 { return d.P1 }},
		{"min", func(d *meter.Distribution) float64 { return d.Min }},
	}
}

func headerRow(title string, columns []statistic) row {
	r := row{name: title}
	for _, column := range columns {
		r.cells = append(r.cells, column.name)
	}
	return r
}

func metricRow(s *meter.Summary, key meter.Key, note string, columns []statistic) row {
	r := row{name: meter.Lookup(key).Label, note: note}
	for _, column := range columns {
		r.cells = append(r.cells, column.in(s, key))
	}
	return r
}

func tables(s *meter.Summary) []table {
	if s.Requests.OK == 0 && s.Metrics[meter.TTFT] == nil {
		if s.Overloaded() {
			return []table{{footer: []remark{{tone: caution, text: noneFinished}}}}
		}
		return []table{{footer: []remark{{tone: bad, text: "No request succeeded, so there are no latencies or speeds."}}}}
	}
	all := []table{latencyTable(s)}
	if speeds := speedTable(s); len(speeds.rows) > 0 {
		all = append(all, speeds)
	}
	return append(all, groupTables(s)...)
}

func latencyTable(s *meter.Summary) table {
	columns := latencyColumns()
	t := table{header: headerRow("Latency, ms", columns), footer: omissions(s)}
	for _, line := range []struct {
		key  meter.Key
		note string
		// An expected row shows its dashes; any other is left out when undefined.
		expected bool
	}{
		{meter.TTFT, "", streamed(s)},
		{meter.FirstAnswer, "", s.Metrics[meter.TTFT] != nil && s.Requests.OK > 0},
		{meter.TPOT, "(last - first) / (tokens - 1)", streamed(s)},
		{meter.ITL, "every gap between events", false},
		{meter.Stall, "a request's longest gap", false},
		{meter.E2E, "", true},
		{meter.ConnectTime, "", false},
		{meter.WaitTime, "from due to start", false},
		{meter.TTFTFromDue, "", false},
		{meter.E2EFromDue, "", false},
		{meter.ServerLoad, "", false},
		{meter.ServerQueue, "", false},
		{meter.ServerPrefill, "", false},
		{meter.ServerDecode, "", false},
	} {
		if line.key == meter.FirstAnswer && answersAtOnce(s) {
			continue
		}
		if line.expected || s.Metrics[line.key] != nil {
			t.rows = append(t.rows, metricRow(s, line.key, line.note, columns))
		}
	}
	return t
}

// answersAtOnce reports whether the first answer would only repeat TTFT. The two
// need not be equal for that: a request that was cut off is in TTFT alone.
func answersAtOnce(s *meter.Summary) bool {
	const noticeable = 1.01
	ttft, answer := s.Metrics[meter.TTFT], s.Metrics[meter.FirstAnswer]
	return ttft != nil && answer != nil && answer.Count >= s.Requests.OK &&
		answer.Mean <= noticeable*ttft.Mean && answer.Max <= noticeable*ttft.Max
}

func omissions(s *meter.Summary) []remark {
	var remarks []remark
	if !streamed(s) && s.BatchSize == 0 {
		remarks = append(remarks, remark{tone: quiet, text: "Without streaming there is no TTFT, TPOT or ITL."})
	}
	if n := s.Requests.Failed; n > 0 {
		remarks = append(remarks, remark{tone: bad, text: "Left out: " + plural(n, "request") + " that failed."})
	}
	if n := s.Requests.CutOff; n > 0 {
		text := "Left out: " + plural(n, "request") + " cut off"
		if streamed(s) {
			text += ", except for any TTFT"
		}
		remarks = append(remarks, remark{tone: caution, text: text + "."})
	}
	return remarks
}

func speedTable(s *meter.Summary) table {
	columns := speedColumns()
	t := table{header: headerRow("Speed of a request, tokens/s", columns)}
	for _, key := range []meter.Key{meter.PrefillSpeed, meter.DecodeSpeed, meter.E2ESpeed} {
		d := s.Metrics[key]
		if d == nil {
			continue
		}
		note := joined(string(d.Source))
		switch {
		case estimated(s, key):
			note += ", estimate"
		case key == meter.PrefillSpeed && d.Source == meter.Client:
			note += ", from TTFT"
		}
		t.rows = append(t.rows, metricRow(s, key, note, columns))
	}
	return t
}
