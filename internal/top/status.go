package top

import (
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/view"
)

// late is how a screen shows a target that was up, and whose next scrape is overdue.
const late enginemetrics.State = "late"

func stateOf(r *Row, now time.Time) enginemetrics.State {
	if r.State == enginemetrics.Up && now.After(r.due) {
		return late
	}
	return r.State
}

// badge tells states apart by shape as well as by colour.
func badge(state enginemetrics.State) line {
	switch state {
	case enginemetrics.Up:
		return good.of("●")
	case Connecting:
		return quiet.of("○")
	case late:
		return caution.of("○")
	case enginemetrics.Off:
		return caution.of("!")
	default:
		return bad.of("✗")
	}
}

// address is the row's URL without the parts that most share.
func (r *Row) address() string {
	return printable(strings.TrimSuffix(strings.TrimPrefix(r.URL, "http://"), "/metrics"))
}

// subject names the row's model, or else its GPUs.
func (r *Row) subject() string {
	if r.onlyGPUs && r.State == enginemetrics.Up {
		return view.Plural(r.gpus().Count, "GPU")
	}
	return printable(r.Model)
}

// trouble says why a row has no figures, for how long, and what to do. Both parts are empty
// if it has figures.
func trouble(r *Row, now time.Time) (status, cause string) {
	switch state := stateOf(r, now); state {
	case enginemetrics.Up:
		return "", ""
	case Connecting:
		return string(state) + ellipsis, ""
	case late:
		return "late: ", "no answer for " + age(now.Sub(r.At))
	default:
		return fmt.Sprintf("%s %s: ", state, age(now.Sub(r.Since))), printable(r.Problem)
	}
}

// gist fits a problem to a width. What matters most is the innermost cause of a server
// that is down, the remedy for one whose metrics are off, and otherwise the start.
func gist(state enginemetrics.State, problem string, width int) string {
	tooLong := func() bool { return ansi.StringWidth(problem) > width }
	if state == enginemetrics.Down && tooLong() {
		problem, _, _ = strings.Cut(problem, "; ")
	}
	if state == enginemetrics.Off && tooLong() {
		if _, remedy, found := strings.Cut(problem, ": "); found {
			return shorten(remedy, width)
		}
	}
	for state == enginemetrics.Down && tooLong() && strings.Contains(problem, ": ") {
		_, problem, _ = strings.Cut(problem, ": ")
	}
	return ansi.Truncate(problem, width, ellipsis)
}

// heading names a row in full.
func heading(r *Row, now time.Time) line {
	text := join(badge(stateOf(r, now)), strong.of(" "+printable(r.URL)))
	for _, part := range []string{r.subject(), printable(r.Role), printable(r.Engine)} {
		if part != "" {
			text = join(text, quiet.of(" · "), plain.of(part))
		}
	}
	return text
}

// explanation is trouble in full, for where there are lines to spare.
func explanation(r *Row, now time.Time, width int) []line {
	state := stateOf(r, now)
	status, cause := trouble(r, now)
	switch state {
	case enginemetrics.Up:
		return nil
	case Connecting, late:
	default:
		status = fmt.Sprintf("%s since %s: ", state, clock(r.Since, now))
	}
	return wrap(badge(state)[0].tone, status+cause, width)
}

// caveats say what keeps a row's figures from meaning quite what they seem to.
func caveats(r *Row, now time.Time) (notes []string) {
	add := func(applies bool, note string) {
		if applies {
			notes = append(notes, note)
		}
	}
	restart := "The engine restarted at " + clock(r.restartedAt, now)
	add(r.Restarted, restart+", so rates and times are withheld.")
	add(!r.Restarted && !r.restartedAt.IsZero(), restart+".")
	add(r.OddLines > 0, "Skipped "+view.Plural(r.OddLines, "odd line")+" of the page.")
	add(r.CountsAtEnd && !r.OutputLive && r.exposes(enginemetrics.InputTokens, enginemetrics.OutputTokens), "Tokens are counted only when a request ends, so rates come in bursts.")
	add(r.CountsAtEnd && r.OutputLive, "Input is counted only when a request ends, so its rate comes in bursts.")
	add(r.delayed, "The page is seconds behind the engine, so rates come in bursts.")
	add(r.stale, "The engine has not set its gauges since the last scrape.")
	add(r.InputBasis == enginemetrics.FromUncached, atLeast+" Input leaves out cached tokens.")
	add(r.InputBasis == enginemetrics.FromGauge || r.OutputBasis == enginemetrics.FromGauge, roughly+" A rate is from the engine's own gauge, over a time of its choosing.")
	return notes
}
