package sim

import "unicode"

// token identifies a piece of a prompt. Only equality matters, for the cache.
type token uint64

const (
	// maxWordLength is the most characters in a token, so that an unbroken run of
	// letters costs in proportion to its length.
	maxWordLength = 24
	// templateTokens is what the chat template adds to a request.
	templateTokens = 8

	// FNV-1a's constants, applied here to whole characters and tokens.
	hashStart = 14695981039346656037
	hashPrime = 1099511628211
)

func mix(hash, value uint64) uint64 { return (hash ^ value) * hashPrime }

// appendTokens adds a token for each word, punctuation mark and CJK character.
func appendTokens(tokens []token, text string) []token {
	wordLength := 0
	for _, r := range text {
		switch {
		case unicode.IsSpace(r):
			wordLength = 0
		case !isWordPart(r):
			tokens = append(tokens, token(mix(hashStart, uint64(r))))
			wordLength = 0
		default:
			if wordLength%maxWordLength == 0 {
				tokens = append(tokens, hashStart)
			}
			word := &tokens[len(tokens)-1]
			*word = token(mix(uint64(*word), uint64(r)))
			wordLength++
		}
	}
	return tokens
}

func isWordPart(r rune) bool {
	if r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul) {
		return false
	}
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

// chatTokens tokenizes a conversation's texts inside the chat template. Half of
// the template leads, so a conversation that grows keeps its prefix.
func chatTokens(texts []string) []token {
	var halfTemplate [templateTokens / 2]token
	tokens := append([]token(nil), halfTemplate[:]...)
	for _, text := range texts {
		tokens = appendTokens(tokens, text)
	}
	return append(tokens, halfTemplate[:]...)
}
