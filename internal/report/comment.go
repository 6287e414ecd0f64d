package report

import (
	"cmp"
	"io"
	"slices"

	"tokenmeter/internal/compare"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/view"
)

// Comment writes what leads a run's HTML report, and folds the whole summary beneath it.
func Comment(w io.Writer, result runfolder.Result) error {
	details, lead := sections(result), OutlineRun(result).Section
	brief := view.Section{
		Banner: details[0].Banner, Summary: lead.Headline + " " + lead.Summary, Verdicts: lead.Verdicts,
		Cards: lead.Cards, Findings: lead.Findings, Notes: []string{lead.Caption},
	}
	if c := result.Capacity; c != nil && len(result.Stages) > 0 {
		// The lead's verdicts are of one probe, and would hide a search that did not settle.
		brief.Summary = lead.Headline + " " + lengthsSentence(&result.Stages[leadStage(result)])
		brief.Verdicts = details[0].Verdicts
	}
	details[0].Banner = nil
	return view.Comment(w, brief, details...)
}

// ComparisonComment writes the verdict and the main changes, and folds every row beneath them.
func ComparisonComment(w io.Writer, c *compare.Comparison) error {
	const mostChecks = 8
	brief, details := PlainComparison(c), Comparison(c)
	brief.Tables, brief.Notes = nil, nil
	if len(c.Stages) == 1 {
		brief.Tables = brief.Changes
	}
	// The gravest come first, so that those which fail the job are never the ones folded away.
	sorted := *c
	sorted.Checks = slices.SortedStableFunc(slices.Values(c.Checks), func(a, b compare.Check) int { return cmp.Compare(checkResult(b), checkResult(a)) })
	checks, shown := checkRemarks(&sorted), min(len(c.Checks), mostChecks)
	brief.Checks = checks[:shown]
	folded := checks[shown:]
	if len(folded) > 0 {
		brief.Notes = []string{"The details have " + view.Plural(len(folded), "more threshold") + "."}
	}
	return view.Comment(w, brief, view.Section{Checks: folded, Tables: details.Tables, Notes: details.Notes})
}
