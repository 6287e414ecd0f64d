package tokenizer

import (
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2"
)

const (
	// A search may take patternTime, and all those of a text patternTimePerByte more.
	patternTime        = 2 * time.Second
	patternTimePerByte = 20 * time.Microsecond
)

// A pattern is a regular expression that has no scanner. It backtracks, so it has a time limit.
type pattern struct {
	source   string
	compiled *regexp2.Regexp
}

func compilePattern(source string) (*pattern, error) {
	translated, err := translatePattern(source)
	if err != nil {
		return nil, fmt.Errorf("pattern %s: %w", quote(source), err)
	}
	compiled, err := regexp2.Compile(translated, regexp2.None)
	if err != nil {
		// The library's error quotes the translation, which is long and not the user's.
		return nil, fmt.Errorf("pattern %s is not a valid regular expression", quote(source))
	}
	compiled.MatchTimeout = patternTime
	return &pattern{source, compiled}, nil
}

func (p *pattern) each(text string, found func(start, end int)) error {
	runes := []rune(text)
	deadline := time.Now().Add(patternTime + time.Duration(len(text))*patternTimePerByte)
	// The library counts characters.
	index, offset := 0, 0
	offsetOf := func(target int) int {
		for ; index < target; index++ {
			offset += utf8.RuneLen(runes[index])
		}
		return offset
	}
	lastEnd := -1
	match, err := p.compiled.FindRunesMatch(runes)
	for ; match != nil && time.Now().Before(deadline); match, err = p.compiled.FindNextMatch(match) {
		// The reference ignores an empty match that touches the one before.
		if start, end := offsetOf(match.Index), offsetOf(match.Index+match.Length); end != lastEnd {
			found(start, end)
			lastEnd = end
		}
	}
	if err != nil || match != nil {
		// The library's error quotes the whole text.
		return fmt.Errorf("the tokenizer's pattern %s ran out of time on a text of %d bytes", quote(p.source), len(text))
	}
	return nil
}

// size is an estimate: the library keeps the source, and the ranges in two forms.
func (p *pattern) size() int64 { return 8 * int64(len(p.compiled.String())) }
