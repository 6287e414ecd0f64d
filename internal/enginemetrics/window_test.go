package enginemetrics

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"testing"
)

func ttft(labels string, sum float64, bounds []float64, counts ...float64) string {
	return histogramText("vllm:time_to_first_token_seconds", labels, sum, bounds, counts)
}

// histogramQuantile follows the description of the PromQL function of that name.
func histogramQuantile(q float64, bounds, cumulative []float64) (value float64, above bool) {
	rank := q * cumulative[len(bounds)]
	switch i := sort.SearchFloat64s(cumulative, rank); i {
	case len(bounds):
		return bounds[i-1], true
	case 0:
		return bounds[0] * rank / cumulative[0], false
	default:
		return bounds[i-1] + (bounds[i]-bounds[i-1])*(rank-cumulative[i-1])/(cumulative[i]-cumulative[i-1]), false
	}
}

func TestQuantilesAreThoseOfPromQL(t *testing.T) {
	random, table := rand.New(rand.NewPCG(3, 4)), newFeeder(t, nil)
	bounds := []float64{0, 0.01, 0.05, 0.1, 0.5, 1, 2.5}
	for range 200 {
		lives := [2][]float64{make([]float64, len(bounds)+1), make([]float64, len(bounds)+1)}
		inWindow, spread := make([]float64, len(bounds)+1), random.Float64()
		var pages []string
		for page := range 4 {
			var text string
			for replica, life := range lives {
				for range 1 + random.IntN(20) {
					for i := sort.SearchFloat64s(bounds, random.ExpFloat64()*spread-0.2); i < len(life); i++ {
						life[i]++
						inWindow[i] += float64(min(page, 1))
					}
				}
				text += ttft(fmt.Sprintf(`engine="%d"`, replica), float64(page), bounds, life...)
			}
			pages = append(pages, text)
		}
		got := table.again().window(pages...).Timing(TTFT)
		for q, quantile := range map[float64]*float64{0.5: got.P50, 0.9: got.P90, 0.99: got.P99} {
			if want, above := histogramQuantile(q, bounds, inWindow); above {
				same(t, "above the last bound", []*float64{quantile, &got.Above}, []*float64{nil, new(1000 * want)})
			} else {
				same(t, fmt.Sprint("quantile ", q, " of ", inWindow), quantile, new(1000*want))
			}
		}
	}
}

func TestTimings(t *testing.T) {
	bounds := []float64{1, 2}
	before, after := ttft("", 500, bounds, 100, 200, 300), ttft("", 515, bounds, 100, 210, 310)
	ten := &Timing{Count: 10, Mean: 1500, P50: new(1500.0), P90: new(1900.0), P99: new(1990.0)}
	meanOnly := &Timing{Count: 10, Mean: 1500}
	without := func(page, part string) (rest string) {
		for line := range strings.Lines(page) {
			if !strings.Contains(line, part) {
				rest += line
			}
		}
		return rest
	}
	for name, c := range map[string]struct {
		pages []string
		want  *Timing
	}{
		"the window, not the life":      {[]string{before, after}, ten},
		"nothing observed":              {[]string{before, before}, nil},
		"a reset":                       {[]string{before, ttft("", 15, bounds, 0, 10, 10)}, ten},
		"a reset that one bucket shows": {[]string{ttft("", 1, bounds, 2, 2, 2), ttft("", 15, bounds, 0, 10, 10)}, ten},
		"a first observation":           {[]string{"vllm:num_requests_running 0", ttft("", 15, bounds, 0, 10, 10)}, ten},
		"a bound spelt another way":     {[]string{before, strings.ReplaceAll(after, `le="1"`, `le="1.0"`)}, ten},
		"an odd bucket on the way":      {[]string{before, strings.Replace(after, " 210", " x", 1), after}, ten},
		"an odd sum on the way":         {[]string{before, strings.Replace(after, " 515", "", 1), after}, ten},
		"no buckets":                    {[]string{without(before, "_bucket"), without(after, "_bucket")}, meanOnly},
		"a bucket with no past":         {[]string{without(before, `le="2"`), after}, meanOnly},
		"no bucket for the rest": {
			[]string{without(ttft("", 0, bounds, 0, 0, 0), "Inf"), without(ttft("", 100, bounds, 98, 98, 100), "Inf")},
			&Timing{Count: 100, Mean: 1000, P50: new(50000.0 / 98), P90: new(90000.0 / 98), Above: 2000},
		},
		"replicas with other bounds": {[]string{
			"vllm:num_requests_running 0", ttft(`engine="0"`, 5, bounds, 0, 5, 5) + ttft(`engine="1"`, 10, []float64{1.5, 3}, 0, 5, 5),
		}, meanOnly},
	} {
		same(t, name, newFeeder(t, nil).window(c.pages...).Timing(TTFT), c.want)
	}
}

