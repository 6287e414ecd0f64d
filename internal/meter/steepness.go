package meter

import (
	"slices"
	"sort"
)

// A slope is what one probe at Poisson arrivals shows of how quickly misses grow with the load.
type slope struct {
	// steepness is by how many percent the odds of a miss grow for each percent of load, and weight how much it rests on.
	steepness, weight float64
}

// lives holds when the requests of a probe started and ended, measured or not.
type lives struct {
	starts, ends []Micros
}

func (l *lives) add(r *Record) {
	l.starts, l.ends = append(l.starts, r.Start), append(l.ends, r.Start+r.End)
}

// slope needs no second load. Raising a Poisson rate by a percent makes a state with n requests
// about n percent more likely, so the odds of a miss grow by how many more requests those that
// missed had around them than those that did not.
func (t *Tally) slope(binding Objective) slope {
	starts, ends := slices.Sorted(slices.Values(t.lives.starts)), slices.Sorted(slices.Values(t.lives.ends))
	before := func(times []Micros, at int64) float64 {
		return float64(sort.Search(len(times), func(i int) bool { return int64(times[i]) >= at }))
	}
	var missed, met average
	for s := range t.samples.all() {
		if s.end == absent {
			continue
		}
		company := before(starts, s.start) - before(ends, s.start)
		// Later arrivals slow an answer, but not its first token.
		if key := binding.metric.Key; key != TTFT && key != PrefillSpeed {
			company += before(starts, s.start+s.end) - before(starts, s.start) - t.stage.Rate*Micros(s.end).Seconds()
		}
		if slices.ContainsFunc(t.stage.Objectives, func(o Objective) bool { return !o.metBy(s) }) {
			missed.add(company)
		} else {
			met.add(company)
		}
	}
	if missed.count == 0 || met.count == 0 {
		return slope{}
	}
	return slope{*missed.mean() - *met.mean(), min(missed.count, met.count)}
}
