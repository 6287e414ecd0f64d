package meter

import (
	"cmp"
	"math"
)

// A Detail is what the charts of a stage show, beyond its Summary.
type Detail struct {
	Timeline   Timeline
	Histograms []Histogram
	Waterfall  Waterfall
}

// A Timeline sets the client's and the engines' figures on one axis. Its zero is the start
// of the first measured request, so the warm-up lies before it.
type Timeline struct {
	// Step is the seconds that each of the client's points covers.
	Step float64
	// Tokens count when they arrived, as in the window. Failures count when they ended.
	InFlight, OutputRate, Failures Series
	// These are of the requests that started in a step. With a rate, TTFT is from when they were due.
	MeanTTFT, WorstTTFT, MeanTPOT, MeanE2E, WorstE2E Series

	Engines []EngineTimeline
}

// A Series is a figure over time. It is empty if the figure was never known.
type Series struct {
	Seconds []float64
	// Values are nil where the figure is unknown, which is a gap and not a zero.
	Values []*float64
}

func (s *Series) add(seconds float64, value *float64) {
	s.Seconds, s.Values = append(s.Seconds, seconds), append(s.Values, value)
}

func (s *Series) dropIfUnknown() {
	if cmp.Or(s.Values...) == nil {
		*s = Series{}
	}
}

// Limits bound a Detail, and the memory that it takes to make.
type Limits struct {
	Steps, Requests, Engines int
}

// A Detailer folds the records and observations of a stage into its Detail. It needs the
// stage's Summary first, for the ranges.
type Detailer struct {
	scheduled  bool
	zero       Micros
	client     grid[clientStep, *clientStep]
	engines    []engineTrack
	histograms []histogramBuilder
	requests   requestSampler
}

// NewDetailer returns an empty Detailer.
func NewDetailer(s *Summary, limits Limits) *Detailer {
	width := stepWidth(s, limits.Steps)
	return &Detailer{
		scheduled: s.Load.Asked.Rate != nil, zero: math.MaxInt64,
		client:     grid[clientStep, *clientStep]{width: width, limit: limits.Steps},
		engines:    newEngineTracks(s, width, limits),
		histograms: newHistograms(s),
		requests:   newRequestSampler(limits.Requests),
	}
}

// stepWidth leaves half of the steps for the warm-up and the grace. A step spans several
// events of a stream and, if it can, several requests, or its figures would only flicker.
func stepWidth(s *Summary, steps int) Micros {
	const leastEvents, leastRequests, fewestSteps, narrowest, widest = 8, 6, 25, 1e3, 1e12
	least := 2e6 * s.Window / float64(steps)
	least = max(least, 1e6*s.Window/max(float64(s.Requests.Sent)/leastRequests, fewestSteps))
	if itl := s.Metrics[ITL]; itl != nil {
		least = max(least, leastEvents*1e3*itl.Mean)
	}
	for power := Micros(narrowest); ; power *= 10 {
		for _, width := range []Micros{power, 2 * power, 5 * power} {
			if float64(width) >= least || width >= widest {
				return width
			}
		}
	}
}

// A clientStep adds up what the client saw in one step.
type clientStep struct {
	busy            float64 // seconds, summed over the requests in flight
	output          tokenSum
	failures        float64
	ttft, tpot, e2e average
}

func (c *clientStep) absorb(other *clientStep) {
	c.busy, c.failures = c.busy+other.busy, c.failures+other.failures
	c.output.absorb(other.output, 1)
	c.ttft.absorb(other.ttft)
	c.tpot.absorb(other.tpot)
	c.e2e.absorb(other.e2e)
}

// Add counts one record, and keeps no reference to it.
func (d *Detailer) Add(r *Record) {
	sample := NewSample(r)
	d.addToTimeline(r, &sample)
	if r.Warmup {
		return
	}
	d.zero = min(d.zero, r.Start)
	d.requests.add(r)
	for i := range d.histograms {
		d.histograms[i].add(r, &sample)
	}
}

func (d *Detailer) addToTimeline(r *Record, sample *Sample) {
	g, end := &d.client, r.Start+r.End
	g.cover(r.Start)
	g.cover(end)
	for from := r.Start - r.Start%g.width; from < end; from += g.width {
		g.at(from).busy += (min(end, from+g.width) - max(r.Start, from)).Seconds()
	}
	if r.Outcome.Failed() {
		g.at(end).failures++
		return
	}

	ttft, e2e := sample.ttft(), sample.e2e()
	if d.scheduled && r.Wait != nil {
		ttft.Number += r.Wait.Total().Milliseconds()
		e2e.Number += r.Wait.Total().Milliseconds()
	}
	step := g.at(r.Start)
	step.ttft.addValue(ttft)
	step.tpot.addValue(sample.tpot())
	step.e2e.addValue(e2e)

	at := end // an answer that was not streamed arrives all at once
	if r.FirstOutput != nil {
		at = min(r.Start+*r.FirstOutput, end)
	} else if r.Outcome == CutOff {
		return
	}
	gaps := r.workGaps()
	share := 1 / float64(len(gaps)+1)
	g.at(at).output.add(r.Output, share, r.Outcome)
	for _, gap := range gaps {
		at = min(at+gap, end)
		g.at(at).output.add(r.Output, share, r.Outcome)
	}
}

// Detail returns the charts' figures. With no measured request they are empty.
func (d *Detailer) Detail() Detail {
	if d.zero == math.MaxInt64 {
		return Detail{}
	}
	detail := Detail{Timeline: d.timeline(), Waterfall: d.requests.waterfall(d.zero)}
	for i := range d.histograms {
		detail.Histograms = append(detail.Histograms, d.histograms[i].Histogram)
	}
	return detail
}

func (d *Detailer) timeline() Timeline {
	t := Timeline{Step: d.client.width.Seconds()}
	for middle, step := range d.client.all() {
		at := (middle - d.zero).Seconds()
		t.InFlight.add(at, ratio(step.busy, t.Step))
		t.OutputRate.add(at, step.output.rate(t.Step))
		t.Failures.add(at, new(step.failures))
		t.MeanTTFT.add(at, step.ttft.mean())
		t.WorstTTFT.add(at, step.ttft.worst())
		t.MeanTPOT.add(at, step.tpot.mean())
		t.MeanE2E.add(at, step.e2e.mean())
		t.WorstE2E.add(at, step.e2e.worst())
	}
	for _, series := range []*Series{&t.OutputRate, &t.MeanTTFT, &t.WorstTTFT, &t.MeanTPOT, &t.MeanE2E, &t.WorstE2E} {
		series.dropIfUnknown()
	}
	for i := range d.engines {
		t.Engines = append(t.Engines, d.engines[i].timeline(d.zero))
	}
	return t
}
