// Package ucd holds the Unicode data of Hugging Face's tokenizers. The standard
// library's follows the compiler, and token ids must not.
package ucd

//go:generate sh -c "\"$(go run tokenmeter/test/testbed/cmd/python)\" write_tables.py"

import (
	"sort"
	"strings"
)

// Category is a set of general categories, as split patterns see them (Unicode 16).
// A character has exactly one, and may be Space and Newline besides.
type Category uint32

// The general categories, and the unions that patterns name.
const (
	Lu Category = 1 << iota
	Ll
	Lt
	Lm
	Lo
	Mn
	Mc
	Me
	Nd
	Nl
	No
	Pc
	Pd
	Ps
	Pe
	Pi
	Pf
	Po
	Sm
	Sc
	Sk
	So
	Zs
	Zl
	Zp
	Cc
	Cf
	Co
	Cn
	Space   // \s
	Newline // \r and \n

	Letter      = Lu | Ll | Lt | Lm | Lo
	Mark        = Mn | Mc | Me
	Number      = Nd | Nl | No
	Punctuation = Pc | Pd | Ps | Pe | Pi | Pf | Po
	Symbol      = Sm | Sc | Sk | So
)

// Trait is a set of the properties that components other than patterns test.
type Trait uint16

// Each trait follows the Unicode version of the component that uses it.
const (
	Word    Trait = 1 << iota // for the Whitespace pre-tokenizer and single_word
	Numeric                   // for the Digits pre-tokenizer
	BertPunctuation
	BertControl
	BertHan
	BertAccent
	Accent // for the StripAccents normalizer
	hasLower
	reorders
	joinsPrevious
	notNFD
	notNFKD
	notNFC
	notNFKC
)

// A run gives a value to the characters from first up to the next run.
type run[T any] struct {
	first rune
	value T
}

type mapping struct {
	from rune
	to   string
}

const planeSize = 0x10000

// The first plane is spread out because almost all text is in it.
var (
	planeCategories = spread(categoryRuns)
	planeTraits     = spread(traitRuns)
)

func spread[T any](runs []run[T]) *[planeSize]T {
	var plane [planeSize]T
	for i := 0; runs[i].first < planeSize; i++ {
		for r := runs[i].first; r < min(runs[i+1].first, planeSize); r++ {
			plane[r] = runs[i].value
		}
	}
	return &plane
}

func search[T any](runs []run[T], r rune) T {
	return runs[sort.Search(len(runs), func(i int) bool { return runs[i].first > r })-1].value
}

func mapped(table []mapping, r rune) (string, bool) {
	i, found := sort.Find(len(table), func(i int) int { return int(r - table[i].from) })
	if !found {
		return "", false
	}
	return table[i].to, true
}

// CategoryOf returns the category of a character.
func CategoryOf(r rune) Category {
	if uint32(r) < planeSize {
		return planeCategories[r]
	}
	return search(categoryRuns, r)
}

// ByteCategory returns the category of an ASCII character.
func ByteCategory(b byte) Category { return planeCategories[b] }

// IsSpace reports whether a character is white space.
func IsSpace(r rune) bool { return CategoryOf(r)&Space != 0 }

// Has reports whether a character has any of the traits.
func (t Trait) Has(r rune) bool {
	if uint32(r) < planeSize {
		return planeTraits[r]&t != 0
	}
	return search(traitRuns, r)&t != 0
}

// Lower lowers each character alone, so a final sigma gets no special form.
func Lower(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range text {
		switch {
		case !hasLower.Has(r):
			out.WriteRune(r)
		case r <= 'Z':
			out.WriteRune(r + 'a' - 'A')
		default:
			lower, _ := mapped(lowercase, r)
			out.WriteString(lower)
		}
	}
	return out.String()
}
