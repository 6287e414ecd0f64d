package meter

import (
	"cmp"
	"slices"
)

// A Point places a stage in a run of several. Its load is in the Summary.
type Point struct {
	// Input and Output are the lengths as they were written.
	Input  string `json:"input_tokens"`
	Output string `json:"output_tokens"`
	// Repeat counts from one.
	Repeat int `json:"repeat"`
}

// A Sweep is what the stages of a run show together. Stages are given by their index.
type Sweep struct {
	// Varies holds those of concurrency, rate, input_tokens and output_tokens that do.
	Varies  []string `json:"varies"`
	Repeats int      `json:"repeats"`
	// Knees has, for each pair of lengths, the load with the most throughput for its latency,
	// if that is neither the lightest nor the heaviest.
	Knees []int        `json:"knee_stages"`
	Fits  []PrefillFit `json:"prefill_fits"`
}

// coordinates are all that tells one point of a sweep from another.
type coordinates struct {
	input, output     string
	concurrency, rate float64
}

func coordinatesOf(s *Summary) coordinates {
	c := coordinates{rate: valueOf(s.Load.Asked.Rate)}
	if n := s.Load.Asked.Concurrency; n != nil {
		c.concurrency = float64(*n)
	}
	if s.Point != nil {
		c.input, c.output = s.Point.Input, s.Point.Output
	}
	return c
}

func (c coordinates) compareLoad(other coordinates) int {
	return cmp.Or(cmp.Compare(c.rate, other.rate), cmp.Compare(c.concurrency, other.concurrency))
}

// NewSweep returns nil unless the stages are those of a sweep, or of repeats.
func NewSweep(stages []Summary) *Sweep {
	if len(stages) == 0 || slices.ContainsFunc(stages, func(s Summary) bool { return s.Point == nil }) {
		return nil
	}
	sweep := &Sweep{Varies: []string{}, Knees: []int{}, Fits: []PrefillFit{}, Repeats: stages[len(stages)-1].Point.Repeat}
	for _, axis := range []struct {
		name string
		of   func(coordinates) coordinates
	}{
		{"concurrency", func(c coordinates) coordinates { return coordinates{concurrency: c.concurrency} }},
		{"rate", func(c coordinates) coordinates { return coordinates{rate: c.rate} }},
		{"input_tokens", func(c coordinates) coordinates { return coordinates{input: c.input} }},
		{"output_tokens", func(c coordinates) coordinates { return coordinates{output: c.output} }},
	} {
		if len(series(stages, axis.of)) > 1 {
			sweep.Varies = append(sweep.Varies, axis.name)
		}
	}
	for _, indexes := range series(stages, func(c coordinates) coordinates {
		if slices.Contains(sweep.Varies, "rate") {
			return coordinates{input: c.input, output: c.output, concurrency: c.concurrency}
		}
		return coordinates{input: c.input, output: c.output}
	}) {
		if knee, ok := findKnee(stages, indexes); ok {
			sweep.Knees = append(sweep.Knees, knee)
		}
	}
	if slices.Contains(sweep.Varies, "input_tokens") {
		// At a heavier load, the line would be mostly of the queue.
		lightest := slices.MinFunc(stages, func(a, b Summary) int { return coordinatesOf(&a).compareLoad(coordinatesOf(&b)) })
		for _, indexes := range series(stages, func(c coordinates) coordinates { c.input = ""; return c }) {
			if fit, ok := fitPrefill(stages, indexes); ok && coordinatesOf(&stages[indexes[0]]).compareLoad(coordinatesOf(&lightest)) == 0 {
				sweep.Fits = append(sweep.Fits, fit)
			}
		}
	}
	return sweep
}

// series groups the stages by a part of their coordinates, in order of appearance.
func series(stages []Summary, part func(coordinates) coordinates) (groups [][]int) {
	places := map[coordinates]int{}
	for i := range stages {
		key := part(coordinatesOf(&stages[i]))
		if _, seen := places[key]; !seen {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], i)
	}
	return groups
}

// served reports whether a stage's latencies stand for nearly all of its requests.
func (s *Summary) served() bool {
	return s.Requests.OK > 0 && !s.invalidatedBy(someFailed) && !s.invalidatedBy(Incomplete)
}

// findKnee maximises throughput over mean latency, which is Kleinrock's power: past that
// load, each percent of throughput costs more than a percent of latency.
func findKnee(stages []Summary, indexes []int) (stage int, ok bool) {
	type load struct {
		coordinates
		first         int
		power, stages float64
	}
	var loads []load
	for _, i := range indexes {
		s := &stages[i]
		if s.cutShort() {
			continue // it would pass for a load that the server could not take
		}
		at := slices.IndexFunc(loads, func(l load) bool { return l.coordinates == coordinatesOf(s) })
		if at < 0 {
			at, loads = len(loads), append(loads, load{coordinates: coordinatesOf(s), first: i})
		}
		loads[at].stages++
		if latency := cmp.Or(s.Metrics[E2EFromDue], s.Metrics[E2E]); s.served() && latency != nil {
			loads[at].power += valueOf(ratio(valueOf(s.RequestsPerSecond), latency.Mean))
		}
	}
	slices.SortFunc(loads, func(a, b load) int {
		return a.compareLoad(b.coordinates)
	})
	best := 0
	for i, l := range loads {
		if l.power/l.stages > loads[best].power/loads[best].stages {
			best = i
		}
	}
	if best == 0 || best == len(loads)-1 {
		return 0, false
	}
	return loads[best].first, true
}
