package tune

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/rank"
	"tokenmeter/internal/rank/input"
	"tokenmeter/internal/report"
	"tokenmeter/internal/tune/search"
	"tokenmeter/internal/view"
)

// Section is all that a terminal shows of a Result.
func (r *Result) Section() view.Section {
	s := r.lead()
	s.Banner = &view.Banner{Simulated: r.Simulated, Title: []string{"Tuning for " + r.tuning.goalWords()}, Server: r.effort()}
	s.Banner.Request = view.Printable(r.tuning.space.Command(r.tuning.plan.Start()))
	s.Tables = r.tables()
	return s
}

func (r *Result) effort() []string {
	tried := len(slices.DeleteFunc(slices.Clone(r.Trials), func(t Trial) bool { return t.Phase != search.Searching || t.Result == string(search.CutShort) }))
	return []string{
		fmt.Sprintf("%d of %s tried", tried, view.Plural(r.tuning.plan.Size(), "combination")),
		view.Plural(len(r.Trials), "start") + " in all", report.Clock(time.Duration(r.Seconds * float64(time.Second))),
	}
}

func (r *Result) lead() view.Section {
	tone, sign := view.Caution, "?"
	if r.Confirmed {
		tone, sign = view.Good, "✓"
	} else if r.Outcome == NoneMet || r.Outcome == NoneRan {
		tone, sign = view.Bad, "✗"
	}
	s := view.Section{Verdicts: []view.Remark{view.NewRemark(tone, sign, r.Verdict)}}
	for _, warning := range r.Warnings {
		s.Findings = append(s.Findings, view.NewRemark(view.Caution, "Warning", warning))
	}
	b := r.Best
	if b == nil {
		return s
	}
	s.Command, s.Cards = view.Joined(b.Command), r.cards()
	if s.Command != b.Command && len(b.Command) < 64<<10 && !strings.ContainsFunc(b.Command, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		s.Command = b.Command // its spaces and its length are a part of it
	}
	var facts []view.Fact
	if b.Search != nil && b.Trustworthy {
		b := *b.Search
		facts = append(facts, view.NewFact("Capacity", b.Message))
		if b.Sizing != nil {
			facts = append(facts, view.NewFact("Fleet", b.Sizing.Message))
		}
	}
	facts = append(facts, view.NewFact("Limit", b.Limit), view.NewFact("Answers", r.checks))
	s.Facts = [][]view.Fact{facts}
	return s
}

func (r *Result) cards() (cards []view.Card) {
	b := r.Best
	if b.Latency != nil {
		number, unit := view.ScaledTime(*b.Latency)
		cards = append(cards, view.Card{Label: r.Goal, Value: number, Unit: unit})
	} else {
		cards = append(cards, view.Card{Label: "Capacity", Value: view.Marked(r.tuning.loadNumber(*b.Capacity), !b.Trustworthy), Unit: view.Joined(b.Unit)})
	}
	if r.Gain != nil {
		value, interval := r.tuning.change(r.Gain)
		cards = append(cards, view.Card{Label: "Against the start", Value: value, Interval: interval, Note: "in " + r.tuning.measureName()})
	}
	if b.Search != nil && b.Trustworthy {
		cards = append(cards, view.Card{Label: "Output tokens/s", Value: view.Optional(b.Search.OutputTokensPerSecond, false)})
		if cost := b.Search.CostPerMillionOutput; cost != nil {
			cards = append(cards, view.Card{Label: "Cost/M output", Value: view.Figure(*cost)})
		}
	}
	return cards
}

func (r *Result) tables() []view.Table {
	t := r.tuning
	tried := view.Table{Title: "The search", Kind: view.Changes, Labels: 1, Columns: []string{"Trial", "Setting", "Result"}}
	if !t.plan.Latency {
		tried.Note = "These loads are from short probes with the same requests. They compare settings, and are no capacities."
	}
	for i, trial := range r.Trials {
		if trial.Phase != search.Searching && trial.Lines == nil {
			continue
		}
		row := view.Row{Cells: []string{strconv.Itoa(i + 1), trial.Name, trial.Message}}
		if brief, _, long := strings.Cut(trial.Message, " ("); long {
			row.Tone, row.Cells[2] = view.Bad, brief
			tried.Footer = append(tried.Footer, view.NewRemark(view.Plain, "", fmt.Sprintf("Trial %d %s. See %s.", i+1, trial.Message, filepath.Join(r.Dir, trial.Log))))
		} else if brief, _, long = strings.Cut(trial.Message, ", but "); long {
			row.Tone, row.Cells[2] = view.Bad, brief+", barred"
		} else if r.Best != nil && trial.Name == r.Best.Name {
			row.Tone = view.Good
		}
		row.Cells[2] = strings.Replace(row.Cells[2], ", since it fails at", ": under", 1)
		for _, line := range trial.Lines {
			tried.Footer = append(tried.Footer, view.NewRemark(view.Quiet, "", "> "+line))
		}
		tried.Rows = append(tried.Rows, row)
	}
	rounds := view.Table{
		Title: "The confirmation", Note: "The best's " + t.measureName() + " against each rival's, in fresh starts, with its 95% interval.",
		Kind: view.Changes, Columns: []string{"Rival", "Rounds", "Change", "Interval", "Result"},
	}
	for _, rival := range r.Rivals {
		if rival.Gain == nil {
			continue
		}
		result := "beaten"
		if rival.Tie {
			result = "a tie"
		} else if r.Outcome == Undecided {
			result = "open"
		}
		if rival.Start {
			result += " (start)"
		}
		value, interval := t.change(rival.Gain)
		rounds.Add(rival.Name, strconv.Itoa(rival.Gain.Rounds), value, interval, result)
	}
	if len(rounds.Rows) == 0 {
		return []view.Table{tried}
	}
	return []view.Table{tried, rounds}
}

