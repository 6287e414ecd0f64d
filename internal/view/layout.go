package view

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Every width here is in a terminal's columns, not in bytes or runes.

// The measures of a page.
const (
	// TextWidth is one short of 80, because some terminals wrap on filling the last column.
	TextWidth = 79
	Indent    = "  "
	Separator = " · "
)

// Clip shortens uncoloured text, and marks the cut.
func Clip(text string, width int) string {
	switch {
	case ansi.StringWidth(text) <= width:
		return text
	case width <= 0:
		return ""
	}
	return head(text, width-1) + "…"
}

// head returns the whole characters that fit. It stands in for ansi.Truncate and
// ansi.Hardwrap, which take a keycap emoji for the narrow digit that it starts with.
func head(text string, width int) string {
	end := 0
	for end < len(text) {
		character, _ := ansi.FirstGraphemeCluster(text[end:], ansi.GraphemeWidth)
		if width -= ansi.StringWidth(character); width < 0 {
			break
		}
		end += len(character)
	}
	return text[:end]
}

// padding returns the spaces that bring text up to width.
func padding(text string, width int) string {
	return strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

// PadRight sets text to the left of a column.
func PadRight(text string, width int) string { return text + padding(text, width) }

// PadLeft sets text to the right of a column.
func PadLeft(text string, width int) string { return padding(text, width) + text }

// squeeze joins parts on one line, and shortens the longest until they fit.
func squeeze(parts []string, width int) string {
	clipped := slices.Clone(parts)
	for limit := width; ; limit-- {
		for i, part := range clipped {
			clipped[i] = Clip(part, limit)
		}
		if line := strings.Join(clipped, Separator); ansi.StringWidth(line) <= width || limit <= 0 {
			return line
		}
	}
}

// Leading joins as many whole parts as fit, since half a number is a wrong number.
func Leading(parts []string, width int) string {
	for n := len(parts); n > 0; n-- {
		if line := strings.Join(parts[:n], Separator); ansi.StringWidth(line) <= width {
			return line
		}
	}
	return ""
}

// flow breaks lines between parts, and inside only a part that is too long for a line.
func flow(parts []string, width int) []string {
	return fill(parts, Separator, width, func(part string) []string { return wrap(part, width) })
}

// wrap breaks at spaces alone: ansi.Wrap would also split a flag at its hyphens.
func wrap(text string, width int) []string {
	return fill(strings.Fields(text), " ", width, func(word string) (lines []string) {
		for line := head(word, width); line != ""; line = head(word, width) {
			lines, word = append(lines, line), word[len(line):]
		}
		return lines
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