func TestAHistogramKeepsEveryObservationInBoundedRoom(t *testing.T) {
	var h Histogram
	for i := range 2000 {
		h.Add(Histogram{Count: 1, Buckets: []Bucket{{float64(i), float64(i + 1), 1}}})
	}
	value, above, _ := h.quantile(0.99)
	same(t, "buckets and p99", []any{len(h.Buckets), value, above}, []any{1000, 999.0, true})
}

func TestFigures(t *testing.T) {
	var w Window
	w.Add(&Reading{Gauges: values{Running: 4, InputRate: 10, OutputRate: 99, DraftAcceptance: 0.5}, Increases: values{OutputTokens: 30, CacheHits: 1, CacheQueries: 4}}, 1)
	w.Add(&Reading{Gauges: values{Running: 0, InputRate: 30}, Increases: values{OutputTokens: 10, CacheQueries: 12}}, 3)
	want := Figures{
		OutputTokens: new(40.0), OutputRate: new(10.0), OutputBasis: FromCounter, InputRate: new(20.0), InputBasis: FromGauge,
		CacheHitRate: new(0.25), DraftAcceptance: new(0.5),
	}
	same(t, "figures", w.Figures(), want)
	same(t, "rate over the busy time", w.FiguresOver(2).OutputRate, new(20.0))
	same(t, "rate over no time", w.FiguresOver(0).RequestRate, nil)
	same(t, "level", w.Gauge(Running), &Gauge{Mean: 2, Max: 4, Samples: 2, Busy: 1})
}

func TestSumGPUs(t *testing.T) {
	var a, b Window
	a.Add(&Reading{Gauges: values{GPUPower: 100, GPUUtilization: 1, GPUMemoryUsed: 5}}, 1)
	b.Add(&Reading{Gauges: values{GPUPower: 50, GPUUtilization: 0.5}}, 1)
	same(t, "two", SumGPUs([]*Window{&a, &b}, (*Window).Latest), GPUFigures{Count: 2, Power: new(150.0), Utilization: new(0.75)})
	same(t, "none", SumGPUs(nil, (*Window).Latest), GPUFigures{})
}

func TestHistogramsMergeInAnyOrder(t *testing.T) {
	want := []Bucket{{0, 1, 1}, {1, 2, 2}, {1, 4, 1}, {2, 3, 1}, {4, 0, 2}}
	for _, added := range [][]Bucket{
		{{0, 1, 1}, {1, 2, 1}, {1, 4, 1}, {4, 0, 1}},
		{{4, 0, 1}, {1, 4, 1}, {0, 1, 1}, {1, 2, 1}},
	} {
		h := Histogram{Buckets: []Bucket{{1, 2, 1}, {2, 3, 1}, {4, 0, 1}}}
		if h.Add(Histogram{Buckets: added}); !slices.Equal(h.Buckets, want) {
			t.Errorf("with %v: got %v, want %v", added, h.Buckets, want)
		}
	}
}
