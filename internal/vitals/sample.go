package vitals

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// largest bounds every figure of a Sample, so that no sum of them can overflow.
const largest = 1e18

// A Sample is what one page said. Its JSON form is stored in run folders.
type Sample struct {
	Engine string `json:"engine,omitzero"`
	// Seconds is the time since the last page that was read, which the increases cover. It
	// is zero for the first, which has none.
	Seconds float64 `json:"span_s,omitzero"`
	// Restarted says that a counter began again, so that some of its increase may be lost.
	Restarted bool `json:"restarted,omitzero"`
	// CountsAtEnd says that the engine counts tokens only once their request ends.
	CountsAtEnd bool `json:"counts_at_end,omitzero"`
	// OddLines were not metrics, or held impossible values.
	OddLines int       `json:"odd_lines,omitzero"`
	Models   []Reading `json:"models,omitzero"`
	GPUs     []Reading `json:"gpus,omitzero"`
}

// A Subject is the model or the GPU that a Reading is of.
type Subject struct {
	// Name is a model's name, which may be empty, or a GPU's UUID.
	Name string `json:"name,omitzero"`
	// Role is prefill or decode for a server that does only one, and a GPU's index.
	Role string `json:"role,omitzero"`
}

func (s Subject) compare(other Subject) int {
	return cmp.Or(cmp.Compare(s.Name, other.Name), cmp.Compare(s.Role, other.Role))
}

// A Reading holds the quantities of one model or GPU, its replicas combined. A
// quantity that the page lacks has no key.
type Reading struct {
	Subject
	Levels    map[Quantity]float64   `json:"levels,omitempty"`
	Increases map[Quantity]float64   `json:"increases,omitempty"`
	Timings   map[Quantity]Histogram `json:"timings,omitempty"`
	// Spans holds the seconds that a counter's increase covers, where those are not the Sample's.
	// They are more when it makes up for pages that lacked it, and zero when it is not known.
	Spans map[Quantity]float64 `json:"spans_s,omitempty"`
	// Rounding is how far the engine's rounding could have moved its count of output tokens.
	Rounding float64 `json:"rounding,omitzero"`
	// Sources says which metric each quantity was read from.
	Sources map[Quantity]string `json:"-"`
}

// Validate reports a Sample that no Reader could have made.
func (s *Sample) Validate() error {
	numbers := []float64{s.Seconds}
	for _, r := range slices.Concat(s.Models, s.GPUs) {
		numbers = append(numbers, r.Rounding)
		for _, values := range []map[Quantity]float64{r.Levels, r.Increases, r.Spans} {
			for _, value := range values {
				numbers = append(numbers, value)
			}
		}
		for _, h := range r.Timings {
			numbers = append(numbers, h.Sum, h.Count)
			for _, b := range h.Buckets {
				numbers = append(numbers, b.Low, b.High, b.Count)
			}
		}
	}
	if slices.ContainsFunc(numbers, func(n float64) bool { return !(n >= 0 && n <= largest*largest) }) {
		return errors.New("a figure is negative or absurd")
	}
	return nil
}

// A Histogram holds the times that were observed in some span.
type Histogram struct {
	Sum   float64 `json:"sum"`
	Count float64 `json:"count"`
	// Buckets are those that are not empty, in order. There may be none.
	Buckets []Bucket `json:"buckets,omitempty"`
}

// A Bucket counts the times above Low, and up to High. The last has no High.
type Bucket struct {
	Low   float64 `json:"low"`
	High  float64 `json:"high,omitzero"`
	Count float64 `json:"count"`
}

func (b Bucket) before(other Bucket) bool {
	return b.Low < other.Low || b.Low == other.Low && b.High < other.High
}

// Add merges another histogram into h.
func (h *Histogram) Add(other Histogram) {
	const maxBuckets = 1000
	h.Sum += other.Sum
	h.Count += other.Count
	if h.Buckets == nil && len(other.Buckets) > 0 {
		h.Buckets = make([]Bucket, 0, min(len(other.Buckets), maxBuckets))
	}
	// Both are in order, so one pass through each will do.
	i := 0
	for _, b := range other.Buckets {
		if i > 0 && !h.Buckets[i-1].before(b) {
			i = 0 // a run folder's may not be
		}
		for i < len(h.Buckets) && h.Buckets[i].before(b) {
			i++
		}
		if i < len(h.Buckets) && !b.before(h.Buckets[i]) {
			h.Buckets[i].Count += b.Count
			continue
		}
		if h.Buckets = slices.Insert(h.Buckets, i, b); len(h.Buckets) > maxBuckets {
			// The last two become one with no High, so no observation is lost.
			last := &h.Buckets[maxBuckets-1]
			last.High, last.Count = 0, last.Count+h.Buckets[maxBuckets].Count
			h.Buckets = h.Buckets[:maxBuckets]
		}
	}
}

// quantile interpolates within a bucket, as Prometheus does. Where it lies past the last
// bound, it returns that bound and above. It is undefined unless the buckets hold every
// observation and none overlap, as those of replicas with other bounds would.
func (h Histogram) quantile(q float64) (value float64, above, ok bool) {
	var counted float64
	for i, b := range h.Buckets {
		if i > 0 && (h.Buckets[i-1].High == 0 || h.Buckets[i-1].High > b.Low) {
			return 0, false, false
		}
		counted += b.Count
	}
	// A page is not written in one instant, so its count may be a little off its buckets.
	const tolerance = 0.05
	if counted == 0 || math.Abs(counted-h.Count) > tolerance*h.Count {
		return 0, false, false
	}
	rank := q * counted
	for _, b := range h.Buckets {
		switch {
		case rank > b.Count:
			rank -= b.Count
		case b.High == 0:
			return b.Low, true, true
		default:
			return b.Low + (b.High-b.Low)*rank/b.Count, false, true
		}
	}
	return 0, false, false
}
