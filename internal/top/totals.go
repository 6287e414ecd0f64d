package top

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/report"
	"tokenmeter/internal/vitals"
)

// ensembleEngine is the engine whose models may be stages of one request.
const ensembleEngine = "Triton"

// A total is a figure over all servers. Where it cannot be exact, it is a lower bound.
type total struct {
	value *float64
	// isExposed tells a total with no observation from one that no engine has.
	isExposed bool
	// missing counts the servers that add nothing to it, or only a part.
	missing                     int
	overlaps, rough, noneCached bool
}

// servers splits rows, in the Board's order, by their target.
func servers(rows []*Row) (groups [][]*Row) {
	for i, r := range rows {
		if i == 0 || r.id.target != rows[i-1].id.target {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], r)
	}
	return groups
}

// sum adds a figure up. Rows that may see the same request count as the largest of them:
// the models of an ensemble, and all prefill servers against all decode servers.
func sum(f figure, groups [][]*Row) (t total) {
	byRole := map[Text]float64{}
	for _, rows := range groups {
		var values []float64
		for _, r := range rows {
			t.isExposed = t.isExposed || r.exposes(f.from...)
			if value := f.of(r); value != nil {
				values = append(values, *value)
				t.rough, t.noneCached = t.rough || f.mark(r) == roughly, t.noneCached || f.mark(r) == atLeast
				if r.Engine != ensembleEngine {
					byRole[r.Role] += *value
				}
			}
		}
		switch {
		case rows[0].Engine == ensembleEngine && values != nil:
			byRole[""] += slices.Max(values)
			t.overlaps = t.overlaps || len(slices.DeleteFunc(values, func(v float64) bool { return v == 0 })) > 1
		case len(values) < len(rows) && !rows[0].onlyGPUs:
			t.missing++
		}
	}
	if len(byRole) > 0 {
		t.value = new(byRole[""] + max(byRole["prefill"], byRole["decode"]))
		t.overlaps = t.overlaps || byRole["prefill"] > 0 && byRole["decode"] > 0
	}
	return t
}

func (t total) text(write format) line {
	switch {
	case t.value == nil && (t.isExposed || t.missing > 0):
		return quiet.of(noObservation)
	case t.value == nil:
		return quiet.of(notExposed)
	}
	var mark string
	if t.missing > 0 || t.overlaps || t.noneCached {
		mark = atLeast
	}
	if t.rough {
		mark += roughly
	}
	const width = 7
	return strong.of(mark + write(*t.value, width))
}

// A summary is what the header says of all servers together.
type summary struct {
	states line
	// totals are in order of importance.
	totals []line
	// notes explain the marks on the totals.
	notes string
}

func summarise(rows []*Row, f figures, now time.Time) summary {
	groups := servers(rows)
	s := summary{states: countStates(groups, now)}
	var all total
	for _, each := range []figure{f.running, f.waiting, f.input, f.output} {
		t := sum(each, groups)
		s.totals = append(s.totals, join(plain.of(each.name+" "), t.text(each.format)))
		if t.value != nil {
			all.missing = max(all.missing, t.missing)
			all.overlaps, all.rough, all.noneCached = all.overlaps || t.overlaps, all.rough || t.rough, all.noneCached || t.noneCached
		}
	}
	if gpus := gpuTotals(groups); gpus != nil {
		s.totals = append(s.totals, gpus)
	}
	s.notes = all.explain()
	return s
}

func (t total) explain() string {
	var reasons, notes []string
	if t.missing > 0 {
		reasons = append(reasons, "figures missing from "+report.Plural(t.missing, "server"))
	}
	if t.overlaps {
		reasons = append(reasons, "rows that share requests not added")
	}
	if t.noneCached {
		reasons = append(reasons, "cached input not counted")
	}
	if reasons != nil {
		notes = append(notes, atLeast+" "+strings.Join(reasons, "; "))
	}
	if t.rough {
		notes = append(notes, roughly+" from an engine's own gauge")
	}
	return strings.Join(notes, "   ")
}

// gpuTotals counts a GPU once, though an engine and an exporter may both show it.
func gpuTotals(groups [][]*Row) line {
	var devices []GPU
	var mark string
	seen := map[Text]bool{}
	for _, rows := range groups {
		r := rows[0]
		if r.GPUs == nil {
			if r.State != vitals.Up && r.hadGPUs {
				mark = atLeast
			}
			continue
		}
		for _, gpu := range r.GPUs.Devices {
			// Without a UUID its name is its index, which other hosts have too.
			if !seen[gpu.UUID] || gpu.UUID == gpu.Index {
				devices, seen[gpu.UUID] = append(devices, gpu), true
			}
		}
	}
	if devices == nil {
		return nil
	}
	all := sumGPUs(devices)
	text := plain.of(mark + report.Plural(all.Count, "GPU"))
	if all.Utilization != nil {
		text = join(text, strong.of(" "+percent(*all.Utilization, anyWidth)))
	}
	if all.Power != nil {
		text = join(text, strong.of(" "+mark+watts(*all.Power, anyWidth)))
	}
	return text
}

func countStates(groups [][]*Row, now time.Time) (text line) {
	counts := map[vitals.State]int{}
	for _, rows := range groups {
		counts[stateOf(rows[0], now)]++
	}
	for _, state := range []vitals.State{vitals.Up, late, vitals.Down, vitals.Off, vitals.Denied, vitals.Unreadable, Connecting} {
		if counts[state] > 0 {
			text = join(text, blank(2), badge(state)[0].tone.of(fmt.Sprintf("%d %s", counts[state], state)))
		}
	}
	return text
}
