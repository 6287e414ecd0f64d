package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/predict"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/view"
)

// Profile says what a profile learned of a server, and how its model did on loads that it was not fitted to.
// p is nil for a run that gave no model.
func Profile(p *predict.Profile, run runfolder.Result) view.Section {
	section := view.Section{Banner: banner(run.Target, &run.Stages[0], "profile"), Verdicts: []view.Remark{profileVerdict(p)}, Findings: profileProblems(p, run)}
	if p != nil {
		section.Tables = []view.Table{validationTable(p)}
	}
	if reliable(p) { // what a wrong model says of the server is wrong too
		section.Facts = [][]view.Fact{costsOf(&p.Model), limitsOf(&p.Model, run.Target.Engine)}
	}
	return withSetup(section, run)
}

// ProfileJSON writes the profile as it is stored. Without a model, it has only the keys that say so.
func ProfileJSON(w io.Writer, p *predict.Profile, run runfolder.Result) error {
	if p != nil {
		return view.JSON(w, p, view.Indent)
	}
	var none view.Object
	none.Add("format", predict.Format)
	none.Add("reliable", false)
	none.Add("problems", []string{whyNoModel(run)})
	none.Add("model", nil)
	return view.JSON(w, none, view.Indent)
}

// ProfileSuite has one case, for whether the model is reliable.
func ProfileSuite(p *predict.Profile, run runfolder.Result, strict bool) view.Suite {
	c := view.Case{Name: "reliable", Result: view.IfStrict(reliable(p), strict), Message: profileVerdict(p).Text}
	if p == nil {
		c.Result = view.Errored
	}
	for _, problem := range profileProblems(p, run) {
		c.Details = append(c.Details, problem.Text)
	}
	return view.Suite{Name: view.Joined("tokenmeter profile", run.Name()), Started: run.Started, Properties: run.Labels, Cases: []view.Case{c}}
}

func reliable(p *predict.Profile) bool { return p != nil && p.Reliable }

func profileVerdict(p *predict.Profile) view.Remark {
	switch {
	case p == nil:
		return view.NewRemark(view.Bad, "✗", "No model: the profile ended early, so there is nothing to predict from")
	case !p.Reliable:
		return view.NewRemark(view.Bad, "✗", "Not reliable: the model failed its tests, so predict will refuse it")
	}
	return view.NewRemark(view.Good, "✓", "Reliable: the model held on "+view.Plural(len(p.Validation.Loads), "load")+" that it was not fitted to")
}

func profileProblems(p *predict.Profile, run runfolder.Result) []view.Remark {
	if p == nil {
		return []view.Remark{view.NewRemark(view.Bad, "Problem", whyNoModel(run))}
	}
	return mapped(p.Problems, func(problem string) view.Remark { return view.NewRemark(view.Bad, "Problem", problem) })
}

// whyNoModel goes by the last load, since a profile stops at the first that it cannot use.
func whyNoModel(run runfolder.Result) string {
	n := len(run.Stages)
	last := &run.Stages[n-1]
	if reason := predict.Unusable(last); reason != "" && last.Ended != meter.Interrupted && last.Ended != meter.Killed {
		return fmt.Sprintf("In load %d, %s.", n, strings.TrimSuffix(reason, "."))
	}
	return fmt.Sprintf("It was stopped at load %d, or is still going. Let it run to its end.", n)
}

// A testedFigure is one by which a model is shown beside the measurements.
type testedFigure struct{ key, name string }

func testedFigures() []testedFigure {
	return []testedFigure{{"ttft.p50", "TTFT p50"}, {"ttft.p99", "TTFT p99"}, {"tpot.p50", "TPOT p50"}, {"e2e.p50", "E2E p50"}}
}

func missWords(pair predict.Pair) string {
	if pair.Measured <= 0 {
		return view.Undefined
	}
	return fmt.Sprintf("%s (%s%%)", view.Figure(pair.Measured), strings.Replace(fmt.Sprintf("%+.1f", 100*pair.Miss()), "-0.0", "+0.0", 1))
}

func validationTable(p *predict.Profile) view.Table {
	t := view.Table{
		Columns: append([]string{"Test"}, mapped(testedFigures(), func(f testedFigure) string { return f.name })...),
		Footer:  []view.Remark{{Tone: view.Quiet, Text: "Each cell has the measured milliseconds, and how far off the model was."}},
	}
	for _, test := range p.Validation.Loads {
		t.Add(append([]string{view.Joined(test.Name)}, mapped(testedFigures(), func(f testedFigure) string { return missWords(test.Figures[f.key]) })...)...)
	}
	return t
}

func costsOf(m *predict.Model) []view.Fact {
	const shortContext, thousand = 64, 1000
	prompt, batch := min(max(m.Seen.Length/2, 1), 2048), m.Seen.Sequences
	step := func(sequences, context int) float64 {
		return m.Cost.Of(predict.Step{Sequences: float64(sequences), Context: float64(context)})
	}
	alone, full := step(1, shortContext), step(batch, batch*shortContext)
	facts := []view.Fact{
		view.NewFact("Prefill", view.Figure(m.PrefillSpeed(prompt))+" tokens/s, for a prompt of "+view.Grouped(prompt)),
		view.NewFact("A step", view.Figure(alone)+" ms for one sequence", view.Figure(full)+" ms for "+view.Grouped(batch)),
	}
	if batch > 1 {
		facts = append(facts, view.NewFact("Sequence", "each adds "+view.Brief((full-alone)/float64(batch-1))+" ms to a step, on average"))
	}
	if context := m.Seen.Context; context > batch*shortContext {
		each := (step(batch, context) - full) / float64(context-batch*shortContext)
		facts = append(facts, view.NewFact("Context", "each 1,000 tokens in the batch add "+view.Brief(thousand*each)+" ms"))
	}
	return append(facts, view.NewFact("Shape", "the cost of a step is "+m.Cost.Shape()))
}

func limitsOf(m *predict.Model, engine string) []view.Fact {
	limit := func(label string, found, seen int, unit string) view.Fact {
		if found == 0 {
			return view.NewFact(label, "not found; it is at least "+view.Grouped(seen)+" "+unit)
		}
		return view.NewFact(label, view.Grouped(found)+" "+unit)
	}
	var order, speculation string
	switch {
	case m.PrefillFirst:
		order = "prefill first: answers wait while a prompt is read"
	case slices.Contains([]string{"llama.cpp", "Ollama"}, engine):
		order = "slots: prompts are read in the same steps as answers"
	}
	if m.TokensPerStep > 1 {
		speculation = view.Brief(m.TokensPerStep) + " tokens a step"
	}
	prefixes := "are read again each time"
	if m.PrefixCache {
		prefixes = "are kept in the cache"
	}
	return []view.Fact{
		view.NewFact("Scheduler", cmp.Or(order, "chunked prefill: prompts are read in the same steps as answers"), speculation),
		limit("Batch", m.MaxBatch, m.Seen.Sequences, "sequences"),
		limit("Budget", m.TokenBudget, m.Seen.Prefill, "tokens a step"),
		limit("KV cache", m.KVTokens, m.Seen.KVTokens, "tokens"),
		view.NewFact("Prefixes", prefixes),
	}
}
