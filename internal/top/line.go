package top

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"tokenmeter/internal/scrub"
)

const ellipsis = "…"

// A tone is the part that some text plays. Colour only ever repeats what the text says.
type tone int

const (
	plain tone = iota
	strong
	quiet
	inverse
	accent
	good
	caution
	bad
)

// style picks colours of middle brightness, which show on light and dark backgrounds
// alike, so the terminal need not be asked which it has. Lip Gloss is not used because
// importing it makes every command run `tmux info` as it starts.
func (t tone) style(color bool) ansi.Style {
	var style ansi.Style
	switch {
	case t == strong:
		return style.Bold()
	case t == quiet:
		return style.Faint()
	case t == inverse:
		return style.Reverse(true)
	case t == plain, !color:
		return nil
	}
	return style.ForegroundColor([...]ansi.IndexedColor{accent: 32, good: 28, caution: 136, bad: 196}[t])
}

// A span is text in one tone, with no escape in it.
type span struct {
	text string
	tone tone
}

// A line is a line of the screen, or a part of one.
type line []span

func (t tone) of(text string) line { return line{{text, t}} }

func blank(width int) line { return plain.of(strings.Repeat(" ", max(width, 0))) }

func join(parts ...line) line { return slices.Concat(parts...) }

func (l line) String() string {
	var text strings.Builder
	for _, s := range l {
		text.WriteString(s.text)
	}
	return text.String()
}

func (l line) width() (width int) {
	for _, s := range l {
		width += ansi.StringWidth(s.text)
	}
	return width
}

// in returns the line all in one tone.
func (l line) in(t tone) line { return t.of(l.String()) }

// left pads the line on the right to a width, or cuts it there with a mark.
func (l line) left(width int) line {
	if spare := width - l.width(); spare >= 0 {
		return join(l, blank(spare))
	}
	var cut line
	for _, s := range l {
		if ansi.StringWidth(s.text) >= width {
			s.text = ansi.Truncate(s.text+"  ", width, ellipsis)
			return join(cut, line{s}, blank(width-ansi.StringWidth(s.text)))
		}
		cut, width = append(cut, s), width-ansi.StringWidth(s.text)
	}
	return cut
}

// right is left, with the padding on the left.
func (l line) right(width int) line { return join(blank(width-l.width()), l).left(width) }

// spread puts two lines at the ends of one, and cuts the first if they do not fit.
func spread(start, end line, width int) line {
	return join(start.left(max(0, width-end.width()-1)), blank(1), end)
}

func (l line) paint(color bool) string {
	var painted strings.Builder
	for _, s := range l {
		if style := s.tone.style(color); style != nil && s.text != "" {
			s.text = style.Styled(s.text)
		}
		painted.WriteString(s.text)
	}
	return painted.String()
}

// printable returns a server's text with nothing in it that could steer a terminal, or on
// whose width terminals disagree, as they do on joined emoji.
func printable[T ~string](text T) string {
	var safe strings.Builder
	for rest := scrub.Line(string(text)); rest != ""; {
		cluster, width := ansi.FirstGraphemeCluster(rest, ansi.GraphemeWidth)
		rest = rest[len(cluster):]
		// One that merges with a neighbour would take a column's padding with it.
		if len(cluster) > 1 && (width == 0 || width+2 != ansi.StringWidth(" "+cluster+" ") || width != ansi.StringWidthWc(cluster)) {
			cluster = string(utf8.RuneError)
		}
		safe.WriteString(cluster)
	}
	return safe.String()
}

// shorten cuts the middle out of text, for an address, which ends with its port, or a
// remedy, which ends with its flag.
func shorten(text string, width int) string {
	full := ansi.StringWidth(text)
	if full <= width {
		return text
	}
	start := ansi.Truncate(text, width/3, "") + ellipsis
	room := width - ansi.StringWidth(start)
	end := ansi.TruncateLeft(text, full-room, "")
	if ansi.StringWidth(end) > room { // the cut fell inside a wide character
		end = ansi.TruncateLeft(text, full-room+1, "")
	}
	return start + end
}

// wrap breaks text at spaces only, so that a flag stays whole, unless a word is too long.
func wrap(t tone, text string, width int) (lines []line) {
	var current string
	for word := range strings.FieldsSeq(text) {
		for part := range strings.SplitSeq(ansi.Hardwrap(word, width, true), "\n") {
			if current != "" && ansi.StringWidth(current+" "+part) > width {
				lines, current = append(lines, t.of(current)), ""
			}
			current = strings.TrimPrefix(current+" "+part, " ")
		}
	}
	return append(lines, t.of(current))
}

// exactly cuts lines to a height, or pads them to it.
func exactly(lines []line, height int) []line {
	fitted := make([]line, max(height, 0))
	copy(fitted, lines)
	return fitted
}

func indent(by int, lines []line) []line {
	for i, l := range lines {
		lines[i] = join(blank(by), l)
	}
	return lines
}
