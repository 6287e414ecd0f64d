package check

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/view"
)

// Write shows a result in a format: text, json, markdown, comment or html. Only text has a style.
func (r *Result) Write(w io.Writer, format string, style view.Style) error {
	switch format {
	case "text":
		return view.Text(w, style, r.sections()...)
	case "json":
		return view.JSON(w, r, view.Indent)
	case "markdown", "comment":
		return view.Markdown(w, r.sections()...)
	case "html":
		return view.HTML(w, r.page())
	}
	return fmt.Errorf("a check has no format %s", format)
}

func (d Deployment) line() string {
	return view.Joined(fmt.Sprintf("%s at %s: model %s, %s", cmp.Or(d.Engine, "An unknown engine"), d.URL, cmp.Or(d.Model, "unnamed"), d.Protocol))
}

func (v Verdict) remark(text string) view.Remark {
	switch v {
	case Passed:
		return view.NewRemark(view.Good, "✓", text)
	case Failed:
		return view.NewRemark(view.Bad, "✗", text)
	}
	return view.NewRemark(view.Caution, "–", text)
}

// Headline sums the result up in a sentence.
func (r *Result) Headline() string {
	failed, passed, skipped := r.Named(Failed), len(r.Named(Passed)), len(r.Named(Skipped))
	switch {
	case r.Against != nil && !r.Interrupted:
		return r.verdict().agreementHeadline()
	case len(failed) > 0:
		return fmt.Sprintf("%s failed: %s.", view.Plural(len(failed), "check"), strings.Join(failed, ", "))
	case r.Interrupted:
		return fmt.Sprintf("Interrupted, with %s passed and none failed.", view.Plural(passed, "check"))
	case passed == 0:
		return "Nothing could be checked."
	case !r.Passed:
		return "No check failed, but too little could be checked to call the answers right."
	case skipped > 0:
		return fmt.Sprintf("%s passed, none failed, and %d skipped.", view.Plural(passed, "check"), skipped)
	}
	return "Every check passed."
}

func (r *Result) verdict() Verdict {
	switch {
	case r.Passed:
		return Passed
	case len(r.Named(Failed)) > 0:
		return Failed
	}
	return Skipped
}

func (r *Result) sections() []view.Section {
	d := r.Target
	lead := view.Section{
		Banner: &view.Banner{
			Simulated: d.Simulated, Title: view.Printable(cmp.Or(d.Model, "A model"), "checked answers"),
			Server: view.Printable(d.Engine, d.URL), Request: r.asked(),
		},
		Verdicts: []view.Remark{r.verdict().remark(r.Headline())},
	}
	if r.Against != nil {
		lead.Facts = [][]view.Fact{{r.Against.fact("Against")}}
	}
	sections := []view.Section{lead, {}}
	for _, c := range r.Checks {
		last := &sections[len(sections)-1]
		last.Findings = append(last.Findings, c.remark())
		if c.Examples != nil {
			sections = append(sections, view.Section{Facts: c.examples()}, view.Section{})
		}
	}
	return append(sections, view.Section{Facts: [][]view.Fact{{r.spent()}}, Notes: r.notes()})
}

// remark has the name in the margin, if it fits there.
func (c *Check) remark() view.Remark {
	const longestName = 9
	r := c.Result.remark(c.Evidence)
	if c.Result == Skipped {
		r.Text = "Skipped. " + r.Text
	}
	if name := view.Joined(c.Name); len(name) <= longestName {
		r.Sign += " " + name
	} else {
		r.Text = name + ": " + r.Text
	}
	return r
}

func (r *Result) asked() []string {
	temperature := "not at temperature 0"
	if r.Target.Greedy {
		temperature = "temperature 0"
	}
	return view.Printable(r.Target.Protocol, temperature, fmt.Sprintf("a load of %d at once", r.Concurrency))
}

func (d Deployment) fact(label string) view.Fact {
	return view.NewFact(label, d.Model, d.Engine, d.URL)
}

