package meter

import (
	"strings"
	"unicode/utf8"
)

const firstWideRune = 0x2E80

// A TextSize is enough to estimate the tokens of a text that is not kept.
type TextSize struct {
	narrow int // bytes of alphabetic scripts
	wide   int // characters of scripts that take about a token each
}

// Add takes in more of the text.
func (s *TextSize) Add(text string) {
	for _, r := range text {
		if r >= firstWideRune {
			s.wide++
		} else {
			s.narrow += utf8.RuneLen(r)
		}
	}
}

// Tokens returns the estimate.
func (s TextSize) Tokens() int {
	const bytesPerToken = 4
	return s.wide + (s.narrow+bytesPerToken-1)/bytesPerToken
}

// quarters returns the estimate in quarters of a token, unrounded.
func (s TextSize) quarters() float64 { return float64(4*s.wide + s.narrow) }

// IsWord reports whether a text could well be one token: it is short, and has no space after its start.
func IsWord(text string) bool {
	const mostBytes, mostWide = 20, 2
	text = strings.TrimRight(text, " ")
	if len(text) > mostBytes {
		return false
	}
	wide, begun := 0, false
	for _, r := range text {
		if r >= firstWideRune {
			wide++
		}
		if r == ' ' && begun {
			return false
		}
		begun = begun || r != ' '
	}
	return wide <= mostWide
}

// EstimateTokens guesses the tokens of a text from its length and script.
func EstimateTokens(text string) int {
	var size TextSize
	size.Add(text)
	return size.Tokens()
}
