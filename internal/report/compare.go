package report

import (
	"fmt"
	"slices"
	"strings"

	"tokenmeter/internal/compare"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/view"
)

// Comparison is all that is said of one.
func Comparison(c *compare.Comparison) view.Section { return comparison(c, thresholdName) }

func comparison(c *compare.Comparison, name naming) view.Section {
	page := view.Section{
		Banner:   &view.Banner{Title: []string{"tokenmeter: from A to B"}},
		Runs:     []view.Fact{runFact("A", c.A, &c.Stages[0].A[0]), runFact("B", c.B, &c.Stages[0].B[0])},
		Verdicts: compareVerdicts(c, name), Checks: checkRemarks(c), Notes: compareNotes(c),
	}
	for _, text := range c.Warnings {
		page.Warnings = append(page.Warnings, view.NewRemark(view.Caution, "Warning", text))
	}
	for i := range c.Stages {
		page.Tables = append(page.Tables, changeTable(c, &c.Stages[i], name))
	}
	return page
}

func runFact(side string, r *compare.Run, s *meter.Summary) view.Fact {
	target, label := r.Manifest.Target, ""
	if target.Simulated {
		label = view.SimulatedLabel
	}
	return view.NewFact(side, r.Manifest.Labels["name"], r.Name, label, s.Model, target.Engine+" "+target.EngineVersion, r.Tool)
}

func compareVerdicts(c *compare.Comparison, name naming) (verdicts []view.Remark) {
	worse, better := rowsWith(c, compare.Worse), rowsWith(c, compare.Better)
	judged := slices.ContainsFunc(c.Rows(), func(r *compare.Row) bool { return r.Low != nil && r.Metric != compare.FailedShare })
	if len(worse) > 0 {
		verdicts = append(verdicts, view.NewRemark(view.Bad, "✗", "B is worse in "+leadingChanges(c, worse, name)))
	}
	if len(better) > 0 {
		verdicts = append(verdicts, view.NewRemark(view.Good, "✓", "B is better in "+leadingChanges(c, better, name)))
	}
	switch {
	case len(verdicts) > 0:
	case len(rowsWith(c, compare.Bound, compare.Unlike)) > 0, !judged && c.A.Capacity != nil:
		verdicts = append(verdicts, view.NewRemark(view.Caution, "?", "No change is shown, but not every figure can be judged."))
	case judged && c.A.Capacity != nil:
		verdicts = append(verdicts, view.NewRemark(view.Strong, "=", "No change stands out: the ranges of the two capacities meet."))
	case judged:
		verdicts = append(verdicts, view.NewRemark(view.Strong, "=", "No change stands out from the noise, at "+confidenceOf(c)+" confidence."))
	default:
		verdicts = append(verdicts, view.NewRemark(view.Caution, "?", "There are too few samples to tell a change from noise."))
	}
	// These stay beside the claims, since the warnings go to another stream.
	for _, r := range c.Rows() {
		if r.Caveat == nil {
			continue
		}
		if caveat := view.NewRemark(view.Caution, "!", *r.Caveat); !slices.Contains(verdicts, caveat) {
			verdicts = append(verdicts, caveat)
		}
	}
	if a, b := c.A.Requests(), c.B.Requests(); a.Failed+b.Failed > 0 && c.A.Capacity == nil {
		verdicts = append(verdicts, view.NewRemark(view.Caution, "!", fmt.Sprintf(
			"Failures can make a run look faster: %s of %s requests failed in A, and %s of %s in B.",
			view.Grouped(a.Failed), view.Grouped(a.Sent), view.Grouped(b.Failed), view.Grouped(b.Sent))))
	}
	for i, r := range []*compare.Run{c.A, c.B} {
		if !r.Trustworthy() {
			verdicts = append(verdicts, view.NewRemark(view.Caution, "!", "AB"[i:i+1]+" is not trustworthy; the warnings say why."))
		}
	}
	return append(verdicts, agreementRemarks(c.Agreement)...)
}

func rowsWith(c *compare.Comparison, verdicts ...compare.Verdict) []*compare.Row {
	return slices.DeleteFunc(c.Rows(), func(r *compare.Row) bool { return !slices.Contains(verdicts, r.Verdict) })
}

func confidenceOf(c *compare.Comparison) string { return view.Percent(c.Confidence) }

// leadingChanges names a few rows, the headline figures first.
func leadingChanges(c *compare.Comparison, rows []*compare.Row, name naming) string {
	const named = 3
	others := slices.DeleteFunc(slices.Clone(rows), isHeadline)
	rows = append(slices.DeleteFunc(rows, func(r *compare.Row) bool { return !isHeadline(r) }), others...)
	var parts []string
	for _, r := range rows[:min(len(rows), named)] {
		words := strings.Split(strings.ToLower(name(r)), ", ")
		slices.Reverse(words) // a list has its own commas, so the statistic goes first
		parts = append(parts, strings.Join(words, " ")+" ("+changeOf(r)+atStage(c, r.Stage)+")")
	}
	if len(rows) > named {
		return strings.Join(parts, ", ") + " and " + view.Grouped(len(rows)-named) + " more."
	}
	return strings.Join(parts, ", ") + "."
}

func atStage(c *compare.Comparison, stage string) string {
	if len(c.Stages) == 1 && c.Stages[0].Label == stage {
		return ""
	}
	return " at " + stage
}

