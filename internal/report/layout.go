package report

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Every width here is in a terminal's columns, not in bytes or runes.

const separator = " · "

func clip(text string, width int) string {
	if width <= 0 {
		return ""
	}
	return ansi.Truncate(text, width, "…")
}

// padding returns the spaces that bring text up to width.
func padding(text string, width int) string {
	return strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

func padRight(text string, width int) string { return text + padding(text, width) }
func padLeft(text string, width int) string  { return padding(text, width) + text }

// squeeze joins parts on one line, and shortens the longest until they fit.
func squeeze(parts []string, width int) string {
	clipped := append([]string(nil), parts...)
	for limit := width; ; limit-- {
		for i, part := range clipped {
			clipped[i] = clip(part, limit)
		}
		if line := strings.Join(clipped, separator); ansi.StringWidth(line) <= width || limit <= 0 {
			return line
		}
	}
}

// leading joins as many whole parts as fit, since half a number is a wrong number.
func leading(parts []string, width int) string {
	for n := len(parts); n > 0; n-- {
		if line := strings.Join(parts[:n], separator); ansi.StringWidth(line) <= width {
			return line
		}
	}
	return ""
}

// flow breaks lines between parts, and inside only a part that is too long for a line.
func flow(parts []string, width int) []string {
	return fill(parts, separator, width, func(part string) []string { return wrap(part, width) })
}

// wrap breaks at spaces alone: ansi.Wrap would also split a flag at its hyphens.
func wrap(text string, width int) []string {
	return fill(strings.Fields(text), " ", width, func(word string) []string {
		return strings.Split(ansi.Hardwrap(word, width, false), "\n")
	})
}

// fill packs pieces into lines. A piece that starts a line goes through split.
func fill(pieces []string, joint string, width int, split func(string) []string) []string {
	var lines []string
	for _, piece := range pieces {
		if last := len(lines) - 1; last >= 0 && ansi.StringWidth(lines[last]+joint+piece) <= width {
			lines[last] += joint + piece
		} else {
			lines = append(lines, split(piece)...)
		}
	}
	return lines
}
