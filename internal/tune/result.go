package tune

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/rank"
	"tokenmeter/internal/tune/search"
	"tokenmeter/internal/view"
)

// An Outcome sums up a tuning.
type Outcome string

// The outcomes.
const (
	// Better is of a winner that beats the starting point, or works where that does not.
	Better Outcome = "better"
	// StartWins and Tie both keep the starting point.
	StartWins Outcome = "start_wins"
	Tie       Outcome = "tie"
	// Undecided is of a tuning that ended before its confirmation did.
	Undecided Outcome = "undecided"
	NoneMet   Outcome = "none_met"
	NoneRan   Outcome = "none_ran"
)

// A Result is what a tuning has shown. Scripts depend on its JSON, which docs/tune.md describes.
type Result struct {
	Best *Best `json:"best"`
	// Confirmed says that the rounds came to their end, and that the best is Checked. Outcome is of the speed alone.
	Confirmed bool    `json:"confirmed"`
	Outcome   Outcome `json:"outcome"`
	Verdict   string  `json:"verdict"`
	// Gain is over the starting point. It is nil unless the rounds have ended and it is beyond the noise.
	Gain        *search.Gain `json:"gain"`
	Rivals      []Rival      `json:"rivals"`
	Warnings    []string     `json:"warnings"`
	Goal        string       `json:"goal"`
	Per         rank.Basis   `json:"per,omitzero"`
	Trials      []Trial      `json:"trials"`
	Seconds     float64      `json:"duration_s"`
	Interrupted bool         `json:"interrupted,omitzero"`
	Simulated   bool         `json:"simulated"`

	// Dir is the tuning's folder, and Report the page in it, if that was written.
	Dir    string `json:"-"`
	Report string `json:"-"`

	tuning *Tuning
	// checks is a sentence on the best's answers.
	checks string
}

// A Choice is a value for each setting.
type Choice struct {
	Name     string            `json:"name"`
	Settings map[string]string `json:"settings"`
}

// Best is the winner or, if that is not confirmed, the setting that is ahead.
type Best struct {
	Choice
	Command string `json:"command"`
	// Capacity is in Unit, and CapacityResult says how sure it is. Latency is there in their place, if it was the goal.
	Capacity       *float64 `json:"capacity"`
	Unit           string   `json:"unit,omitzero"`
	CapacityResult string   `json:"capacity_result,omitzero"`
	Latency        *float64 `json:"latency_ms,omitzero"`
	// Search is the whole result of the search for its capacity.
	Search      *meter.Capacity `json:"search,omitzero"`
	Trustworthy bool            `json:"trustworthy"`
	// Checked says that it was shown to answer rightly under load.
	Checked     bool    `json:"checked"`
	Limit       string  `json:"limit"`
	GPUCount    float64 `json:"gpu_count,omitzero"`
	CostPerHour float64 `json:"cost_per_hour,omitzero"`
}

// estimated is the CapacityResult of a figure that is from the short probes.
const estimated = "estimated"

// A Rival is a finalist that did not win. Gain is the best's over it.
type Rival struct {
	Choice
	Start bool         `json:"start"`
	Gain  *search.Gain `json:"gain"`
	Tie   bool         `json:"tie"`
}

// A Trial is one start of the server.
type Trial struct {
	Choice
	Phase search.Phase `json:"phase"`
	Round int          `json:"round,omitzero"`
	// Result is measured, dropped, missed, barred or a fault.
	Result  string   `json:"result"`
	Load    *float64 `json:"load"`
	Latency *float64 `json:"latency_ms,omitzero"`
	Message string   `json:"message"`
	Lines   []string `json:"log_lines,omitzero"`
	// Run and Log are paths in the tuning's folder.
	Run     string  `json:"run,omitzero"`
	Log     string  `json:"log"`
	Seconds float64 `json:"duration_s"`
}

// The results of a trial, beside the faults.
const (
	measured = "measured"
	dropped  = "dropped"
	missed   = "missed"
	barred   = "barred"
)

func (t *Tuning) choice(point search.Point) Choice {
	return Choice{t.space.Name(point), t.space.Values(point)}
}

