package ucd

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

// Form is a normalization form. Unlike golang.org/x/text, it puts no joiner into
// a long run of marks, and leaves alone the characters that came after Unicode 9.
type Form Trait

// A form's value is the traits of the characters that it may have to touch.
const (
	NFD  = Form(reorders | notNFD)
	NFKD = Form(reorders | notNFKD)
	NFC  = Form(reorders | joinsPrevious | notNFC)
	NFKC = Form(reorders | joinsPrevious | notNFKC)
)

// Hangul syllables are composed by arithmetic.
const (
	firstSyllable, syllables = 0xAC00, initials * vowels * finals
	firstInitial, initials   = 0x1100, 19
	firstVowel, vowels       = 0x1161, 21
	noFinal, finals          = 0x11A7, 28
)

type character struct {
	r     rune
	class uint8
}

// Apply returns valid UTF-8 text in the form.
func (f Form) Apply(text string) string {
	var out strings.Builder
	var chars []character
	done := 0
	for at := 0; at < len(text); {
		if text[at] < utf8.RuneSelf {
			at++
			continue
		}
		if r, size := utf8.DecodeRuneInString(text[at:]); !Trait(f).Has(r) {
			at += size
			continue
		}
		// The character before may take part.
		_, before := utf8.DecodeLastRuneInString(text[done:at])
		start, end := at-before, len(text)
		if i := strings.IndexFunc(text[at:], func(r rune) bool { return !Trait(f).Has(r) }); i >= 0 {
			end = at + i
		}
		chars = f.decompose(chars[:0], text[start:end])
		reorder(chars)
		if f == NFC || f == NFKC {
			chars = compose(chars)
		}
		if done == 0 {
			out.Grow(len(text))
		}
		out.WriteString(text[done:start])
		for _, c := range chars {
			out.WriteRune(c.r)
		}
		at, done = end, end
	}
	if done == 0 {
		return text
	}
	out.WriteString(text[done:])
	return out.String()
}

func (f Form) decompose(chars []character, text string) []character {
	for _, r := range text {
		if s := r - firstSyllable; 0 <= s && s < syllables {
			chars = append(chars, character{r: firstInitial + s/(vowels*finals)}, character{r: firstVowel + s/finals%vowels})
			if s%finals != 0 {
				chars = append(chars, character{r: noFinal + s%finals})
			}
			continue
		}
		parts, found := "", false
		if (f == NFKD || f == NFKC) && notNFKD.Has(r) {
			parts, found = mapped(compatible, r)
		}
		if !found && notNFD.Has(r) {
			parts, found = mapped(canonical, r)
		}
		if !found {
			chars = append(chars, classify(r))
		}
		for _, part := range parts {
			chars = append(chars, classify(part))
		}
	}
	return chars
}

func classify(r rune) character {
	if !reorders.Has(r) {
		return character{r: r}
	}
	return character{r, search(classRuns, r)}
}

func reorder(chars []character) {
	for start := 0; start < len(chars); start++ {
		end := start
		for end < len(chars) && chars[end].class != 0 {
			end++
		}
		slices.SortStableFunc(chars[start:end], func(a, b character) int { return cmp.Compare(a.class, b.class) })
		start = end
	}
}

func compose(chars []character) []character {
	out, starter := chars[:0], -1
	for _, c := range chars {
		if last := len(out) - 1; starter >= 0 && (last == starter || out[last].class < c.class) {
			if joined, ok := join(out[starter].r, c.r); ok {
				out[starter].r = joined
				continue
			}
		}
		if c.class == 0 {
			starter = len(out)
		}
		out = append(out, c)
	}
	return out
}

func join(first, second rune) (rune, bool) {
	if !joinsPrevious.Has(second) {
		return 0, false
	}
	if i, v := first-firstInitial, second-firstVowel; 0 <= i && i < initials && 0 <= v && v < vowels {
		return firstSyllable + (i*vowels+v)*finals, true
	}
	if s, t := first-firstSyllable, second-noFinal; 0 <= s && s < syllables && s%finals == 0 && 0 < t && t < finals {
		return first + t, true
	}
	i, found := sort.Find(len(compositions), func(i int) int {
		return int(cmp.Or(first-compositions[i][0], second-compositions[i][1]))
	})
	if !found {
		return 0, false
	}
	return compositions[i][2], true
}
