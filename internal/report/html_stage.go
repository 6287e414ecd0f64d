package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
)

// An htmlStage is a sheet, with the charts of its stage.
type htmlStage struct {
	Number             int
	Name, Request      string
	Verdicts, Findings []Remark
	Diagnoses          []htmlDiagnosis
	Legends            []Remark
	Facts              []htmlFact
	Tables             []htmlTable
	Failures           []meter.Failure

	Split      *splitChart
	Histograms []histogramChart
	Timeline   *timelineChart
	Waterfall  *waterfallChart
}

type htmlDiagnosis struct{ Tone, Message, Evidence, Advice string }

type htmlFact struct{ Tone, Label, Text string }

type htmlTable struct {
	Header htmlRow
	Rows   []htmlRow
	Footer []Remark
}

type htmlRow struct {
	Name, Note string
	Cells      []string
}

func (t tone) class() string { return map[tone]string{good: "good", caution: "caution", bad: "bad"}[t] }

func htmlRemarks(remarks ...remark) (all []Remark) {
	for _, r := range remarks {
		all = append(all, Remark{r.tone.class(), r.sign, r.text})
	}
	return all
}

func htmlFacts(facts ...fact) (all []htmlFact) {
	for _, f := range facts {
		all = append(all, htmlFact{f.tone.class(), f.label, strings.Join(f.parts, separator)})
	}
	return all
}

func newHTMLStage(result runfolder.Result, i int, detail *meter.Detail) htmlStage {
	s := &result.Stages[i]
	page := newSheet(result.Target, s)
	stage := htmlStage{
		Number: i + 1, Name: stageName(result, i), Request: joined(page.request...), Legends: htmlRemarks(markLegends(*s)...),
		Verdicts: htmlRemarks(page.verdicts...), Findings: htmlRemarks(findings(s.Verdict)...),
		Facts: htmlFacts(slices.Concat([]fact{requestsFact(s.Requests)}, page.facts, page.engine)...),
		Split: newSplitChart(s), Histograms: newHistogramCharts(s, detail.Histograms),
		Timeline: newTimelineChart(s, &detail.Timeline), Waterfall: newWaterfallChart(s, &detail.Waterfall),
	}
	if len(result.Stages) == 1 {
		// These are in the lead, just above.
		stage.Findings = slices.DeleteFunc(stage.Findings, func(r Remark) bool { return r.Tone == bad.class() })
	} else if hasIntervals(page.headlines) {
		stage.Facts = append(stage.Facts, htmlFacts(intervalsFact(page.headlines))...)
	}
	for _, t := range page.tables {
		stage.Tables = append(stage.Tables, newHTMLTable(t))
	}
	for _, d := range s.Diagnosis {
		stage.Diagnoses = append(stage.Diagnoses, htmlDiagnosis{diagnosisTone(d).class(), joined(d.Message), joined(d.Evidence), joined(d.Advice)})
	}
	const mostKinds = 12
	for _, f := range s.Requests.Errors[:min(len(s.Requests.Errors), mostKinds)] {
		f.Message = joined(f.Message)
		stage.Failures = append(stage.Failures, f)
	}
	return stage
}

// intervalsFact is for a stage that may not be the one whose cards lead.
func intervalsFact(headlines []headline) fact {
	var parts []string
	for _, h := range headlines {
		if h.interval != "" {
			parts = append(parts, h.label+" "+h.value+" ("+h.interval+")")
		}
	}
	return newFact("95% intervals", parts...)
}

// newHTMLTable has room to give each latency its whole formula.
func newHTMLTable(t table) htmlTable {
	out := htmlTable{Header: htmlRow{Name: t.header.name, Cells: t.header.cells}, Footer: htmlRemarks(t.footer...)}
	for _, r := range t.rows {
		for _, m := range meter.Metrics() {
			switch {
			case m.Label != r.name || !strings.HasSuffix(t.header.name, ", "+string(m.Unit)):
			case m.HasSource():
				r.note = m.Formula + separator + "source: " + r.note
			default:
				r.note = m.Formula
			}
		}
		out.Rows = append(out.Rows, htmlRow{r.name, r.note, r.cells})
	}
	return out
}

// stageName tells a stage from the others of its run.
func stageName(result runfolder.Result, i int) string {
	s := &result.Stages[i]
	parts := []string{askedLoad(s.Load.Asked), lengthsName(result.Sweep, s)}
	if result.Sweep != nil && result.Sweep.Repeats > 1 {
		parts = append(parts, "repeat "+strconv.Itoa(s.Point.Repeat))
	}
	if name := strings.Join(printable(parts...), ", "); name != "" {
		return name
	}
	return fmt.Sprintf("stage %d", i+1)
}

// lengthsName gives those of a stage's lengths that the sweep varies.
func lengthsName(sweep *meter.Sweep, s *meter.Summary) string {
	var parts []string
	if varies(sweep, "input_tokens") {
		parts = append(parts, s.Point.Input+" in")
	}
	if varies(sweep, "output_tokens") {
		parts = append(parts, s.Point.Output+" out")
	}
	return strings.Join(printable(parts...), ", ")
}
