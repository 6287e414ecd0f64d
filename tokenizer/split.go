package tokenizer

import (
	"strings"
	"unicode/utf8"

	"tokenmeter/tokenizer/internal/ucd"
)

// A splitter cuts text, which is not empty, into pieces that no token may span.
// It is what tokenizer.json calls a pre-tokenizer.
type splitter interface {
	split(text string, atStart bool, next stage)
}

// A matcher finds the occurrences of a pattern, in order and without overlap.
type matcher interface {
	each(text string, found func(start, end int)) error
}

// literal matches a string that is not empty.
type literal string

func (l literal) each(text string, found func(start, end int)) error {
	for at := 0; ; {
		i := strings.Index(text[at:], string(l))
		if i < 0 {
			return nil
		}
		at += i + len(l)
		found(at-len(l), at)
	}
}

// characters matches single characters.
type characters func(rune) bool

func (c characters) each(text string, found func(start, end int)) error {
	for at, r := range text {
		if c(r) {
			found(at, at+utf8.RuneLen(r))
		}
	}
	return nil
}

// A behavior says what becomes of a match.
type behavior string

const (
	removed            behavior = "Removed"
	isolated           behavior = "Isolated"
	mergedWithPrevious behavior = "MergedWithPrevious"
	mergedWithNext     behavior = "MergedWithNext"
	contiguous         behavior = "Contiguous"
)

// A delimiter splits at the matches of a pattern or, inverted, at what lies between them.
type delimiter struct {
	matcher  matcher
	behavior behavior
	invert   bool
}

func (d delimiter) split(text string, atStart bool, next stage) {
	// The piece from start to done is held back, as the next span may extend it.
	start, done, afterMatch := 0, 0, false
	span := func(end int, isMatch bool) {
		isMatch = isMatch != d.invert
		if !d.joins(afterMatch, isMatch) {
			next.emit(text[start:done], atStart && start == 0)
			start = done
		}
		if isMatch && d.behavior == removed {
			start = end
		}
		done, afterMatch = end, isMatch
	}
	err := d.matcher.each(text, func(from, to int) {
		if done < from {
			span(from, false)
		}
		span(to, true)
	})
	if err != nil {
		next.fail(err)
	}
	if done < len(text) {
		span(len(text), false)
	}
	next.emit(text[start:], atStart && start == 0)
}

func (d delimiter) joins(firstIsMatch, secondIsMatch bool) bool {
	switch d.behavior {
	case mergedWithPrevious:
		return !firstIsMatch && secondIsMatch
	case mergedWithNext:
		return firstIsMatch && !secondIsMatch
	case contiguous:
		return firstIsMatch == secondIsMatch
	}
	return false
}

func (d delimiter) size() int64 { return sizeOf(d.matcher) }

// A characterKind says how kindSplitter treats a character.
type characterKind int

const (
	dropped characterKind = iota
	alone
	wordRun
	symbolRun
)

// A kindSplitter makes a piece of each run of one kind of character.
type kindSplitter func(rune) characterKind

func (kindOf kindSplitter) split(text string, atStart bool, next stage) {
	start, current := 0, dropped
	for at, r := range text {
		if kind := kindOf(r); kind != current || kind == alone {
			if current != dropped {
				next.emit(text[start:at], atStart && start == 0)
			}
			start, current = at, kind
		}
	}
	if current != dropped {
		next.emit(text[start:], atStart && start == 0)
	}
}

func spaceKind(r rune) characterKind {
	if ucd.IsSpace(r) {
		return dropped
	}
	return symbolRun
}

func wordKind(r rune) characterKind {
	if ucd.Word.Has(r) {
		return wordRun
	}
	return spaceKind(r)
}

func bertKind(r rune) characterKind {
	if ucd.BertPunctuation.Has(r) {
		return alone
	}
	return spaceKind(r)
}

// A prependScheme says which pieces are made to begin with a space mark.
type prependScheme string

const (
	prependAlways prependScheme = "always"
	prependFirst  prependScheme = "first"
	prependNever  prependScheme = "never"
)

// metaspace writes spaces as a mark, and reads them back.
type metaspace struct {
	mark    string // one character
	prepend prependScheme
	// cuts starts a piece at every mark.
	cuts bool
}

func (m metaspace) split(text string, atStart bool, next stage) {
	text = strings.ReplaceAll(text, " ", m.mark)
	if (m.prepend == prependAlways || m.prepend == prependFirst && atStart) && !strings.HasPrefix(text, m.mark) {
		text = m.mark + text
	}
	for m.cuts {
		end := strings.Index(text[1:], m.mark) + 1
		if end == 0 {
			break
		}
		next.emit(text[:end], atStart)
		text, atStart = text[end:], false
	}
	next.emit(text, atStart)
}