// chart is rank's, of the search's trials that may win. Its ring goes to the winner of the confirmation, which knows more.
func (t *Tuning) chart(ctx context.Context, j *journal, r *Result) (section view.Section) {
	section = view.Section{ID: "chart", Title: "Every load of the search"}
	var paths []string
	for i, trial := range r.Trials {
		if trial.Phase == search.Searching && len(j.Trials[i].Probes) > 0 && j.Trials[i].Fault == "" && trial.Result != barred && trial.Run != "" {
			paths = append(paths, t.runOf(i+1))
		}
	}
	if len(paths) == 0 {
		section.Summary = "No setting was measured."
		return section
	}
	ranking, err := t.rank(ctx, paths)
	if err != nil {
		section.Summary = view.Joined("There is no chart: " + err.Error())
		return section
	}
	ranked := report.Ranking(ranking)
	section.Plots = ranked.Plots
	for p, panel := range ranking.Panels {
		plot := &section.Plots[p]
		plot.Note, plot.Ring = "", map[bool]string{true: "the winner", false: "ahead"}[r.Confirmed]
		for s, curve := range panel.Curves {
			for i, point := range curve.Points {
				dot := &plot.Series[s].Dots[i]
				dot.Ringed = r.Best != nil && curve.Setup.Name == r.Best.Name && point == curve.Best
				if point.Standing == meter.Missed { // a probe that was stopped early has still shown that
					dot.Mark = view.Hollow
				}
			}
		}
	}
	return section
}

func (t *Tuning) rank(ctx context.Context, paths []string) (*rank.Ranking, error) {
	sources, err := input.Read(ctx, paths, input.Open)
	if err != nil {
		return nil, err
	}
	options := rank.Options{Basis: t.per, Axis: t.axis}
	if options.Goal, err = input.Goal(sources, "", 0); err != nil {
		return nil, err
	}
	return input.Rank(ctx, sources, options)
}

func (r *Result) document(chart view.Section) view.Document {
	d := view.Document{Title: "Tuning for " + r.tuning.goalWords(), Subtitle: view.Joined(r.effort()...), Simulated: r.Simulated, Lead: r.lead(), Tabs: "Chart"}
	d.Lead.Verdicts, d.Lead.Headline = nil, view.Joined(r.Verdict)
	d.Sections = append(d.Sections, chart)
	for i, table := range r.tables() {
		d.Sections = append(d.Sections, view.Section{ID: []string{"search", "confirmation"}[i], Title: table.Title, Summary: table.Note, Tables: []view.Table{table}})
	}
	return d
}

// Suite has a case for each thing that the exit code stands for.
func (r *Result) Suite(strict bool) view.Suite {
	confirmed := view.Case{Name: "winner is confirmed", Result: view.IfStrict(r.Confirmed, strict), Message: r.Verdict, Details: r.Warnings}
	if r.Outcome == NoneMet || r.Outcome == NoneRan {
		confirmed.Result = view.Failed
	}
	suite := view.Suite{Name: "tokenmeter tune", Cases: []view.Case{confirmed}}
	if r.Simulated {
		suite.Name += " (" + view.SimulatedLabel + ")"
	}
	if b := r.Best; b != nil {
		suite.Properties = b.Settings
		suite.Cases = append(suite.Cases, view.Case{Name: "trustworthy", Result: view.IfStrict(b.Trustworthy, strict), Message: "The figures of " + b.Name + ".", Details: r.Warnings})
	}
	return suite
}

// WritePlan says what Run would do.
func (t *Tuning) WritePlan(w io.Writer, asJSON bool, style view.Style) error {
	j, err := t.readJournal()
	if err != nil {
		return err
	}
	start := t.plan.Start()
	finalists := min(t.plan.Size(), search.MostFinalists)
	if asJSON {
		return view.JSON(w, map[string]any{
			"goal": t.goalWords(), "settings": t.identity.Settings, "combinations": t.plan.Size(), "most_starts": t.plan.MostStarts(),
			"command": t.space.Command(start), "out": t.dir, "trials_done": len(j.Trials),
		}, view.Indent)
	}
	settings := view.Table{Kind: view.Changes, Labels: 2, Columns: []string{"Setting", "Flag", "Known as", "Values, the start first"}}
	for d, setting := range t.space.Settings {
		settings.Add(setting.Name, view.Joined(cmp.Or(setting.Flag, "-")), strings.ReplaceAll(cmp.Or(string(setting.Limit), "-"), "_", " "), t.valueList(d))
	}
	facts := []view.Fact{
		view.NewFact("Search", fmt.Sprintf("at most %s, among %s", view.Plural(t.plan.MostStarts(), "start"), view.Plural(t.plan.Size(), "combination"))),
		view.NewFact("Confirm", fmt.Sprintf("%d finalists in %d to %d rounds, with a start for each", finalists, search.LeastRounds, search.MostRounds)),
	}
	if !t.plan.Latency {
		facts[1].Parts = append(facts[1].Parts, "one more for the winner's capacity")
	}
	if t.plan.Budget > 0 {
		facts = append(facts, view.NewFact("Budget", report.Clock(t.plan.Budget)))
	}
	folder := view.NewFact("Folder", t.dir)
	if len(j.Trials) > 0 {
		folder.Parts = append(folder.Parts, view.Plural(len(j.Trials), "trial")+" done")
	}
	return view.Text(w, style, view.Section{
		Summary: "The goal is " + t.goalWords() + ". Nothing was started.", Tables: []view.Table{settings}, Facts: [][]view.Fact{append(facts, folder)},
		Command: t.space.Command(start), Notes: []string{"That command is the starting point, on its usual port."},
	})
}
