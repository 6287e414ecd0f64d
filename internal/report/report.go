// Package report turns runs and comparisons into views, and hands them to other programs. It
// computes no metric: every number comes from meter. What it is given may come
// from a server or from someone else's run folder, so it trusts no text.
package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/view"
)

const (
	noStages     = "The run ended before anything was measured."
	notMeasured  = "Nothing was measured: the run was stopped before its first measured request."
	noneFinished = "No measured request finished before the run was stopped, so there are no latencies."
)

// Text writes a summary of each stage, for a terminal of 80 columns.
func Text(w io.Writer, result runfolder.Result, style view.Style) error {
	return view.Text(w, style, sections(result)...)
}

// Markdown writes what Text does, as tables fit for a pull request.
func Markdown(w io.Writer, result runfolder.Result) error {
	return view.Markdown(w, sections(result)...)
}

func sections(result runfolder.Result) []view.Section {
	if len(result.Stages) == 0 {
		return []view.Section{{Summary: noStages}}
	}
	if atDepths(result) && !nothingMeasured(&result.Stages[0]) {
		return []view.Section{withSetup(depthSection(result), result)}
	}
	if (result.Sweep != nil || result.Capacity != nil) && !nothingMeasured(&result.Stages[0]) {
		return []view.Section{withSetup(stagesSection(result), result)}
	}
	all := make([]view.Section, len(result.Stages))
	for i := range all {
		all[i] = withSetup(stageSection(result.Target, &result.Stages[i]), result)
		if len(all) > 1 {
			all[i].Banner.Title = append(all[i].Banner.Title, fmt.Sprintf("stage %d of %d", i+1, len(all)))
		}
	}
	return all
}

// stageSection is all that is said of one stage.
func stageSection(target runfolder.Server, s *meter.Summary) view.Section {
	page := view.Section{Banner: banner(target, s, view.Joined(askedLoad(s.Load.Asked), depthName(s))), Verdicts: failuresFirst(verdicts(s), *s)}
	if nothingMeasured(s) {
		return page
	}
	page.Cards = headlines(s)
	page.Legends = append(intervalLegends(s, page.Cards), markLegends(*s)...)
	page.Requests = new(requestsFact(s))
	page.Tables = tables(s)
	page.Facts = [][]view.Fact{facts(s), engineFacts(s)}
	page.Findings = append(diagnoses(s), findings(s.Verdict)...)
	return page
}

// nothingMeasured is true of a stage that was stopped in its ramp or warm-up.
func nothingMeasured(s *meter.Summary) bool {
	return s.Requests.Sent == 0 && (s.Ended == meter.Interrupted || s.Ended == meter.Killed || s.Ended == meter.EndedByBudget)
}

func banner(target runfolder.Server, s *meter.Summary, load string) *view.Banner {
	return &view.Banner{
		Simulated: target.Simulated, Predicted: s.Predicted,
		Title:   view.Printable(s.Model, load),
		Server:  view.Printable(target.Engine+" "+target.EngineVersion, address(target)),
		Request: view.Printable(s.Protocol, AskedAnswer(s.Stream, s.BatchSize), carriedBy(s.Call)),
	}
}

// AskedAnswer says how a request asks to be answered. It avoids the word stream, which
// also names a kind of call.
func AskedAnswer(stream bool, batchSize int) string {
	switch {
	case batchSize > 0:
		return view.Plural(batchSize, "text") + " a request"
	case stream:
		return "token by token"
	}
	return "whole answers"
}

func carriedBy(call string) string {
	if call == "" {
		return ""
	}
	return "via " + call
}

func verdicts(s *meter.Summary) []view.Remark {
	if nothingMeasured(s) {
		return []view.Remark{view.NewRemark(view.Bad, "✗", notMeasured)}
	}
	all := []view.Remark{trustVerdict(s)}
	if s.Overloaded() {
		overloaded := view.NewRemark(view.Caution, "!", "Overloaded: the queue grows without end, so latencies are lower bounds")
		if s.Verdict.Trustworthy && !s.Predicted {
			all = nil // a tick would read as good news of the server
		}
		all = append(all, overloaded)
	}
	switch {
	case s.Objectives == nil:
		return all
	case s.Predicted && s.Objectives.Met:
		return append(all, view.NewRemark(view.Accent, predictedSign, "Predicted to meet the objectives"))
	case s.Predicted:
		return append(all, view.NewRemark(view.Bad, "✗", "Predicted to miss the objectives"))
	case s.Objectives.Met:
		return append(all, view.NewRemark(view.Good, "✓", "Objectives met"))
	case !s.Missed():
		return append(all, view.NewRemark(view.Caution, "–", "Objectives not judged, since the stage was broken off"))
	}
	return append(all, view.NewRemark(view.Bad, "✗", "Objectives missed"))
}

