package meter

import (
	"slices"
	"testing"

	"tokenmeter/internal/enginemetrics"
)

func (r *run) detail(limits Limits) Detail {
	d := NewDetailer(new(r.summary()), limits)
	for i := range r.records {
		d.Add(&r.records[i])
	}
	for i := range r.scrapes {
		d.Observe(&r.scrapes[i])
	}
	return d.Detail()
}

func roomy() Limits { return Limits{Steps: 200, Requests: 240, Engines: 4} }

func seriesTotal(s Series) (sum float64) {
	for _, v := range s.Values {
		sum += valueOf(v)
	}
	return sum
}

func TestATimelineKeepsEveryTokenHoweverFewItsSteps(t *testing.T) {
	for _, steps := range []int{1, 7, 200} {
		r := steadyRun()
		r.stage.Opens = 190 * second // a long warm-up, which the window does not foretell
		r.first(190, func(r *Record) { r.Warmup = true })
		slices.Reverse(r.records)
		line := r.detail(Limits{Steps: steps}).Timeline
		if n := len(line.InFlight.Values); n > steps {
			t.Errorf("%d steps, and the limit is %d", n, steps)
		}
		got := []float64{seriesTotal(line.OutputRate) * line.Step, seriesTotal(line.InFlight) * line.Step}
		if got[0] < 19_999.99 || got[0] > 20_000.01 {
			t.Errorf("%v tokens in %d steps, want 20,000", got[0], steps)
		}
		same(t, "seconds in flight", got[1], 200*0.992)
		if steps > 1 && line.InFlight.Seconds[0] >= 0 {
			t.Errorf("the warm-up begins at %v, want before zero", line.InFlight.Seconds[0])
		}
	}
}

func TestATimelineHasGapsAndAFailureIsNeverFast(t *testing.T) {
	r := runOf(
		answer(0, 200*ms, ms, 10),
		with(answer(10*second, ms, ms, 10), func(r *Record) { r.Outcome = Truncated }),
		with(answer(20*second, 400*ms, ms, 10), func(r *Record) { r.Output = Count{} }),
	)
	line := r.detail(roomy()).Timeline
	same(t, "the step", line.Step, 1)
	at := func(s Series) []*float64 { return []*float64{s.Values[0], s.Values[10], s.Values[20]} }
	same(t, "TTFT", at(line.MeanTTFT), []*float64{new(200.0), nil, new(400.0)})
	same(t, "output", at(line.OutputRate), []*float64{new(10.0), new(0.0), nil})
	same(t, "failures", at(line.Failures), []*float64{new(0.0), new(1.0), new(0.0)})
}

func TestWithARateLatencyRunsFromWhenItWasDue(t *testing.T) {
	r := runOf(with(answer(second, 200*ms, ms, 10), func(r *Record) { r.Wait = &Wait{Cap: 300 * ms} }))
	r.stage.Rate = 1
	detail := r.detail(roomy())
	same(t, "TTFT", seriesTotal(detail.Timeline.WorstTTFT), 500)
	row := detail.Waterfall.Rows[0]
	same(t, "due, wait, TTFT and rest", []float64{row.Due, row.Wait, *row.TTFT, row.Rest}, []float64{-0.3, 300, 200, 9})
}

func TestAFailedScrapeIsAGap(t *testing.T) {
	r := steadyRun()
	for i, state := range []enginemetrics.State{enginemetrics.Up, enginemetrics.Up, "down", enginemetrics.Up} {
		o := Observation{Phase: InWindow, Time: Micros(i+1) * 20 * second, Scrape: enginemetrics.Scrape{URL: "u", State: state}}
		if state == enginemetrics.Up {
			o.Seconds, o.Models = 20, []enginemetrics.Reading{{
				Gauges:    map[enginemetrics.Quantity]float64{enginemetrics.Running: float64(i)},
				Increases: map[enginemetrics.Quantity]float64{enginemetrics.OutputTokens: 2000},
			}}
		}
		r.scrapes = append(r.scrapes, o)
	}
	same(t, "engines", r.detail(roomy()).Timeline.Engines, []EngineTimeline{{
		URL:        "u",
		Running:    Series{[]float64{20, 40, 60, 80}, []*float64{new(0.0), new(1.0), nil, new(3.0)}},
		OutputRate: Series{[]float64{10, 30, 60, 70}, []*float64{new(100.0), new(100.0), nil, new(100.0)}},
	}})
}

func TestHistogramsCountWhatTheSummaryDoes(t *testing.T) {
	r := runOf()
	for i := range 1000 {
		r.records = append(r.records, answer(Micros(i)*second, Micros(100+i%50)*ms, Micros(5+i%3)*ms, 10+i%7))
	}
	r.records[0] = answer(0, 60*second, ms, 10)
	r.records[1].Outcome, r.records[2].Outcome, r.records[3].Warmup = Timeout, CutOff, true
	summary := r.summary()
	var keys []Key
	for _, h := range r.detail(roomy()).Histograms {
		count := h.Above
		for _, n := range h.Counts {
			count += n
		}
		keys = append(keys, h.Key)
		same(t, string(h.Key), count, summary.Metrics[h.Key].Count)
		switch h.Key {
		case TTFT:
			same(t, "outliers set apart", h.Above, 1)
		case OutputTokens:
			same(t, "a bin for each length", len(h.Counts), 7)
		default:
		}
	}
	same(t, "the metrics that vary", keys, []Key{TTFT, TPOT, ITL, E2E, OutputTokens})
}

func TestAWaterfallKeepsTheFailuresAndTheSlowest(t *testing.T) {
	r := steadyRun()
	r.records[17].Outcome, r.records[170].Outcome = HTTP, Timeout
	r.records[99].End += second
	w := r.detail(Limits{Steps: 10, Requests: 12}).Waterfall
	same(t, "rows, total and slowest", []int{len(w.Rows), w.Total, w.Slowest}, []int{12, 200, 1})
	var kept []int
	for _, row := range w.Rows {
		kept = append(kept, row.Index)
	}
	if !slices.IsSorted(kept) || !slices.Contains(kept, 17) || !slices.Contains(kept, 99) || !slices.Contains(kept, 170) {
		t.Errorf("kept %v, want 17, 99 and 170 among them, in order", kept)
	}
	same(t, "rows with room for all", len(r.detail(roomy()).Waterfall.Rows), 200)
}

func TestAStageWithoutRequestsHasNoDetail(t *testing.T) {
	same(t, "detail", runOf().detail(roomy()), Detail{})
}
