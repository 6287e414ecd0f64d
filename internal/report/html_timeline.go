package report

import (
	"fmt"
	"slices"

	"tokenmeter/internal/meter"
)

type timelineChart struct {
	// Times holds each distinct list of seconds once, since most series share theirs.
	Times  [][]rounded     `json:"times"`
	Panels []timelinePanel `json:"panels"`
	Note   string          `json:"-"`
}

type timelinePanel struct {
	Title  string           `json:"title"`
	Unit   string           `json:"unit"`
	Series []timelineSeries `json:"series"`
}

type timelineSeries struct {
	Name   string     `json:"name"`
	Color  int        `json:"color"`
	Shape  string     `json:"shape"`
	Times  int        `json:"times"`
	Values []*rounded `json:"values"`
}

const (
	clientColor  = Blue
	waitingColor = Amber
	engineColor  = Teal
	worstColor   = Violet
	failureColor = Red
)

type namedSeries struct {
	name  string
	color int
	shape string
	meter.Series
}

func newTimelineChart(s *meter.Summary, t *meter.Timeline) *timelineChart {
	if len(t.InFlight.Values) == 0 {
		return nil
	}
	client := func(name string, series meter.Series) []namedSeries {
		return []namedSeries{{name, clientColor, Solid, series}}
	}
	engines := func(name string, color int, of func(*meter.EngineTimeline) meter.Series) (all []namedSeries) {
		for i := range t.Engines {
			e, label := &t.Engines[i], name
			if len(t.Engines) > 1 {
				label = joined(name, e.URL, e.Model, e.Role)
			}
			all = append(all, namedSeries{label, color, []string{Dotted, Dashed}[i%2], of(e)})
		}
		return all
	}
	chart := &timelineChart{Note: timelineNote(s, t)}
	latency := func(key meter.Key, mean, worst meter.Series) {
		chart.add(meter.Lookup(key).Label, "ms", client("mean", mean), []namedSeries{{"worst", worstColor, Dashed, worst}})
	}

	if s.BatchSize == 0 {
		chart.add(estimateTitle("Output", s.RatesEstimated), "tokens/s", client("received by the client", t.OutputRate),
			engines("counted by the engine", engineColor, func(e *meter.EngineTimeline) meter.Series { return e.OutputRate }))
	}
	chart.add("Requests", "", client("in flight", t.InFlight),
		engines("running in the engine", engineColor, func(e *meter.EngineTimeline) meter.Series { return e.Running }),
		engines("waiting in the engine", waitingColor, func(e *meter.EngineTimeline) meter.Series { return e.Waiting }))
	if ttft, e2e := waits(s); len(t.MeanTTFT.Values) > 0 {
		latency(ttft, t.MeanTTFT, t.WorstTTFT)
	} else {
		latency(e2e, t.MeanE2E, t.WorstE2E)
	}
	chart.add(estimateTitle("TPOT", estimated(s, meter.TPOT)), "ms", client("mean", t.MeanTPOT))
	chart.add("KV cache", "share", engines("in use", engineColor, func(e *meter.EngineTimeline) meter.Series { return e.KVCacheUsage }))
	if s.Requests.Failed > 0 {
		chart.add("Failures", "", []namedSeries{{"in each step", failureColor, Bars, t.Failures}})
	}
	return chart
}

// add leaves out a series that was never known, and a panel that has no other.
func (c *timelineChart) add(title, unit string, series ...[]namedSeries) {
	panel := timelinePanel{Title: title, Unit: unit}
	for _, s := range slices.Concat(series...) {
		if len(s.Values) == 0 {
			continue
		}
		times, values := make([]rounded, len(s.Values)), make([]*rounded, len(s.Values))
		for i := range s.Values {
			times[i], values[i] = rounded(s.Seconds[i]), (*rounded)(s.Values[i])
		}
		at := slices.IndexFunc(c.Times, func(known []rounded) bool { return slices.Equal(known, times) })
		if at < 0 {
			at, c.Times = len(c.Times), append(c.Times, times)
		}
		panel.Series = append(panel.Series, timelineSeries{s.name, s.color, s.shape, at, values})
	}
	if len(panel.Series) > 0 {
		c.Panels = append(c.Panels, panel)
	}
}

func timelineNote(s *meter.Summary, t *meter.Timeline) string {
	note := fmt.Sprintf("Seconds from the first measured request, in steps of %s s; what came before it is shaded. "+
		"A latency is drawn where its request started. A break in a line means that there is no figure.", brief(t.Step))
	if len(t.Engines) == 0 {
		note += " The engine gave no metrics of its own."
	} else if all := len(s.Engine.Models); all > len(t.Engines) {
		note += fmt.Sprintf(" Of the engines' %d models, %d are drawn.", all, len(t.Engines))
	}
	if s.Ended == meter.Killed {
		note += " Requests that were in flight when the run was killed left no record, so the client's lines fall too early."
	}
	return note
}