func (r *Result) spent() view.Fact {
	s := r.Spent
	var unanswered string
	if s.Unanswered > 0 {
		unanswered = view.Grouped(s.Unanswered) + " with errors"
	}
	took := time.Duration(r.Seconds * float64(time.Second)).Round(time.Second / 10)
	return view.NewFact("Spent", view.Plural(s.Requests, "request"), unanswered, view.Grouped(s.InputTokens)+" tokens in", view.Grouped(s.OutputTokens)+" out", took.String())
}

func (r *Result) notes() (notes []string) {
	if r.Spent.Unanswered > 0 {
		notes = append(notes, "A request that ends in an error counts as neither right nor wrong.")
	}
	var bounded, shown bool
	for _, c := range r.Checks {
		bounded, shown = bounded || c.Detectable != nil, shown || c.Examples != nil
	}
	if bounded {
		notes = append(notes, "What a check rules out, it does with 95% confidence. A rarer fault may be there.")
	}
	if r.verdict() == Failed && !shown {
		notes = append(notes, "--save-text shows and stores a few of the answers.")
	}
	return notes
}

func (c *Check) examples() (groups [][]view.Fact) {
	for _, e := range c.Examples {
		groups = append(groups, []view.Fact{view.NewFact("Expected", e.Expected), view.NewFact("Got", cmp.Or(view.Joined(e.Got), "(nothing)"))})
	}
	return groups
}

func (r *Result) page() view.Document {
	d := r.Target
	page := view.Document{
		Title: view.Joined(cmp.Or(d.Model, "A model"), "checked answers"), Subtitle: view.Joined(d.Engine, d.URL),
		Date: view.DateWords(r.Started), Simulated: d.Simulated,
		Lead: view.Section{Verdicts: []view.Remark{r.verdict().remark(r.verdict().word())}, Headline: view.Joined(r.Headline()), Notes: r.notes()},
	}
	checks, order := slices.Clone(r.Checks), []Verdict{Failed, Skipped, Passed}
	slices.SortStableFunc(checks, func(a, b Check) int { return slices.Index(order, a.Result) - slices.Index(order, b.Result) })
	for i, c := range checks {
		page.Sections = append(page.Sections, view.Section{
			ID: fmt.Sprint("check-", i+1), Title: view.Joined(c.Name), Verdicts: []view.Remark{c.Result.remark(string(c.Result))},
			Summary: view.Joined(c.Evidence), Facts: c.examples(),
		})
	}
	facts := []view.Fact{d.fact("Server"), view.NewFact("Asked", r.asked()...), r.spent(), view.NewFact("Checked by", "tokenmeter "+r.Version)}
	if r.Against != nil {
		facts = append(facts, r.Against.fact("Against"))
	}
	page.Sections = append(page.Sections, view.Section{ID: "run", Title: "This run", Facts: [][]view.Fact{facts}})
	return page
}

func (v Verdict) word() string {
	return map[Verdict]string{Passed: "Passed", Failed: "Failed", Skipped: "Not settled"}[v]
}

// Suite has a case for each check, and one that fails if the run settled nothing.
func (r *Result) Suite() view.Suite {
	suite := view.Suite{Name: "tokenmeter check", Started: r.Started, Properties: map[string]string{"url": r.Target.URL, "model": r.Target.Model}}
	for _, c := range r.Checks {
		result := map[Verdict]view.Result{Passed: view.Passed, Failed: view.Failed, Skipped: view.Skipped}[c.Result]
		var details []string
		for _, e := range c.Examples {
			details = append(details, "Expected: "+e.Expected, "Got: "+e.Got)
		}
		suite.Cases = append(suite.Cases, view.Case{Name: c.Name, Result: result, Message: c.Evidence, Details: details})
	}
	settled := view.Case{Name: "settled", Result: view.IfStrict(r.verdict() != Skipped, !r.Lenient), Message: r.Headline()}
	suite.Cases = append(suite.Cases, settled)
	return suite
}
