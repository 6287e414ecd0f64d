package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const (
	undefined    = "-"
	estimateMark = "~"
	atLeastMark  = "≥"
	atMostMark   = "≤"
)

// figure writes v to three significant digits, or whole if it is larger, in at
// most seven columns and a sign. Only zero is written as zero.
func figure(v float64) string {
	switch {
	case math.IsNaN(v) || math.IsInf(v, 0):
		return undefined
	case v == 0:
		return "0"
	case v < 0:
		return "-" + figure(-v)
	case v < 0.001:
		return "<0.001"
	// Each bound is where rounding would add a digit.
	case v < 0.9995:
		return fmt.Sprintf("%.3f", v)
	case v < 9.995:
		return fmt.Sprintf("%.2f", v)
	case v < 99.95:
		return fmt.Sprintf("%.1f", v)
	case v < 999_999.5:
		return grouped(int(math.Round(v)))
	case v < 999.5e6:
		return figure(max(1, v/1e6)) + "M"
	case v < 1e99:
		return fmt.Sprintf("%.1e", v)
	}
	return fmt.Sprintf("%.0e", v)
}

// optional writes a figure that may be undefined, or an estimate.
func optional(v *float64, estimated bool) string {
	if v == nil {
		return undefined
	}
	return marked(figure(*v), estimated)
}

func marked(number string, estimated bool) string {
	if estimated && number != undefined {
		return estimateMark + number
	}
	return number
}

// brief writes a figure for a sentence, where zeros that align a column are noise.
func brief(v float64) string {
	text := figure(v)
	if strings.Contains(text, ".") && !strings.ContainsAny(text, "eM") {
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

func withUnit(number, unit string) string {
	if number == undefined {
		return number
	}
	return number + " " + unit
}

// scaledTime writes a time in the unit that suits it.
func scaledTime(ms float64) (number, unit string) {
	if ms >= 1000 {
		return figure(ms / 1000), "s"
	}
	return figure(ms), "ms"
}

// timeWords keeps a time and its unit on one line.
func timeWords(ms float64) string {
	number, unit := scaledTime(ms)
	return number + "\u00a0" + unit
}

// grouped writes n in full, with its thousands grouped.
func grouped(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return grouped(n) + " " + noun + "s"
}

// percent rounds down, so that a near miss never reads as the target, or as 100%.
func percent(share float64) string {
	const representationError = 1e-9
	hundredths := math.Floor(share*1e4 + representationError)
	switch {
	case math.IsNaN(hundredths) || math.IsInf(hundredths, 0):
		return undefined
	case hundredths == 0 && share > 0:
		return "<0.01%"
	}
	return strconv.FormatFloat(hundredths/100, 'g', 5, 64) + "%"
}

func wholePercent(share float64) string {
	if share > 0 && share < 0.005 {
		return "<1%"
	}
	return brief(math.Round(100*share)) + "%"
}

// Figure writes a number for a column of another package's table, as a report would.
func Figure(v float64) string { return figure(v) }

// Brief writes a number for a sentence, as a report would.
func Brief(v float64) string { return brief(v) }

// Plural writes a count with its noun.
func Plural(n int, noun string) string { return plural(n, noun) }
