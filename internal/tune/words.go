package tune

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/rank"
	"tokenmeter/internal/tune/search"
	"tokenmeter/internal/view"
)

func (t *Tuning) perWords() string {
	return map[rank.Basis]string{rank.PerGPU: " for a GPU", rank.PerCost: " for the money"}[t.per]
}

func (t *Tuning) latencyName() string {
	name := map[meter.Key]string{meter.TTFT: "TTFT", meter.TPOT: "TPOT", meter.E2E: "end-to-end time"}[t.axis.Metric]
	return t.axis.Statistic + " " + name
}

func (t *Tuning) goalWords() string {
	w := &t.spec.Workload
	goal := "the most load" + t.perWords()
	switch {
	case !t.plan.Latency:
	case len(w.Rate) > 0:
		goal = fmt.Sprintf("the lowest %s at a rate of %g", t.latencyName(), w.Rate[0])
	case len(w.Concurrency) > 0:
		goal = fmt.Sprintf("the lowest %s at a concurrency of %d", t.latencyName(), w.Concurrency[0])
	default:
		goal = "the lowest " + t.latencyName()
	}
	if objectives, err := meter.ParseObjectives(w.SLO); err == nil {
		goal += " within " + objectives.String()
	}
	return goal
}

// valueList puts the starting point's first.
func (t *Tuning) valueList(d int) string {
	setting := t.space.Settings[d]
	list := []string{t.space.Shown(d, setting.Start)}
	for i := range setting.Values {
		if i != setting.Start {
			list = append(list, t.space.Shown(d, i))
		}
	}
	return strings.Join(list, ", ")
}

func phaseWords(order search.Order) string {
	switch order.Phase {
	case search.Confirming:
		return fmt.Sprintf("confirming, round %d", order.Round)
	case search.Sizing:
		return "the winner's capacity"
	}
	return ""
}

func (t *Tuning) loadWords(load float64, unit string) string {
	if t.plan.Latency {
		return ""
	}
	return view.WithUnit(t.loadNumber(load), unit)
}

func (t *Tuning) loadNumber(load float64) string {
	if !t.plan.Streams {
		load = meter.RoundRate(load)
	}
	return strconv.FormatFloat(load, 'f', -1, 64)
}

// trialWords is a phrase for what came of a trial.
func (t *Tuning) trialWords(j *journal, r *record) string {
	if r.Fault != "" {
		what := map[search.Fault]string{
			search.DidNotStart: "did not start", search.OutOfMemory: "ran out of memory", search.Crashed: "crashed",
			search.Hung: "hung", search.Refused: "could not serve the workload", search.CutShort: "was cut short by the budget",
		}[r.Fault]
		if r.Reason != "" {
			what += " (" + strings.TrimSuffix(r.Reason, ".") + ")"
		}
		return view.Joined(what)
	}
	var words string
	switch figure := t.plan.Figure(&r.Trial); {
	case r.Capacity != nil && r.Capacity.Low != nil:
		words = t.loadWords(*r.Capacity.Low, r.Unit)
	case figure > 0 && t.plan.Latency:
		words = view.TimeWords(figure)
	case figure > 0:
		words = t.loadWords(figure, r.Unit)
		if _, high := r.Bracket(); high == nil {
			words = "at least " + words
		}
	case r.Dropped():
		_, high := r.Bracket()
		words = "dropped, since it fails at " + t.loadWords(high.Load, r.Unit)
	case len(r.Probes) > 0 && r.Probes[len(r.Probes)-1].Lost > 0:
		words = fmt.Sprintf("fails %.0f%% of the requests", 100*r.Probes[len(r.Probes)-1].Lost)
	case t.plan.Latency:
		words = "does not keep up with the load, or misses the objectives"
	default:
		words = "misses the objectives at every load tried"
	}
	if reason := t.plan.Unfair(j.trials(), &r.Trial); reason != "" {
		words += ", but " + reason
	}
	return view.Joined(words)
}

// change is a gain as the user sees it, which for a latency is a fall.
func (t *Tuning) change(g *search.Gain) (value, interval string) {
	low, middle, high := g.Low, g.Value, g.High
	if t.plan.Latency {
		low, middle, high = 1/(1+g.High)-1, 1/(1+g.Value)-1, 1/(1+g.Low)-1
	}
	percent := func(share float64) string {
		if math.Abs(share) < 0.0995 {
			return fmt.Sprintf("%+.1f%%", 100*share)
		}
		return fmt.Sprintf("%+.0f%%", 100*share)
	}
	return percent(middle), percent(low) + " to " + percent(high)
}

