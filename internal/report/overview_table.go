package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/view"
)

// A stageColumn is a figure that each stage's row gives.
type stageColumn struct {
	title string
	cell  func(*meter.Summary) string
}

func metricColumn(title string, key meter.Key, of statistic) stageColumn {
	return stageColumn{title, func(s *meter.Summary) string { return of.in(s, key) }}
}

// latencyKeys are the two that a row shows. With a rate they run from when a request was due.
func latencyKeys(s *meter.Summary) (first, second meter.Key) {
	ttft, e2e := waits(s)
	if streamed(s) {
		return ttft, meter.TPOT
	}
	return e2e, ""
}

// speedKeys are for a sweep over input length, in which throughput falls though decoding may be as fast.
func speedKeys(result runfolder.Result) []meter.Key {
	return slices.DeleteFunc([]meter.Key{meter.PrefillSpeed, meter.DecodeSpeed}, func(key meter.Key) bool {
		return !varies(result.Sweep, "input_tokens") || !slices.ContainsFunc(result.Stages, func(s meter.Summary) bool { return s.Metrics[key] != nil })
	})
}

func speedName(key meter.Key) string { return strings.ToLower(meter.Lookup(key).Label) }

func speedLegend(result runfolder.Result) string {
	keys := speedKeys(result)
	if len(keys) == 0 {
		return ""
	}
	legend := "Throughput includes reading the prompts; a request's own median tokens/s are under " + speedName(keys[0])
	if len(keys) > 1 {
		legend += " and " + speedName(keys[1])
	}
	if slices.ContainsFunc(result.Stages, func(s meter.Summary) bool {
		return s.Metrics[meter.PrefillSpeed] != nil && s.Metrics[meter.PrefillSpeed].Source != meter.Server
	}) {
		legend += ". Prefill is from TTFT, so it includes any wait"
	}
	return legend + "."
}

// stageColumns are at most five, to leave room for names and marks: speeds take the places of req/s and TPOT.
func stageColumns(result runfolder.Result) (columns []stageColumn, legend string) {
	stage, speeds := &result.Stages[0], speedKeys(result)
	if len(speeds) == 0 {
		columns = append(columns, stageColumn{"req/s", requestRate})
	}
	rate, legend := "tok/s", "tok/s is of output; "
	if stage.BatchSize > 0 {
		rate, legend = "texts/s", ""
	}
	columns = append(columns, stageColumn{rate, outputRate})
	switch first, second := latencyKeys(stage); {
	case second == "":
		columns = append(columns, metricColumn("e2e", first, p50()), metricColumn("p99", first, p99()))
		legend += "e2e is the median end-to-end time in ms, and p99 its tail."
	case len(speeds) > 0:
		columns = append(columns, metricColumn("TTFT", first, p50()), metricColumn("p99", first, p99()))
		legend += "TTFT is the median in ms, and p99 its tail."
	default:
		columns = append(columns, metricColumn("TTFT", first, p50()), metricColumn("p99", first, p99()), metricColumn("TPOT", second, p50()))
		legend += "TTFT and TPOT are medians in ms, and p99 is TTFT's."
	}
	if ttft, _ := waits(stage); ttft == meter.TTFTFromDue {
		legend += " Times run from when a request was due."
	}
	for _, key := range speeds {
		columns = append(columns, metricColumn(speedName(key), key, p50()))
	}
	return columns, legend
}

// stageRows has a row for each stage, whose name is left to the caller.
func stageRows(stages []meter.Summary, kind view.Kind, columns []stageColumn) view.Table {
	t := view.Table{Kind: kind, Columns: []string{"Stage"}}
	for range stages {
		t.Add("")
	}
	for _, column := range columns {
		t.Columns = append(t.Columns, column.title)
		for i := range stages {
			t.Rows[i].Cells = append(t.Rows[i].Cells, column.cell(&stages[i]))
		}
	}
	return t
}

func stagesTable(result runfolder.Result) view.Table {
	columns, legend := stageColumns(result)
	t := stageRows(result.Stages, view.Metrics, columns)
	var failedLegend string
	for i := range result.Stages {
		s, r := &result.Stages[i], &t.Rows[i]
		r.Cells[0] = fmt.Sprintf("%*d  %s", len(strconv.Itoa(len(result.Stages))), i+1, view.Joined(pointName(s, result.Sweep)))
		r.Note = strings.Join(view.Printable(rowMarks(i, s, result.Sweep)...), ", ")
		// The medians of a probe that failed by its tail would seem to pass.
		if failedByFigure(s) {
			const nameAndRates = 3
			r.Cells, r.Instead = r.Cells[:nameAndRates], probeFigure(s)
			failedLegend = "A probe that missed an objective shows the figure that did."
		}
	}
	legends := view.Printable(legend, speedLegend(result), failedLegend)
	if !result.Unstored {
		legends = append(legends, "For all of one stage: tokenmeter report RUN --stage N.")
	}
	t.Footer = []view.Remark{{Tone: view.Quiet, Text: strings.Join(legends, " ")}}
	return t
}