func (t *Tuning) conclude(j *journal, interrupted bool) *Result {
	trials := j.trials()
	d := t.plan.Decide(trials)
	r := &Result{
		Goal: "capacity", Per: t.per, Seconds: search.Spent(trials).Seconds(), Interrupted: interrupted,
		Rivals: []Rival{}, Warnings: []string{}, Dir: t.dir, tuning: t,
	}
	if t.plan.Latency {
		r.Goal = t.axis.String()
	}
	for i := range j.Trials {
		r.Trials, r.Simulated = append(r.Trials, t.describe(j, i)), r.Simulated || j.Trials[i].Simulated
	}
	if d.Best != nil {
		r.Best = t.best(j, d)
		r.Best.Checked, r.checks = j.answersOf(d.Best)
		r.Confirmed = d.Ended && r.Best.Checked
	}
	for _, rival := range d.Rivals {
		isStart := rival.Point.Is(t.plan.Start())
		r.Rivals = append(r.Rivals, Rival{t.choice(rival.Point), isStart, rival.Gain, d.Ended && !rival.Gain.Shown()})
		if isStart && d.Ended && rival.Gain.Shown() {
			r.Gain = rival.Gain
		}
	}
	_, goesOn := t.plan.Next(trials)
	outOfTime := t.plan.Budget > 0 && search.Spent(trials) >= t.plan.Budget
	switch {
	case d.Best == nil && (goesOn || outOfTime), d.Best != nil && !d.Ended:
		r.Outcome = Undecided
	case d.Best == nil && !slices.ContainsFunc(trials, func(t search.Trial) bool { return t.Fault == "" }):
		r.Outcome = NoneRan
	case d.Best == nil:
		r.Outcome = NoneMet
	case !d.Best.Is(t.plan.Start()):
		r.Outcome = Better
	case slices.ContainsFunc(r.Rivals, func(rival Rival) bool { return rival.Tie }):
		r.Outcome = Tie
	default:
		r.Outcome = StartWins
	}
	if r.Verdict = t.verdict(r); d.Ended && !r.Confirmed {
		r.Verdict = fmt.Sprintf("Not confirmed: no check has shown that %s answers rightly under load. By speed alone: %s", r.Best.Name, r.Verdict)
	}
	t.warn(r, j, d)
	return r
}

// of returns a point's records, the latest first.
func (j *journal) of(point search.Point) (records []*record) {
	for i := range slices.Backward(j.Trials) {
		if j.Trials[i].Point.Is(point) {
			records = append(records, &j.Trials[i])
		}
	}
	return records
}

func (t *Tuning) best(j *journal, d search.Decision) *Best {
	b := &Best{Choice: t.choice(d.Best), Command: t.space.Command(d.Best)}
	if t.gpus != nil {
		b.GPUCount = t.gpus(d.Best)
	}
	if t.cost != nil {
		b.CostPerHour = t.cost(d.Best)
	}
	records, flawed := j.of(d.Best), 0
	for _, r := range records {
		b.Limit, b.Unit = cmp.Or(b.Limit, r.Limit), cmp.Or(b.Unit, r.Unit)
		if r.Flaw != "" {
			flawed++
		}
	}
	switch last := records[0]; {
	case t.plan.Latency:
		// Among several runs chance spoils one, and the interval holds its noise.
		b.Latency, b.Unit, b.Trustworthy = &d.Figure, "", 3*flawed <= len(records)
	case last.Capacity != nil && last.Capacity.Low != nil && last.Fault == "":
		b.Search, b.Capacity, b.CapacityResult = last.Capacity, last.Capacity.Low, last.Capacity.Result
		b.Trustworthy = b.CapacityResult == meter.Found && last.Flaw == ""
	default:
		b.Search, b.Capacity, b.CapacityResult = last.Capacity, new(meter.RoundRate(d.Figure)), estimated
		if t.plan.Streams {
			b.Capacity = new(float64(int(d.Figure + 1e-6)))
		}
	}
	if b.Limit == "" && b.Search != nil && strings.ContainsAny(b.Search.Binds, "<>") {
		b.Limit = fmt.Sprintf("The objective %s is the first to be missed, and no diagnosis names a limit in the engine.", b.Search.Binds)
	}
	b.Limit = cmp.Or(b.Limit, "No diagnosis names one.")
	return b
}

func (t *Tuning) describe(j *journal, i int) Trial {
	r := &j.Trials[i]
	relative := func(path string) string {
		path, _ = filepath.Rel(t.dir, path) // it was joined to that
		return filepath.ToSlash(path)
	}
	shown := Trial{
		Choice: t.choice(r.Point), Phase: r.Phase, Round: r.Round, Result: t.resultOf(j, r), Message: t.trialWords(j, r), Lines: r.Lines,
		Log: relative(t.logOf(i + 1)), Seconds: r.Took.Seconds(),
	}
	if _, err := os.Stat(t.runOf(i + 1)); err == nil {
		shown.Run = relative(t.runOf(i + 1))
	}
	switch figure := t.plan.Figure(&r.Trial); {
	case r.Capacity != nil:
		shown.Load = r.Capacity.Low
	case figure > 0 && t.plan.Latency:
		shown.Latency = &figure
	case figure > 0:
		shown.Load = &figure
	}
	return shown
}

func (t *Tuning) resultOf(j *journal, r *record) string {
	switch {
	case r.Fault != "":
		return string(r.Fault)
	case t.plan.Unfair(j.trials(), &r.Trial) != "":
		return barred
	case r.Dropped():
		return dropped
	case t.plan.Figure(&r.Trial) > 0, r.Capacity != nil && r.Capacity.Low != nil:
		return measured
	}
	return missed
}

// store writes the result beside the journal.
func (t *Tuning) store(ctx context.Context, j *journal, r *Result) error {
	var text, page bytes.Buffer
	if err := errors.Join(view.JSON(&text, r, view.Indent), view.HTML(&page, r.document(t.chart(ctx, j, r)))); err != nil {
		return fmt.Errorf("cannot write the result: %w", err)
	}
	if err := errors.Join(t.replace(resultFile, text.Bytes()), t.replace(reportFile, page.Bytes())); err != nil {
		return err
	}
	r.Report = filepath.Join(t.dir, reportFile)
	return nil
}
