package enginemetrics

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

type values = map[Quantity]float64

// A feeder gives a Reader one page each second.
type feeder struct {
	t      testing.TB
	reader *Reader
	now    time.Time
}

func newFeeder(t testing.TB, added map[string]Names) *feeder {
	t.Helper()
	table, err := NewTable(added)
	if err != nil {
		t.Fatal(err)
	}
	return &feeder{t: t, reader: NewReader(table, strings.Clone)}
}

func (f *feeder) again() *feeder {
	return &feeder{t: f.t, reader: NewReader(f.reader.table, strings.Clone)}
}

func (f *feeder) try(page string) (Sample, error) {
	f.now = f.now.Add(time.Second)
	return f.reader.Read(strings.NewReader(page), f.now)
}

// read returns the Sample of the last page.
func (f *feeder) read(pages ...string) (sample Sample) {
	f.t.Helper()
	for _, page := range pages {
		var err error
		if sample, err = f.try(page); err == nil {
			err = sample.Validate()
		}
		if err != nil {
			f.t.Fatalf("%v, reading:\n%.2000s", err, page)
		}
	}
	return sample
}

// window adds up the first model of each page.
func (f *feeder) window(pages ...string) *Window {
	f.t.Helper()
	var w Window
	for _, page := range pages {
		if sample := f.read(page); len(sample.Models) > 0 {
			w.Add(&sample.Models[0], sample.Seconds)
		}
	}
	return &w
}

// flatten gives a Reading's gauges, increases and mean times.
func flatten(r Reading) values {
	all := values{}
	for _, each := range []values{r.Gauges, r.Increases} {
		for q, value := range each {
			all[q] = value
		}
	}
	for q, h := range r.Timings {
		if h.Count > 0 {
			all[q] = h.Sum / h.Count
		}
	}
	return all
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-9, 1e-6), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// grown fills in a page after n steps. A value written as +X grows by X a step, and one
// written as ~X is a histogram that observes X twice a step.
func grown(template string, n float64) string {
	var page strings.Builder
	for line := range strings.Lines(template) {
		line = strings.TrimSpace(line)
		cut := strings.LastIndexByte(line, ' ')
		var step float64
		if _, err := fmt.Sscanf(line[cut+1:], "+%g", &step); err == nil {
			fmt.Fprintf(&page, "%s %g\n", line[:cut], n*step)
		} else if _, err := fmt.Sscanf(line[cut+1:], "~%g", &step); err == nil {
			name, labels, _ := strings.Cut(strings.TrimSuffix(line[:cut], "}"), "{")
			page.WriteString(histogramText(name, labels, 2*n*step, []float64{step / 2, 2 * step}, []float64{0, 2 * n, 2 * n}))
		} else {
			page.WriteString(line + "\n")
		}
	}
	return page.String()
}

// histogramText takes one more cumulative count than there are bounds.
func histogramText(name, labels string, sum float64, bounds, counts []float64) string {
	var text strings.Builder
	for i, count := range counts {
		bound := "+Inf"
		if i < len(bounds) {
			bound = fmt.Sprint(bounds[i])
		}
		fmt.Fprintf(&text, "%s_bucket{le=%q,%s} %g\n", name, bound, labels, count)
	}
	fmt.Fprintf(&text, "%s_sum{%s} %g\n%[1]s_count{%[2]s} %[4]g\n", name, labels, sum, counts[len(counts)-1])
	return text.String()
}
