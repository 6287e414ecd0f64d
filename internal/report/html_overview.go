package report

import (
	"cmp"
	"fmt"
	"slices"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
)

// An htmlOverview sets the stages of a run side by side.
type htmlOverview struct {
	Columns []string
	FromDue bool
	Legends []string
	Rows    []htmlStageRow
	Curves  []curveChart // one for each latency that can be chosen
	Fits    []htmlFit
}

type htmlStageRow struct {
	Number int
	Name   string
	Cells  []string
	Marks  []Remark
}

type htmlFit struct {
	Sentence, Note string
	Chart          curveChart
}

// A latencyAxis is a statistic of a metric, which is a column and may be a chart's axis.
type latencyAxis struct {
	key meter.Key
	statistic
}

func (a latencyAxis) label() string {
	short := map[meter.Key]string{meter.TTFTFromDue: "TTFT", meter.E2E: "E2E", meter.E2EFromDue: "E2E"}
	return cmp.Or(short[a.key], meter.Lookup(a.key).Label) + " " + a.name
}

func newHTMLOverview(result runfolder.Result) *htmlOverview {
	if len(result.Stages) < 2 {
		return nil
	}
	first := &result.Stages[0]
	ttft, e2e := waits(first)
	axes := []latencyAxis{{e2e, p50()}, {e2e, p99()}}
	if streamed(first) {
		axes = append(axes, latencyAxis{ttft, p50()}, latencyAxis{ttft, p99()}, latencyAxis{meter.TPOT, p50()}, latencyAxis{meter.TPOT, p99()})
	}
	overview := &htmlOverview{Columns: []string{throughputOf(first).unit + "/s", "requests/s"}, FromDue: e2e == meter.E2EFromDue}
	for _, axis := range axes {
		overview.Columns = append(overview.Columns, axis.label())
		if curve := newCurve(result, axis); len(curve.Lines) > 0 {
			overview.Curves = append(overview.Curves, curve)
		}
	}
	speeds := speedKeys(result)
	for _, key := range speeds {
		overview.Columns = append(overview.Columns, speedName(key))
	}
	overview.Legends = printable(speedLegend(result))
	for _, legend := range markLegends(result.Stages...) {
		overview.Legends = append(overview.Legends, legend.text+".")
	}
	for i := range result.Stages {
		s := &result.Stages[i]
		rate := throughputOf(s)
		row := htmlStageRow{i + 1, stageName(result, i), []string{optional(rate.value, rate.estimated), optional(s.RequestsPerSecond, false)}, stageMarks(result, i)}
		for _, axis := range axes {
			row.Cells = append(row.Cells, axis.in(s, axis.key))
		}
		for _, key := range speeds {
			row.Cells = append(row.Cells, p50().in(s, key))
		}
		overview.Rows = append(overview.Rows, row)
	}
	if result.Sweep != nil {
		for i := range result.Sweep.Fits {
			overview.Fits = append(overview.Fits, newHTMLFit(result, &result.Sweep.Fits[i]))
		}
	}
	return overview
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

func stageMarks(result runfolder.Result, i int) []Remark {
	s := &result.Stages[i]
	var marks []remark
	if answer := answerAt(result, i); answer != "" {
		marks = append(marks, remark{tone: good, text: answer})
	}
	switch {
	case s.Probe != nil && s.Probe.Passed:
		marks = append(marks, remark{text: "passed"})
	case failedByFigure(s):
		marks = append(marks, newRemark(caution, "", "limit: "+s.Probe.Limit), newRemark(caution, "", namedProbeFigure(s)))
	case s.Probe != nil:
		marks = append(marks, newRemark(caution, "", "limit: "+limitWords(s.Probe)))
	case s.Objectives != nil && !s.Objectives.Met:
		marks = append(marks, remark{tone: caution, text: "objectives missed"})
	}
	if s.Overloaded() {
		marks = append(marks, remark{tone: caution, text: "overloaded"})
	}
	if s.Requests.Failed > 0 {
		marks = append(marks, remark{tone: bad, text: grouped(s.Requests.Failed) + " failed"})
	}
	if !s.Verdict.Trustworthy {
		marks = append(marks, remark{tone: bad, text: "not trustworthy"})
	}
	return htmlRemarks(marks...)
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

// newCurve draws a line through the loads of each pair of lengths.
func newCurve(result runfolder.Result, axis latencyAxis) curveChart {
	chart := curveChart{Name: axis.label(), X: throughputOf(&result.Stages[0]).unit + "/s", Y: axis.label() + ", ms"}
	byLoad := result.Sweep == nil || variesLoad(result.Sweep)
	for i := range result.Stages {
		s := &result.Stages[i]
		rate, latency := throughputOf(s), s.Metrics[axis.key]
		if rate.value == nil || latency == nil {
			continue
		}
		point := curvePoint{
			X: rounded(*rate.value), Y: rounded(axis.of(latency)), Label: lengthsName(result.Sweep, s), Mark: answerAt(result, i), Stage: i + 1,
			Doubted: !s.Verdict.Trustworthy, Missed: s.Probe != nil && !s.Probe.Passed || s.Objectives != nil && !s.Objectives.Met,
			Text: fmt.Sprintf("%s: %s, %s %s ms", stageName(result, i), rate, axis.label(), axis.in(s, axis.key)),
		}
		var line string
		if byLoad {
			line, point.Label = point.Label, brief(loadOf(s))
			if s.Load.Asked.Rate != nil {
				point.Label += "/s"
			}
		}
		if s.Overloaded() {
			point.Label += " overloaded"
		}
		at := slices.IndexFunc(chart.Lines, func(l curveLine) bool { return l.Name == line })
		if at < 0 {
			at, chart.Lines = len(chart.Lines), append(chart.Lines, curveLine{Name: line, Joined: true})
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

func newHTMLFit(result runfolder.Result, fit *meter.PrefillFit) htmlFit {
	var line curveLine
	for _, p := range fit.Points(result.Stages) {
		x := rounded(p.UncachedTokens)
		line.Points = append(line.Points, curvePoint{
			X: x, Y: rounded(p.TTFT), Stage: p.Stage + 1,
			Text: fmt.Sprintf("%s: %s uncached tokens, TTFT p50 %s ms", stageName(result, p.Stage), brief(p.UncachedTokens), figure(p.TTFT)),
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
	return htmlFit{fitSentence(fit), note, curveChart{Name: "Prefill", X: "uncached input tokens", Y: "TTFT p50, ms", Lines: []curveLine{line}}}
}