func requestRate(s *meter.Summary) string { return view.Optional(s.RequestsPerSecond, false) }
func outputRate(s *meter.Summary) string  { return throughputOf(s).figure() }

// pointName gives what sets a stage apart from the others of its sweep, if it has one.
func pointName(s *meter.Summary, sweep *meter.Sweep) string {
	var parts []string
	asked := s.Load.Asked
	if asked.Rate != nil {
		parts = append(parts, view.Brief(*asked.Rate)+"/s")
	}
	if asked.Concurrency != nil {
		parts = append(parts, "c="+strconv.Itoa(*asked.Concurrency))
	}
	if varies(sweep, "input_tokens") {
		parts = append(parts, "in="+s.Point.Input)
	}
	if varies(sweep, "output_tokens") {
		parts = append(parts, "out="+s.Point.Output)
	}
	if s.Depth != nil {
		parts = []string{depthName(s)}
	}
	const longest = 24
	return view.Clip(strings.Join(parts, " "), longest)
}

// rowMarks come with the gravest first, since there may be room for only one.
func rowMarks(i int, s *meter.Summary, sweep *meter.Sweep) (marks []string) {
	switch {
	case nothingMeasured(s):
		return []string{"not measured"}
	case s.Probe != nil && s.Probe.Passed:
		return []string{"passed"}
	case s.Probe != nil:
		return []string{"✗ " + limitWords(s.Probe)}
	case s.Requests.Failed > 0:
		marks = append(marks, view.Grouped(s.Requests.Failed)+" failed")
	case s.Ended == meter.Interrupted:
		marks = append(marks, "interrupted")
	case s.AnswersWrongly():
		marks = append(marks, view.Grouped(s.InvalidAnswers())+" invalid")
	case s.HasFinding(meter.OutsideProfile):
		marks = append(marks, "✗ outside")
	case !s.Verdict.Trustworthy:
		marks = append(marks, "✗")
	}
	if s.Overloaded() {
		marks = append(marks, "overloaded")
	}
	if sweep != nil && slices.Contains(sweep.Knees, i) {
		marks = append(marks, "◀ knee")
	}
	if s.Missed() {
		marks = append(marks, "misses")
	}
	return marks
}

func isObjective(limit string) bool { return strings.ContainsAny(limit, "<>") }

func limitWords(p *meter.Probe) string {
	if isObjective(p.Limit) {
		return p.Limit
	}
	return strings.ReplaceAll(p.Limit, "_", " ")
}

func failedByFigure(s *meter.Summary) bool {
	return s.Probe != nil && isObjective(s.Probe.Limit) && probeFigure(s) != ""
}

// probeFigure writes the figure that a probe was judged by, if it has one.
func probeFigure(s *meter.Summary) string {
	if s.Probe == nil {
		return ""
	}
	return objectiveFigure(s, s.Probe.Metric, s.Probe.Figure)
}

// objectiveFigure writes one as "p99 43.1 ms".
func objectiveFigure(s *meter.Summary, key meter.Key, figure *float64) string {
	if figure == nil || s.Objectives == nil {
		return ""
	}
	unit := meter.Lookup(key).Unit
	return judgedQuantile(s.Objectives, unit) + " " + view.WithUnit(bounded(s, key, view.Optional(figure, estimated(s, key))), string(unit))
}

func judgedQuantile(a *meter.Attainment, unit meter.Unit) string {
	share := a.ShareNeeded
	if unit == meter.TokensPerSecond {
		share = 1 - share // the worst speeds are the lowest
	}
	return "p" + strconv.FormatFloat(100*share, 'g', 6, 64)
}

// namedProbeFigure is for where no objective stands beside it.
func namedProbeFigure(s *meter.Summary) string {
	return meter.Lookup(s.Probe.Metric).Label + " " + probeFigure(s)
}

// StageLine sums up a stage in one line, for a run that goes on. There is no total in a search.
func StageLine(number, total int, s *meter.Summary) string {
	name := fmt.Sprintf("Stage %d of %d", number, total)
	if s.Point == nil {
		name = fmt.Sprintf("Probe %d", number)
	}
	name += ", " + pointName(s, nil) + ": "
	if nothingMeasured(s) {
		return name + "nothing was measured"
	}
	if s.Depth != nil {
		speeds := "prefill " + p50().in(s, meter.PrefillSpeed) + ", decode " + p50().in(s, meter.DecodeSpeed) + " tokens/s"
		return name + strings.Join(append([]string{speeds}, rowMarks(0, s, nil)...), ", ")
	}
	first, _ := latencyKeys(s)
	latency := meter.Lookup(first).Label + " p99 " + view.WithUnit(p99().in(s, first), "ms")
	if failedByFigure(s) || probeFigure(s) != "" && s.Probe.Passed {
		latency = namedProbeFigure(s)
	}
	rate := throughputOf(s)
	parts := append([]string{rate.figure() + " " + strings.TrimPrefix(rate.unit, "output ") + "/s", latency}, rowMarks(0, s, nil)...)
	return name + strings.Join(view.Printable(parts...), ", ")
}