func compareNotes(c *compare.Comparison) (notes []string) {
	note := func(text string, applies func(*compare.Row) bool) {
		if slices.ContainsFunc(c.Rows(), applies) {
			notes = append(notes, text)
		}
	}
	note("A capacity is the highest load that passed, and its interval comes from the two ranges. "+
		"The other rows are of the probe at that load, and add its noise.",
		func(r *compare.Row) bool { return r.Method == compare.Ranges })
	note("A figure of repeats is their mean, and its noise is how much they differ.",
		func(r *compare.Row) bool { return r.Method == compare.Repeats || r.Method == compare.Mixed })
	note("The servers took turns. A figure is the mean of "+view.Plural(len(c.Stages[0].A), "round")+", and the noise is how much the change differs from pair to pair.",
		func(r *compare.Row) bool { return r.Method == compare.Pairs })
	note("The noise of a single run comes from blocks of time within it, which cannot see drift "+
		"from one run to the next. To include that, use "+moreRepeats(c.Stages...)+".",
		func(r *compare.Row) bool { return r.Method == compare.Blocks || r.Method == compare.Mixed })
	note("Worse or better with no interval: there are few samples, but the two runs lie plainly apart. The size is rough.",
		func(r *compare.Row) bool { return r.Confirmed && r.Low == nil })
	note("Unclear: its interval leaves out zero, but among so many rows some do by chance.",
		func(r *compare.Row) bool { return r.Verdict == compare.Unclear })
	note("Needs N: too few samples; each run or repeat needs N requests (bench -n, or a longer -d).",
		func(r *compare.Row) bool { return r.Verdict == compare.TooFew && r.Needed != nil })
	note("Bound: a figure is only a bound, so the change could go either way.",
		func(r *compare.Row) bool { return r.Verdict == compare.Bound })
	note("Unlike: the two figures do not measure the same thing.",
		func(r *compare.Row) bool { return r.Verdict == compare.Unlike })
	if len(c.Stages) > 1 {
		notes = append(notes, "For a sweep, only the main figures and those that changed are shown; --json has all.")
	}
	return notes
}

func checkRemarks(c *compare.Comparison) (remarks []view.Remark) {
	for _, check := range c.Checks {
		t, sign, text := checkWords(c, check)
		remarks = append(remarks, view.NewRemark(t, sign, "Threshold "+check.Threshold.String()+atStage(c, check.Stage)+" "+text+"."))
	}
	return remarks
}

func checkWords(c *compare.Comparison, check compare.Check) (t view.Tone, sign, text string) {
	r := check.Row
	switch check.Outcome {
	case compare.Regressed:
		return view.Bad, "✗", "is exceeded: the change is " + changeOf(r) + " (" + evidenceOf(r) + ")"
	case compare.Unproven:
		return view.Caution, "?", "cannot be judged: " + changeOf(r) + " is past it, but not shown to be a change. " + remedyFor(c, r)
	case compare.Hidden:
		return view.Caution, "?", "cannot be judged: " + changeOf(r) + " is within it, but may hide a regression. " + remedyFor(c, r)
	case compare.Uncertain:
		return view.Caution, "?", "is not exceeded at " + changeOf(r) + ", but a change past it is not ruled out. " + remedyFor(c, r)
	case compare.Missing:
		return view.Bad, "✗", "cannot be checked: " + absence(r)
	default:
		return view.Good, "✓", "holds: the change is " + changeOf(r) + " (" + evidenceOf(r) + ")"
	}
}

func evidenceOf(r *compare.Row) string {
	switch {
	case r.Low != nil:
		return "interval " + intervalOf(r)
	case r.Confirmed:
		return "the two runs lie plainly apart"
	case r.Needed != nil:
		return "it needs " + view.Plural(*r.Needed, "request") + " a run"
	}
	return "too few samples"
}

// remedyFor says why a threshold cannot be judged, and what to do.
func remedyFor(c *compare.Comparison, r *compare.Row) string {
	switch {
	case r.Caveat != nil:
		return strings.TrimSuffix(*r.Caveat, ".")
	case r.Method == compare.Ranges:
		return "Narrow the ranges with capacity --precision and --max-probes, or lengthen the probes with -d"
	case r.Needed != nil:
		return "Measure " + view.Plural(*r.Needed, "request") + " or more in each run, with bench -n or a longer -d"
	case r.Low != nil:
		at := slices.IndexFunc(c.Stages, func(s compare.Stage) bool { return s.Label == r.Stage })
		return "Its interval is " + intervalOf(r) + ": measure for longer, or use " + moreRepeats(c.Stages[at])
	}
	return "It has too few samples: measure for longer"
}

// moreRepeats asks for five of a run that has fewer, and else for twice as many.
func moreRepeats(stages ...compare.Stage) string {
	const usual = 5
	a, b := len(stages[0].A), len(stages[0].B)
	for _, s := range stages {
		a, b = min(a, len(s.A)), min(b, len(s.B))
	}
	repeats, runs := usual, "both"
	switch {
	case min(a, b) >= usual:
		repeats = 2 * max(a, b)
	case b >= usual:
		repeats, runs = b, "A too"
	case a >= usual:
		repeats, runs = a, "B too"
	}
	if stages[0].Method == compare.Pairs {
		return fmt.Sprintf("--repeat %d, for more pairs", repeats)
	}
	return fmt.Sprintf("bench --repeat %d for %s", repeats, runs)
}

func absence(r *compare.Row) string {
	switch {
	case r == nil:
		return "B lacks that stage"
	case r.A != nil:
		return "B lacks that metric"
	case r.B != nil:
		return "A lacks that metric"
	}
	return "neither run has that metric"
}
