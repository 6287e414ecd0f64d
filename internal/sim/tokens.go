package sim

import (
	"iter"
	"unicode"
	"unicode/utf8"
)

// token identifies a piece of a prompt. Only equality matters, for the cache.
type token uint64

const (
	// maxWordLength is the most characters in a token, so that an unbroken run of
	// letters costs in proportion to its length.
	maxWordLength = 24
	// templateTokens is what the chat template adds for each exchange.
	templateTokens       = 8
	templateToken  token = 0

	// FNV-1a's constants, applied here to whole characters and tokens.
	hashStart = 14695981039346656037
	hashPrime = 1099511628211
)

func mix(hash, value uint64) uint64 { return (hash ^ value) * hashPrime }

// hashTokens is the same with and without the chat template.
func hashTokens(tokens []token) uint64 {
	hash := uint64(hashStart)
	for _, t := range tokens {
		if t != templateToken {
			hash = mix(hash, uint64(t))
		}
	}
	return hash
}

// scanTokens yields a token for each word, punctuation mark and CJK character, with
// the offset at which it ends.
func scanTokens(text string) iter.Seq2[token, int] {
	return func(yield func(token, int) bool) {
		for at := 0; at < len(text); {
			r, size := utf8.DecodeRuneInString(text[at:])
			at += size
			if unicode.IsSpace(r) {
				continue
			}
			hash := mix(hashStart, uint64(r))
			for length, inWord := 1, isWordPart(r); inWord && length < maxWordLength; length++ {
				r, size = utf8.DecodeRuneInString(text[at:])
				if inWord = isWordPart(r); inWord {
					hash, at = mix(hash, uint64(r)), at+size
				}
			}
			if !yield(token(hash), at) {
				return
			}
		}
	}
}

func appendTokens(tokens []token, text string) []token {
	for t := range scanTokens(text) {
		tokens = append(tokens, t)
	}
	return tokens
}

func isWordPart(r rune) bool {
	if r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul) {
		return false
	}
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}
