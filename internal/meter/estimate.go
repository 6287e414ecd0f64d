package meter

import "unicode/utf8"

// A TextSize is enough to estimate the tokens of a text that is not kept.
type TextSize struct {
	narrow int // bytes of alphabetic scripts
	wide   int // characters of scripts that take about a token each
}

// Add takes in more of the text.
func (s *TextSize) Add(text string) {
	const firstWideRune = 0x2E80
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

// EstimateTokens guesses the tokens of a text from its length and script.
func EstimateTokens(text string) int {
	var size TextSize
	size.Add(text)
	return size.Tokens()
}
