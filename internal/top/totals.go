package top

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/view"
)

// ensembleEngine is the engine whose models may be stages of one request.
const ensembleEngine = "Triton"

// A total is a figure over all servers. Where it cannot be exact, it is a lower bound.
type total struct {
	value *float64
	// mayExist is false only if every engine is known not to expose it.
	mayExist bool
	// missing counts the servers that add nothing to it, or only a part.
	missing                   int
	overlaps, rough, uncached bool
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
// the models of an ensemble, all prefill servers against all decode servers, and all front
// ends against all workers.
func sum(f figure, groups [][]*Row, now time.Time) (t total) {
	byRole, roleOf := map[Text]float64{}, rolesAmong(groups, now)
	for _, rows := range groups {
		var values []float64
		for _, r := range rows {
			t.mayExist = t.mayExist || r.exposes(f.from...) || r.State != enginemetrics.Up
			if value := f.of(r); value != nil && stateOf(r, now) == enginemetrics.Up {
				values = append(values, *value)
				t.rough, t.uncached = t.rough || f.mark(r) == roughly, t.uncached || f.mark(r) == atLeast
				if r.Engine != ensembleEngine {
					byRole[roleOf(r)] += *value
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
		prefill, decode, front := byRole[enginemetrics.Prefill], byRole[enginemetrics.Decode], byRole[enginemetrics.Front]
		workers := byRole[""] + max(prefill, decode)
		t.value = new(max(front, workers))
		t.overlaps = t.overlaps || prefill > 0 && decode > 0 || front > 0 && workers > 0
	}
	return t
}

// rolesAmong returns the part that each row plays. vLLM's page does not say, so where a model has
// several servers, those that end every request at its first token are taken to prefill for the rest.
func rolesAmong(groups [][]*Row, now time.Time) func(*Row) Text {
	prefills, decodes := map[Text]bool{}, map[Text]bool{}
	for _, r := range slices.Concat(groups...) {
		if r.Role == "" && stateOf(r, now) == enginemetrics.Up {
			prefills[r.Model] = prefills[r.Model] || r.stopsAtFirstToken()
			decodes[r.Model] = decodes[r.Model] || !r.stopsAtFirstToken()
		}
	}
	return func(r *Row) Text {
		switch {
		case r.Role != "" || !prefills[r.Model] || !decodes[r.Model]:
			return r.Role
		case r.stopsAtFirstToken():
			return enginemetrics.Prefill
		}
		return enginemetrics.Decode
	}
}

func (r *Row) stopsAtFirstToken() bool {
	return r.OutputRate != nil && r.RequestRate != nil && enginemetrics.OneTokenEach(*r.OutputRate, *r.RequestRate)
}

func (t total) text(write format) line {
	switch {
	case t.value == nil && t.mayExist:
		return quiet.of(noObservation)
	case t.value == nil:
		return quiet.of(notExposed)
	}
	var mark string
	if t.missing > 0 || t.overlaps || t.uncached {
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

func summarise(rows []*Row, now time.Time) summary {
	groups := servers(rows)
	s := summary{states: countStates(groups, now)}
	var all total
	input, output := figures.input, figures.output
	input.name, output.name = "In/s", "Out/s"
	for _, each := range []figure{figures.running, figures.waiting, input, output} {
		t := sum(each, groups, now)
		s.totals = append(s.totals, join(plain.of(each.name+" "), t.text(each.format)))
		if t.value != nil {
			all.missing = max(all.missing, t.missing)
			all.overlaps, all.rough, all.uncached = all.overlaps || t.overlaps, all.rough || t.rough, all.uncached || t.uncached
		}
	}
	if gpus := gpuTotals(groups, now); gpus != nil {
		s.totals = append(s.totals, gpus)
	}
	s.notes = all.explain()
	return s
}

func (t total) explain() string {
	var reasons, notes []string
	if t.missing > 0 {
		reasons = append(reasons, view.Plural(t.missing, "server"))
	}
	if t.overlaps {
		reasons = append(reasons, "overlapping rows")
	}
	if t.uncached {
		reasons = append(reasons, "cached input")
	}
	if reasons != nil {
		notes = append(notes, atLeast+" leaves out "+strings.Join(reasons, ", "))
	}
	if t.rough {
		notes = append(notes, roughly+" from a gauge")
	}
	return strings.Join(notes, "   ")
}

// gpuTotals counts a GPU once, though an engine and an exporter may both show it.
func gpuTotals(groups [][]*Row, now time.Time) line {
	var devices []GPU
	var mark string
	seen := map[Text]bool{}
	for _, rows := range groups {
		r := rows[0]
		if r.GPUs == nil || stateOf(r, now) != enginemetrics.Up {
			if r.hadGPUs {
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
	text := plain.of(mark + view.Plural(all.Count, "GPU"))
	if all.Utilization != nil {
		text = join(text, strong.of(" "+percent(*all.Utilization, anyWidth)))
	}
	if all.Power != nil {
		text = join(text, strong.of(" "+mark+watts(*all.Power, anyWidth)))
	}
	return text
}

func countStates(groups [][]*Row, now time.Time) (text line) {
	counts := map[enginemetrics.State]int{}
	for _, rows := range groups {
		counts[stateOf(rows[0], now)]++
	}
	for _, state := range []enginemetrics.State{enginemetrics.Up, late, enginemetrics.Down, enginemetrics.Off, enginemetrics.Denied, enginemetrics.Unreadable, Connecting} {
		if counts[state] > 0 {
			text = join(text, blank(2), badge(state)[0].tone.of(fmt.Sprintf("%d %s", counts[state], state)))
		}
	}
	return text
}
