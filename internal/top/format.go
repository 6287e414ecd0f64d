package top

import (
	"fmt"
	"math"
	"strings"
	"time"

	"tokenmeter/internal/view"
)

// What stands in place of a figure, or before one.
const (
	notExposed    = "n/a"
	noObservation = "-"
	roughly       = "~"
	atLeast       = "≥"
)

// A format writes a number, in no more than a width if it can.
type format func(v float64, width int) string

// anyWidth is enough for every number.
const anyWidth = 20

func count(v float64, width int) string { return compact(view.Brief, v, width) }

func rate(v float64, width int) string { return compact(view.Figure, v, width) }

// compact gives up first the commas and then the precision.
func compact(write func(float64) string, v float64, width int) string {
	text := write(v)
	if len(text) > width {
		text = strings.ReplaceAll(text, ",", "")
	}
	if len(text) > width && v < 100 {
		text = fmt.Sprintf("%.*f", max(0, width-len(fmt.Sprintf("%.0f.", v))), v)
		if strings.Trim(text, "0.") == "" {
			return "<1" // only zero is written as zero
		}
		return text
	}
	for _, prefix := range "kMGTPE" {
		v /= 1000
		if len(text) > width {
			text = fmt.Sprintf("%.0f%c", v, prefix)
		}
	}
	return text
}

func latency(milliseconds float64, width int) string {
	if milliseconds < 999.5 {
		return rate(milliseconds, width-2) + "ms"
	}
	return rate(max(1, milliseconds/1000), width-1) + "s"
}

// percent is 0% only for zero, and 100% only for the whole.
func percent(share float64, _ int) string {
	whole := math.Round(100 * share)
	switch {
	case whole == 0 && share > 0:
		return "<1%"
	case whole == 100 && share < 1:
		return "99%"
	}
	return fmt.Sprintf("%.0f%%", whole)
}

func watts(v float64, width int) string { return count(math.Round(v), width-1) + "W" }

func gibibytes(bytes float64, width int) string { return count(bytes/(1<<30), width-3) + "GiB" }

// age writes a time in its two largest units.
func age(d time.Duration) string {
	s := int(max(d, 0) / time.Second)
	switch {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	}
	return fmt.Sprintf("%dh%02dm", s/3600, s/60%60)
}

// clock writes a time of day, with its date if that is not today's.
func clock(t, now time.Time) string {
	if t = t.In(now.Location()); t.Format(time.DateOnly) != now.Format(time.DateOnly) {
		return t.Format(time.DateTime)
	}
	return t.Format(time.TimeOnly)
}
