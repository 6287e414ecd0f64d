package report

import (
	"cmp"
	"fmt"
	"slices"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/view"
)

// A latencyAxis is a statistic of a metric, which is a column and may be a chart's axis.
type latencyAxis struct {
	key meter.Key
	statistic
}

func (a latencyAxis) label() string {
	short := map[meter.Key]string{meter.TTFTFromDue: "TTFT", meter.E2E: "E2E", meter.E2EFromDue: "E2E"}
	return cmp.Or(short[a.key], meter.Lookup(a.key).Label) + " " + a.name
}

// overviewSection sets the stages of a run side by side.
func overviewSection(result runfolder.Result) view.Section {
	first := &result.Stages[0]
	ttft, e2e := waits(first)
	axes := []latencyAxis{{e2e, p50()}, {e2e, p99()}}
	if streamed(first) {
		axes = append(axes, latencyAxis{ttft, p50()}, latencyAxis{ttft, p99()}, latencyAxis{meter.TPOT, p50()}, latencyAxis{meter.TPOT, p99()})
	}
	columns := []stageColumn{{throughputOf(first).unit + "/s", outputRate}, {"requests/s", requestRate}}
	var curves []curveChart // one for each latency that can be chosen
	for _, axis := range axes {
		columns = append(columns, metricColumn(axis.label(), axis.key, axis.statistic))
		if curve := newCurve(result, axis); len(curve.Lines) > 0 {
			curves = append(curves, curve)
		}
	}
	for _, key := range speedKeys(result) {
		columns = append(columns, metricColumn(speedName(key), key, p50()))
	}
	t := stageRows(result.Stages, view.Stages, columns)
	for i := range t.Rows {
		r := &t.Rows[i]
		r.Cells[0], r.Link, r.Marks = fmt.Sprintf("%d: %s", i+1, stageName(result, i)), stageID(i), stageMarks(result, i)
	}
	section := view.Section{
		ID: "overview", Title: "Throughput against latency", Tables: []view.Table{t}, Legends: markLegends(result.Stages...),
		Notes: view.Printable("Latencies are in milliseconds, and leave out the requests that failed.", speedLegend(result)),
	}
	if result.Predicted {
		section.Notes[0] = "Latencies are in milliseconds."
	}
	if e2e == meter.E2EFromDue {
		section.Notes = append(section.Notes, "TTFT and E2E run from when a request was due.")
	}
	if len(curves) > 0 {
		section.Drawings = []view.Drawing{{Kind: "curves", Note: "Each point is a stage. Lower and further right is better.", Props: curves}}
	}
	if result.Sweep != nil {
		for i := range result.Sweep.Fits {
			section.Parts = append(section.Parts, fitSection(result, &result.Sweep.Fits[i]))
		}
	}
	return section
}

// answerAt names the stage that is a run's answer, and is empty for any other.
func answerAt(result runfolder.Result, i int) string {
	switch {
	case result.Capacity != nil && result.Capacity.Stage != nil && *result.Capacity.Stage == i:
		return "capacity"
	case result.Sweep != nil && slices.Contains(result.Sweep.Knees, i):
		return "knee"
	}
	return ""
}

func stageMarks(result runfolder.Result, i int) (marks []view.Remark) {
	s := &result.Stages[i]
	if answer := answerAt(result, i); answer != "" {
		marks = append(marks, view.Remark{Tone: view.Good, Text: answer})
	}
	switch {
	case s.Probe != nil && s.Probe.Passed:
		marks = append(marks, view.Remark{Text: "passed"})
	case failedByFigure(s):
		marks = append(marks, view.NewRemark(view.Caution, "", "limit: "+s.Probe.Limit), view.NewRemark(view.Caution, "", namedProbeFigure(s)))
	case s.Probe != nil:
		marks = append(marks, view.NewRemark(view.Caution, "", "limit: "+limitWords(s.Probe)))
	case s.Missed():
		marks = append(marks, view.Remark{Tone: view.Caution, Text: "objectives missed"})
	}
	if s.Overloaded() {
		marks = append(marks, view.Remark{Tone: view.Caution, Text: "overloaded"})
	}
	if s.Requests.Failed > 0 {
		marks = append(marks, view.Remark{Tone: view.Bad, Text: view.Grouped(s.Requests.Failed) + " failed"})
	}
	if !s.Verdict.Trustworthy {
		marks = append(marks, view.Remark{Tone: view.Bad, Text: distrust(s)})
	}
	return marks
}

