package report

import (
	"strconv"
	"strings"

	"tokenmeter/internal/meter"
)

func groupTables(s *meter.Summary) (tables []table) {
	if len(s.Classes) > 0 {
		tables = append(tables, groupTable("By class", s, s.Classes))
	}
	if len(s.Turns) > 0 {
		tables = append(tables, groupTable("By turn", s, s.Turns))
	}
	return tables
}

func groupTable(title string, s *meter.Summary, groups []meter.Group) table {
	t := table{header: row{name: title + ", p50 in ms", cells: []string{"ok", "input", "TTFT", "TPOT", "e2e"}}}
	median := func(key meter.Key, d *meter.Distribution) string {
		return bounded(s, key, p50().cell(d, estimated(s, key)))
	}
	for _, g := range groups {
		name := g.Class
		if g.Turn > 0 {
			name = "Turn " + strconv.Itoa(g.Turn)
		}
		var notes []string
		if lost := g.Requests.Sent - g.Requests.OK; lost > 0 {
			notes = append(notes, grouped(lost)+" not ok")
		}
		if g.CachedShare != nil && *g.CachedShare > 0 {
			notes = append(notes, wholePercent(*g.CachedShare)+" cached")
		}
		const nameWidth = 20
		t.rows = append(t.rows, row{
			name: clip(joined(name), nameWidth), note: strings.Join(notes, ", "),
			cells: []string{
				brief(float64(g.Requests.OK)), median(meter.InputTokens, g.InputTokens),
				median(meter.TTFT, g.TTFT), median(meter.TPOT, g.TPOT), median(meter.E2E, g.E2E),
			},
		})
	}
	return t
}
