package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/view"
)

// A Status is a moment of a run under way.
type Status struct {
	Phase   string // such as "connecting", "ramp", "warm-up", "measuring" or "finishing"
	Elapsed time.Duration
	// Fraction is the part of the run that is done, from 0 to 1. It is negative if unknown.
	Fraction float64
	InFlight int
	meter.Progress
}

// line is the status for a log.
func (s Status) line() string {
	phase := scrub.Line(s.Phase)
	if s.Fraction >= 0 {
		phase += " " + s.percentDone()
	}
	parts := slices.Concat(s.counts(view.Style{}), []string{s.throughput(), s.ttft(), s.tpot()}, s.legend(view.Style{}))
	return fmt.Sprintf("[%s] %s: %s", Clock(s.Elapsed), phase, strings.Join(parts, ", "))
}

// block is the status for a terminal. Its height depends on the width alone, so
// that it does not jump as the figures change.
func (s Status) block(style view.Style, frame, width int) []string {
	const wideEnough = 76 // for all the figures on one line, even when they are large
	details := [][]string{append(s.counts(style), s.legend(style)...), {s.throughput(), s.ttft(), s.tpot()}}
	if width < wideEnough {
		details = [][]string{details[0], {s.throughput(), s.tpot()}, {s.ttft()}}
	}
	lines := []string{s.header(style, frame, width)}
	for _, parts := range details {
		line := view.Leading(parts, width-len(view.Indent))
		if line != "" {
			line = view.Indent + line
		}
		lines = append(lines, line)
	}
	return lines
}

func (s Status) header(style view.Style, frame, width int) string {
	const phaseWidth, shortestBar, longestBar = len("connecting"), 5, 40
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	wheel, phase := string(spinner[frame%len(spinner)])+" ", scrub.Line(s.Phase)
	left := style.Paint(view.Accent, wheel) + view.PadRight(style.Paint(view.Strong, phase), phaseWidth) + " "
	right := style.Paint(view.Quiet, Clock(s.Elapsed))
	if s.Fraction >= 0 {
		right = view.PadLeft(s.percentDone(), len("100%")) + "  " + right
		if room := min(longestBar, width-ansi.StringWidth(left+" "+right)); room >= shortestBar {
			done := int(min(s.Fraction, 1) * float64(room))
			right = style.Paint(view.Accent, strings.Repeat("━", done)) + style.Paint(view.Quiet, strings.Repeat("─", room-done)) + " " + right
		}
	}
	if ansi.StringWidth(left+right) > width {
		return view.Clip(wheel+phase, width)
	}
	return left + right
}

func (s Status) percentDone() string { return fmt.Sprintf("%d%%", int(100*min(s.Fraction, 1))) }

func (s Status) counts(style view.Style) []string {
	failed := view.Grouped(s.Failed) + " failed"
	if s.Failed > 0 {
		failed = style.Paint(view.Bad, failed)
	}
	parts := []string{view.Grouped(s.OK) + " ok", failed, view.Grouped(s.InFlight) + " in flight"}
	if s.CutOff > 0 {
		parts = append(parts, view.Grouped(s.CutOff)+" cut off")
	}
	return parts
}

func (s Status) legend(style view.Style) []string {
	if !s.Estimated {
		return nil
	}
	return []string{style.Paint(view.Caution, view.EstimateMark+" marks an estimate")}
}

// OutputRate is nil until a request has ended.
func (s Status) OutputRate() *float64 {
	if s.OK+s.CutOff+s.Failed == 0 {
		return nil
	}
	return s.OutputTokensPerSecond
}

func (s Status) throughput() string { return view.Optional(s.OutputRate(), s.Estimated) + " tokens/s" }

func (s Status) ttft() string {
	return "TTFT p50 " + view.WithUnit(view.P50(s.TTFT, false), "ms") + ", p99 " + view.WithUnit(view.P99(s.TTFT, false), "ms")
}

func (s Status) tpot() string {
	return "TPOT p50 " + view.WithUnit(view.P50(s.TPOT, s.Estimated), "ms")
}

// Clock writes a run's age in minutes and seconds, and hours once it has any.
func Clock(elapsed time.Duration) string {
	seconds := int64(max(elapsed, 0) / time.Second)
	if seconds < 3600 {
		return fmt.Sprintf("%d:%02d", seconds/60, seconds%60)
	}
	return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

// Cards returns the figures for a page.
func (s Status) Cards() []view.Card {
	return []view.Card{
		{Label: "Throughput", Value: view.Optional(s.OutputRate(), s.Estimated), Unit: "tokens/s", Note: "of the requests that have ended"},
		view.MedianCard("Time to first token", s.TTFT, false),
		view.MedianCard("Time per token", s.TPOT, s.Estimated),
		{Label: "Requests", Value: view.Grouped(s.OK), Unit: "ok", Note: view.Joined(s.counts(view.Style{})[1:]...)},
	}
}