func invalidCodes(s *meter.Summary) (invalid []string) {
	for _, f := range s.Verdict.Findings {
		if f.Severity == meter.Invalid {
			invalid = append(invalid, f.Code)
		}
	}
	return invalid
}

func trustVerdict(s *meter.Summary) view.Remark {
	switch {
	case s.Predicted:
		return predictedVerdict(s)
	case !s.Verdict.Trustworthy:
		return view.NewRemark(view.Bad, "✗", "Not trustworthy: "+strings.Join(invalidCodes(s), ", "))
	case len(s.Verdict.Findings) > 0:
		return view.NewRemark(view.Good, "✓", "Trustworthy, with "+view.Plural(len(s.Verdict.Findings), "note"))
	}
	return view.NewRemark(view.Good, "✓", "Trustworthy")
}

// manyFailures is empty unless over 1% of the requests failed or were answered wrongly, which is where a verdict turns.
func manyFailures(stages ...meter.Summary) string {
	all := allRequests(stages)
	if all.Failed <= all.Sent/100 || all.Sent <= 0 {
		return manyInvalid(stages)
	}
	return fmt.Sprintf("%s of %s failed (%s)", view.Grouped(all.Failed), view.Plural(all.Sent, "request"), view.Percent(float64(all.Failed)/float64(all.Sent)))
}

func allRequests(stages []meter.Summary) (all meter.Requests) {
	for i := range stages {
		r := &stages[i].Requests
		all.Sent, all.Failed, all.CutOff = all.Sent+r.Sent, all.Failed+r.Failed, all.CutOff+r.CutOff
	}
	return all
}

// failuresFirst keeps a reader from taking in the speed of the few requests that succeeded.
func failuresFirst(verdicts []view.Remark, stages ...meter.Summary) []view.Remark {
	if failures := manyFailures(stages...); failures != "" {
		return slices.Insert(verdicts, 0, view.NewRemark(view.Bad, "✗", failures))
	}
	return verdicts
}

func findings(verdict meter.Verdict) []view.Remark {
	var invalid, notes []view.Remark
	for _, f := range verdict.Findings {
		text := f.Code + ": " + f.Message
		if f.Severity == meter.Invalid {
			invalid = append(invalid, view.NewRemark(view.Bad, "Invalid", text))
		} else {
			notes = append(notes, view.NewRemark(view.Caution, "Note", text))
		}
	}
	return append(invalid, notes...)
}

// waits names the latencies that a caller feels. With a rate, those from the start would flatter.
func waits(s *meter.Summary) (ttft, e2e meter.Key) {
	if s.Load.Asked.Rate != nil && !saysNothing(s, meter.WaitTime) {
		return meter.TTFTFromDue, meter.E2EFromDue
	}
	return meter.TTFT, meter.E2E
}

// streamed allows for a server that streams though it was asked not to.
func streamed(s *meter.Summary) bool { return s.Stream || s.Metrics[meter.TTFT] != nil }

// estimated reports whether a metric is, or rests on, an estimated count.
func estimated(s *meter.Summary, key meter.Key) bool {
	var counts *meter.Distribution
	switch key {
	case meter.InputTokens, meter.PrefillSpeed:
		counts = s.Metrics[meter.InputTokens]
	case meter.OutputTokens, meter.TPOT, meter.DecodeSpeed, meter.E2ESpeed:
		counts = s.Metrics[meter.OutputTokens]
	default:
	}
	if counts == nil {
		return false
	}
	// A mixture may be of exact sources only. The verdict knows.
	return counts.Source == meter.Estimate || counts.Source == meter.Mixed && s.HasFinding(meter.EstimatedCounts)
}
