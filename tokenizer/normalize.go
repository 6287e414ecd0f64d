package tokenizer

import (
	"errors"
	"strings"
	"unicode/utf8"

	"tokenmeter/tokenizer/internal/ucd"
)

// A normalizer rewrites text, which is not empty, before it is split.
type normalizer interface {
	normalize(text string) (string, error)
}

var errGrowth = errors.New("the tokenizer's normalizer makes the text over 32 times longer")

// growthLimit stops a chain of replacements from filling memory. NFKD, the
// worst of the real normalizers, makes a text 11 times longer.
func growthLimit(text string) int { return int(min(32*int64(len(text))+4096, 2*maxTextBytes-1)) }

func normalize(normalizers []normalizer, text string) (string, error) {
	limit := growthLimit(text)
	for _, n := range normalizers {
		if text == "" {
			break
		}
		var err error
		if text, err = n.normalize(text); err != nil {
			return "", err
		}
		if len(text) > limit {
			return "", errGrowth
		}
	}
	return text, nil
}

// keepsStart reports whether the reference would trace the first character of
// the normalized text back to the first of text.
func keepsStart(normalizers []normalizer, text string) bool {
	for _, n := range normalizers {
		_, size := utf8.DecodeRuneInString(text)
		kept := true
		switch n := n.(type) {
		case trim:
			kept = !n.left || strings.TrimLeftFunc(text, ucd.IsSpace) == text
		case rewrite:
			kept = n(text[:size]) != ""
		case replacement:
			// New text is traced to the last character that it replaces.
			_ = n.matcher.each(text, func(start, end int) {
				kept = kept && (start > 0 || end == 0 || end == size && n.with != "")
			})
		}
		if !kept {
			return false
		}
		text, _ = normalize([]normalizer{n}, text) // this has succeeded before
	}
	return true
}

// A rewrite is a normalizer that cannot fail.
type rewrite func(string) string

func (r rewrite) normalize(text string) (string, error) { return r(text), nil }

func prepend(prefix string) rewrite { return func(text string) string { return prefix + text } }

func without(trait ucd.Trait) rewrite {
	return func(text string) string {
		return strings.Map(func(r rune) rune {
			if trait.Has(r) {
				return -1
			}
			return r
		}, text)
	}
}

type trim struct{ left, right bool }

func (t trim) normalize(text string) (string, error) {
	if t.left {
		text = strings.TrimLeftFunc(text, ucd.IsSpace)
	}
	if t.right {
		text = strings.TrimRightFunc(text, ucd.IsSpace)
	}
	return text, nil
}

type replacement struct {
	matcher matcher
	with    string
}

func (r replacement) normalize(text string) (string, error) {
	if old, ok := r.matcher.(literal); ok && old == " " && r.with == spaceMark {
		return markSpaces(text), nil
	}
	var out strings.Builder
	out.Grow(len(text) + len(text)/2)
	done, limit := 0, growthLimit(text)
	err := r.matcher.each(text, func(start, end int) {
		if out.Len() <= limit {
			out.WriteString(text[done:start])
			out.WriteString(r.with)
		}
		done = end
	})
	if out.Len() > limit {
		return "", errGrowth
	}
	out.WriteString(text[done:])
	return out.String(), err
}

// markSpaces is the replacement that SentencePiece models make. Spaces are too
// close together for a search to pay.
func markSpaces(text string) string {
	out := make([]byte, 0, len(text)+(len(spaceMark)-1)*strings.Count(text, " "))
	for i := range len(text) {
		if text[i] == ' ' {
			out = append(out, spaceMark[0], spaceMark[1], spaceMark[2])
		} else {
			out = append(out, text[i])
		}
	}
	return string(out)
}

func (r replacement) size() int64 { return sizeOf(r.matcher) }

func cleanForBert(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case ucd.BertControl.Has(r):
			return -1
		case ucd.IsSpace(r):
			return ' '
		}
		return r
	}, text)
}

func spaceOutHan(text string) string {
	if !strings.ContainsFunc(text, ucd.BertHan.Has) {
		return text
	}
	out := make([]byte, 0, 2*len(text))
	for _, r := range text {
		if ucd.BertHan.Has(r) {
			out = append(utf8.AppendRune(append(out, ' '), r), ' ')
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return string(out)
}

// cleanForNMT is SentencePiece's clean-up for machine translation.
func cleanForNMT(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case strings.ContainsRune("\t\n\f\r\u1680\u200b\u200c\u200d\u200e\u200f\u2028\u2029\u2581\ufeff\ufffd", r):
			return ' '
		case 0 < r && r < ' ', r == 0x7F, r == 0x8F, r == 0x9F:
			return -1
		}
		return r
	}, text)
}
