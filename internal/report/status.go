package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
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
	parts := slices.Concat(s.counts(Style{}), []string{s.throughput(), s.ttft(), s.tpot()}, s.legend(Style{}))
	return fmt.Sprintf("[%s] %s: %s", clock(s.Elapsed), phase, strings.Join(parts, ", "))
}

// block is the status for a terminal. Its height depends on the width alone, so
// that it does not jump as the figures change.
func (s Status) block(style Style, frame, width int) []string {
	const wideEnough = 76 // for all the figures on one line, even when they are large
	details := [][]string{append(s.counts(style), s.legend(style)...), {s.throughput(), s.ttft(), s.tpot()}}
	if width < wideEnough {
		details = [][]string{details[0], {s.throughput(), s.tpot()}, {s.ttft()}}
	}
	lines := []string{s.header(style, frame, width)}
	for _, parts := range details {
		line := leading(parts, width-len(indent))
		if line != "" {
			line = indent + line
		}
		lines = append(lines, line)
	}
	return lines
}

func (s Status) header(style Style, frame, width int) string {
	const phaseWidth, shortestBar, longestBar = len("connecting"), 5, 40
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	wheel, phase := string(spinner[frame%len(spinner)])+" ", scrub.Line(s.Phase)
	left := style.paint(accent, wheel) + padRight(style.paint(strong, phase), phaseWidth) + " "
	right := style.paint(quiet, clock(s.Elapsed))
	if s.Fraction >= 0 {
		right = padLeft(s.percentDone(), len("100%")) + "  " + right
		if room := min(longestBar, width-ansi.StringWidth(left+" "+right)); room >= shortestBar {
			done := int(min(s.Fraction, 1) * float64(room))
			right = style.paint(accent, strings.Repeat("━", done)) + style.paint(quiet, strings.Repeat("─", room-done)) + " " + right
		}
	}
	if ansi.StringWidth(left+right) > width {
		return clip(wheel+phase, width)
	}
	return left + right
}

func (s Status) percentDone() string { return fmt.Sprintf("%d%%", int(100*min(s.Fraction, 1))) }

func (s Status) counts(style Style) []string {
	failed := grouped(s.Failed) + " failed"
	if s.Failed > 0 {
		failed = style.paint(bad, failed)
	}
	parts := []string{grouped(s.OK) + " ok", failed, grouped(s.InFlight) + " in flight"}
	if s.CutOff > 0 {
		parts = append(parts, grouped(s.CutOff)+" cut off")
	}
	return parts
}

func (s Status) legend(style Style) []string {
	if !s.Estimated {
		return nil
	}
	return []string{style.paint(caution, estimateMark+" marks an estimate")}
}

// OutputRate is nil until a request has ended.
func (s Status) OutputRate() *float64 {
	if s.OK+s.CutOff+s.Failed == 0 {
		return nil
	}
	return s.OutputTokensPerSecond
}

func (s Status) throughput() string { return optional(s.OutputRate(), s.Estimated) + " tokens/s" }

func (s Status) ttft() string {
	return "TTFT p50 " + withUnit(p50().cell(s.TTFT, false), "ms") + ", p99 " + withUnit(p99().cell(s.TTFT, false), "ms")
}

func (s Status) tpot() string { return "TPOT p50 " + withUnit(p50().cell(s.TPOT, s.Estimated), "ms") }

func clock(elapsed time.Duration) string {
	seconds := int64(max(elapsed, 0) / time.Second)
	if seconds < 3600 {
		return fmt.Sprintf("%d:%02d", seconds/60, seconds%60)
	}
	return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}
