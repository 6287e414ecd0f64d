// Package report shows results to people and hands them to other programs. It
// computes no metric: every number comes from meter. What it is given may come
// from a server or from someone else's run folder, so it trusts no text.
package report

import (
	"fmt"
	"slices"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/scrub"
)

const (
	noStages       = "The run ended before anything was measured."
	notMeasured    = "Nothing was measured: the run was stopped before its first measured request."
	noneFinished   = "No measured request finished before the run was stopped, so there are no latencies."
	simulatedLabel = "simulated"
)

// A sheet is all that is said of one stage, in words and before any layout, so
// that every format says the same. Each of its strings is one printable line.
type sheet struct {
	heading
	verdicts      []remark
	headlines     []headline
	legends       []remark
	requests      fact
	tables        []table
	facts, engine []fact
	findings      []remark
}

// A heading says what was measured, where, and by what kind of request.
type heading struct {
	simulated                bool
	title, subtitle, request []string
}

// A remark is a sentence behind a sign or a word that gives its weight.
type remark struct {
	tone       tone
	sign, text string
}

func newSheets(result runfolder.Result) []sheet {
	if (result.Sweep != nil || result.Capacity != nil) && len(result.Stages) > 0 && !nothingMeasured(&result.Stages[0]) {
		return []sheet{newStagesSheet(result)}
	}
	sheets := make([]sheet, len(result.Stages))
	for i := range result.Stages {
		sheets[i] = newSheet(result.Target, &result.Stages[i])
		if len(sheets) > 1 {
			sheets[i].title = append(sheets[i].title, fmt.Sprintf("stage %d of %d", i+1, len(sheets)))
		}
	}
	return sheets
}

func newSheet(target runfolder.Server, s *meter.Summary) sheet {
	if nothingMeasured(s) {
		return sheet{heading: newHeading(target, s, askedLoad(s.Load.Asked)), verdicts: verdicts(s)}
	}
	page := sheet{
		heading:   newHeading(target, s, askedLoad(s.Load.Asked)),
		verdicts:  verdicts(s),
		headlines: headlines(s),
		requests:  requestsFact(s.Requests),
		tables:    tables(s),
		facts:     facts(s),
		engine:    engineFacts(s),
		findings:  append(diagnoses(s), findings(s.Verdict)...),
	}
	page.legends = append(intervalLegends(page.headlines), markLegends(*s)...)
	return page
}

// nothingMeasured is true of a stage that was stopped in its ramp or warm-up.
func nothingMeasured(s *meter.Summary) bool {
	return s.Requests.Sent == 0 && (s.Ended == meter.Interrupted || s.Ended == meter.Killed || s.Ended == meter.EndedByBudget)
}

func newHeading(target runfolder.Server, s *meter.Summary, load string) heading {
	return heading{
		simulated: target.Simulated,
		title:     printable(s.Model, load),
		subtitle:  printable(target.Engine+" "+target.EngineVersion, target.URL),
		request:   printable(s.Protocol, AskedAnswer(s.Stream, s.BatchSize), carriedBy(s.Call)),
	}
}

// AskedAnswer says how a request asks to be answered. It avoids the word stream, which
// also names a kind of call.
func AskedAnswer(stream bool, batchSize int) string {
	switch {
	case batchSize > 0:
		return plural(batchSize, "text") + " a request"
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

// printable scrubs each part, and drops those that are empty.
func printable(parts ...string) []string {
	const longest = 4 << 10 // bytes; a run folder may hold text of any length
	var kept []string
	for _, part := range parts {
		if part = scrub.Line(scrub.Clip(part, longest)); part != "" {
			kept = append(kept, part)
		}
	}
	return kept
}

// joined makes one printable line of phrases.
func joined(parts ...string) string { return strings.Join(printable(parts...), separator) }

func newRemark(t tone, sign, text string) remark {
	return remark{t, sign, joined(text)}
}

func verdicts(s *meter.Summary) []remark {
	if nothingMeasured(s) {
		return []remark{{bad, "✗", notMeasured}}
	}
	var invalid []string
	for _, f := range s.Verdict.Findings {
		if f.Severity == meter.Invalid {
			invalid = append(invalid, f.Code)
		}
	}
	verdict := newRemark(good, "✓", "Trustworthy")
	switch {
	case !s.Verdict.Trustworthy:
		verdict = newRemark(bad, "✗", "Not trustworthy: "+strings.Join(invalid, ", "))
	case len(s.Verdict.Findings) > 0:
		verdict.text += ", with " + plural(len(s.Verdict.Findings), "note")
	}
	all := []remark{verdict}
	if s.Overloaded() {
		overloaded := remark{caution, "!", "Overloaded: the queue grows without end, so latencies are lower bounds"}
		if s.Verdict.Trustworthy {
			all = nil // a tick would read as good news of the server
		}
		all = append(all, overloaded)
	}
	switch {
	case s.Objectives == nil:
		return all
	case s.Objectives.Met:
		return append(all, remark{good, "✓", "Objectives met"})
	}
	return append(all, remark{bad, "✗", "Objectives missed"})
}

func findings(verdict meter.Verdict) []remark {
	var invalid, notes []remark
	for _, f := range verdict.Findings {
		text := f.Code + ": " + f.Message
		if f.Severity == meter.Invalid {
			invalid = append(invalid, newRemark(bad, "Invalid", text))
		} else {
			notes = append(notes, newRemark(caution, "Note", text))
		}
	}
	return append(invalid, notes...)
}

// waits names the latencies that a caller feels. With a rate, those from the start would flatter.
func waits(s *meter.Summary) (ttft, e2e meter.Key) {
	if s.Load.Asked.Rate != nil {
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
	return counts.Source == meter.Estimate || counts.Source == meter.Mixed &&
		slices.ContainsFunc(s.Verdict.Findings, func(f meter.Finding) bool { return f.Code == meter.EstimatedCounts })
}