func (t *Tuning) measureName() string {
	if t.plan.Latency {
		return t.latencyName()
	}
	return "load" + t.perWords()
}

func (t *Tuning) verdict(r *Result) string {
	var ties []string
	for _, rival := range r.Rivals {
		if rival.Tie {
			ties = append(ties, rival.Name)
		}
	}
	var tie string
	if len(ties) > 0 {
		tie = fmt.Sprintf(" It ties with %s, and changes no more.", strings.Join(ties, " and with "))
	}
	switch {
	case r.Outcome == NoneRan:
		return "No setting could be measured. Mend what the logs show, and run the same command again."
	case r.Outcome == NoneMet:
		return "No setting that was tried meets the objectives and may win. Loosen them, or give other values."
	case r.Outcome == Undecided && r.Best == nil:
		return "The tuning ended before it had measured a setting that meets the objectives."
	case r.Outcome == Undecided:
		return r.Best.Name + " is ahead, but that is not confirmed."
	case r.Outcome == Tie:
		return fmt.Sprintf("It is a tie with %s, so keep your starting point, %s.", strings.Join(ties, " and with "), r.Best.Name)
	case r.Outcome == StartWins:
		return fmt.Sprintf("Your starting point, %s, is the best of those tried.", r.Best.Name)
	case r.Gain == nil && slices.ContainsFunc(r.Rivals, func(rival Rival) bool { return rival.Start }):
		return r.Best.Name + " is the best of those tried, though its lead over your starting point is within the noise."
	case r.Gain == nil:
		return r.Best.Name + " is the best of those tried, and works where your starting point does not." + tie
	}
	value, interval := t.change(r.Gain)
	return fmt.Sprintf("%s is the best of those tried: %s in %s over your starting point (%s).%s", r.Best.Name, value, t.measureName(), interval, tie)
}

func (t *Tuning) warn(r *Result, j *journal, d search.Decision) {
	add := func(format string, args ...any) {
		r.Warnings = append(r.Warnings, view.Joined(fmt.Sprintf(format, args...)))
	}
	for _, bar := range d.Barred {
		add("%s cannot win, since %s.", t.space.Name(bar.Point), bar.Reason)
	}
	const goOn = "Run the same command with a larger --budget to go on."
	switch {
	case r.Interrupted:
	case r.Outcome == Undecided && t.plan.Budget > 0:
		add("The budget ran out before the confirmation had ended. %s", goOn)
	case d.OutOfTime:
		add("The budget ended the search early, so a better setting may be left. %s", goOn)
	case d.Unfinished:
		add("The search ended with settings still worth a try. Add --grid to measure the rest, or begin again from the winner.")
	}
	if r.Best == nil {
		return
	}
	records := j.of(d.Best)
	switch last := records[0]; {
	case r.Best.Trustworthy:
	case r.Best.Search != nil && r.Best.Search.Result != meter.Found && last.Fault == "":
		add("The winner's capacity is not settled. %s", r.Best.Search.Message)
	case r.Best.CapacityResult == estimated:
		add("The capacity is from short probes, which flatter a server, so a long run may take less. tokenmeter capacity measures it.")
	default:
		var reason string
		for _, own := range records {
			reason = cmp.Or(reason, own.Flaw)
		}
		add("The winner's figures are not trustworthy. %s", reason)
	}
	if slices.ContainsFunc(records, func(r *record) bool { return r.Checks != nil && len(r.Checks.Failed) > 0 }) {
		add("The winner fails a check. See the reports in %s.", filepath.Join(t.dir, checksDir))
	} else if d.Ended && !r.Confirmed {
		add("A setting may be fast because it answers wrongly. Try the winner's answers yourself before you take it.")
	}
	if start := j.of(t.plan.Start()); len(start) > 0 && start[len(start)-1].FittedTo > 0 {
		add("The workload was shortened to a context of %d tokens. A setting with a longer one got longer prompts.", start[len(start)-1].FittedTo)
	}
	for i, setting := range t.space.Settings {
		atEnd := d.Best[i] == setting.Count-1 && setting.Limit != "" && !math.IsInf(setting.Sizes[d.Best[i]], 1)
		if atEnd && slices.ContainsFunc(records, func(r *record) bool { return r.Signs().Binds == setting.Limit && r.Signs().Waits }) {
			add("%s limits the winner, and is at the largest value given. A larger one may do better.", setting.Name)
		}
	}
}
