package workload

import (
	"unicode"
	"unicode/utf8"
)

const (
	// maxWordBytes is where a word becomes several units. The text itself stays whole.
	maxWordBytes = 16
	// maxDigits is the most that the large tokenizers put in one token.
	maxDigits = 3
)

// corpus is a text cut into units. A passage that reaches its end goes on from its start.
type corpus struct {
	text   []byte
	starts []uint32 // of each unit, with the space before it, and then len(text)
	words  int      // units that are not punctuation or line breaks
}

type runeKind int

const (
	kindSpace runeKind = iota
	kindBreak
	kindLetter
	kindDigit
	kindIdeograph
	kindSymbol
)

func kindOf(r rune) runeKind {
	switch {
	case 'a' <= r && r <= 'z':
		return kindLetter
	case r == '\n' || r == '\r':
		return kindBreak
	case unicode.IsSpace(r) || unicode.IsControl(r) || r == '\ufeff':
		return kindSpace
	case r >= utf8.RuneSelf && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul):
		return kindIdeograph
	case unicode.IsLetter(r) || unicode.IsMark(r):
		return kindLetter
	case unicode.IsDigit(r):
		return kindDigit
	}
	return kindSymbol
}

// splitUnits cuts text into units. A run of white space becomes one space, or a unit of one or two line
// breaks: padding would make the tokens in a unit vary widely, and depends on the editor that saved the file.
func splitUnits(text []byte) *corpus {
	c := &corpus{text: make([]byte, 0, len(text)+1)}
	var (
		previous  = kindSpace // which keeps the first word apart from the last when a passage wraps
		breaks    int         // since the last unit
		unitBytes int
	)
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		i += size
		kind := kindOf(r)
		if kind == kindSpace || kind == kindBreak {
			halfOfCRLF := r == '\r' && i < len(text) && text[i] == '\n'
			if kind == kindBreak && !halfOfCRLF && len(c.text) > 0 {
				breaks++
			}
			previous = kindSpace
			continue
		}
		unitBytes += size
		continues := kind == kindLetter && unitBytes <= maxWordBytes || kind == kindDigit && unitBytes <= maxDigits
		if kind != previous || !continues {
			c.startUnit(kind, previous == kindSpace, breaks)
			breaks, unitBytes = 0, size
		}
		c.text = append(c.text, text[i-size:i]...)
		previous = kind
	}
	c.mark()
	return c
}

func (c *corpus) startUnit(kind runeKind, afterSpace bool, breaks int) {
	c.mark()
	switch {
	case breaks > 0:
		c.text = append(c.text, "\n\n"[:min(breaks, 2)]...)
		c.mark()
	case afterSpace:
		c.text = append(c.text, ' ')
	}
	if kind != kindSymbol {
		c.words++
	}
}

func (c *corpus) mark() { c.starts = append(c.starts, uint32(len(c.text))) }

func (c *corpus) units() int { return len(c.starts) - 1 }

// offset returns where a unit starts in the text repeated without end.
func (c *corpus) offset(unit int) int {
	return unit/c.units()*len(c.text) + int(c.starts[unit%c.units()])
}

func (c *corpus) size(place uint64, units int) int {
	first := partOf(place, c.units())
	return 1 + c.offset(first+units) - c.offset(first)
}

func (c *corpus) appendText(text []byte, place uint64, units int) []byte {
	first := partOf(place, c.units())
	if units > 0 && !isGap(c.text[c.starts[first]]) {
		text = append(text, ' ')
	}
	return c.appendUnits(text, first, units)
}

func (c *corpus) appendUnits(text []byte, first, units int) []byte {
	for units > 0 {
		end := min(first+units, c.units())
		text = append(text, c.text[c.starts[first]:c.starts[end]]...)
		first, units = 0, units-(end-first)
	}
	return text
}

// isGap reports whether b is one of the two kinds of white space that splitUnits leaves.
func isGap(b byte) bool { return b == ' ' || b == '\n' }