func loadOf(s *meter.Summary) float64 {
	switch asked := s.Load.Asked; {
	case asked.Rate != nil:
		return *asked.Rate
	case asked.Concurrency != nil:
		return float64(*asked.Concurrency)
	}
	return 0
}

func newCurve(result runfolder.Result, axis latencyAxis) curveChart {
	latency := func(s *meter.Summary) *float64 {
		if d := s.Metrics[axis.key]; d != nil {
			return new(axis.of(d))
		}
		return nil
	}
	chart := stagesCurve(result, latency, func(s *meter.Summary) string { return axis.label() + " " + axis.in(s, axis.key) + " ms" })
	chart.Name, chart.Y = axis.label(), axis.label()+", ms"
	return chart
}

// stagesCurve sets a figure against throughput, with a line through the loads of each pair of lengths.
func stagesCurve(result runfolder.Result, figure func(*meter.Summary) *float64, words func(*meter.Summary) string) curveChart {
	chart := curveChart{X: throughputOf(&result.Stages[0]).unit + "/s", Predicted: result.Predicted}
	byLoad := result.Sweep == nil || variesLoad(result.Sweep)
	for i := range result.Stages {
		s := &result.Stages[i]
		rate, y := throughputOf(s), figure(s)
		if rate.value == nil || y == nil {
			continue
		}
		point := curvePoint{
			X: rounded(*rate.value), Y: rounded(*y), Label: lengthsName(result.Sweep, s), Mark: answerAt(result, i), Stage: i + 1,
			Doubted: !s.Verdict.Trustworthy, Missed: s.Probe != nil && !s.Probe.Passed || s.Missed(),
			Text: fmt.Sprintf("%s: %s, %s", stageName(result, i), rate, words(s)),
		}
		var line string
		if byLoad {
			line, point.Label = point.Label, view.Brief(loadOf(s))
			if s.Load.Asked.Rate != nil {
				point.Label += "/s"
			}
		}
		if s.Overloaded() {
			point.Label += " overloaded"
		}
		at := slices.IndexFunc(chart.Lines, func(l curveLine) bool { return l.Name == line })
		if at < 0 {
			at = len(chart.Lines)
			chart.Lines = append(chart.Lines, curveLine{Name: line, Joined: true})
		}
		chart.Lines[at].Points = append(chart.Lines[at].Points, point)
	}
	for _, line := range chart.Lines {
		slices.SortStableFunc(line.Points, func(a, b curvePoint) int {
			return cmp.Compare(loadOf(&result.Stages[a.Stage-1]), loadOf(&result.Stages[b.Stage-1]))
		})
	}
	return chart
}

func fitSection(result runfolder.Result, fit *meter.PrefillFit) view.Section {
	var line curveLine
	for _, p := range fit.Points(result.Stages) {
		x := rounded(p.UncachedTokens)
		line.Points = append(line.Points, curvePoint{
			X: x, Y: rounded(p.TTFT), Stage: p.Stage + 1,
			Text: fmt.Sprintf("%s: %s uncached tokens, TTFT p50 %s ms", stageName(result, p.Stage), view.Brief(p.UncachedTokens), view.Figure(p.TTFT)),
		})
		if p.Fitted != nil {
			line.Fit = append(line.Fit, [2]rounded{x, rounded(*p.Fitted)})
		}
	}
	note := fmt.Sprintf("A line through the median TTFT of each stage at %s; R² is %.3f.", loadPhrase(&result.Stages[fit.Stages[0]]), fit.RSquared)
	if len(fit.Stages) == 2 {
		note += " Any two points lie on a line, so add a length to check it."
	}
	if !fit.Alone {
		note += " Requests overlapped, so it includes their queueing."
	}
	chart := curveChart{Name: "Prefill", X: "uncached input tokens", Y: "TTFT p50, ms", Lines: []curveLine{line}}
	return view.Section{Title: "Prefill speed", Summary: fitSentence(fit), Caption: note, Drawings: []view.Drawing{{Kind: "fit", Props: chart}}}
}
