package tokenizer

import (
	"strings"
	"unicode/utf8"

	"tokenmeter/tokenizer/internal/ucd"
)

// The split patterns that have a scanner, spelled as the files spell them.
const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	spaces       = `|\s*[\r\n]+|\s+(?!\S)|\s+`
	lowerWord    = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+`
	upperWord    = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*`

	patternGPT2   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	patternLlama3 = contractions + `|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*` + spaces
	patternQwen2  = contractions + `|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*` + spaces
	patternQwen35 = contractions + `|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*` + spaces
	patternCL100K = contractions + `|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+\z` + spaces
	patternO200K  = lowerWord + contractions + `?|` + upperWord + contractions + `?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*` + spaces
	patternTekken = lowerWord + `|` + upperWord + `|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*` + spaces

	patternDeepSeekDigits = `\p{N}{1,3}`
	patternDeepSeekCJK    = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"
	patternDeepSeekWords  = "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+" +
		"| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
)

// A scanner is a pattern written out by hand. It returns the end of the match
// that starts at a position inside text, or that position if none does.
type scanner func(text string, at int) int

func knownScanners() map[string]scanner {
	return map[string]scanner{
		patternGPT2:           scanGPT2,
		patternLlama3:         plainWords{letters: ucd.Letter, digits: 3}.scan,
		patternQwen2:          plainWords{letters: ucd.Letter, digits: 1}.scan,
		patternQwen35:         plainWords{letters: ucd.Letter | ucd.Mark, digits: 1}.scan,
		patternCL100K:         plainWords{letters: ucd.Letter, digits: 3, wholeFinalSpace: true}.scan,
		patternO200K:          casedWords{digits: 3, contractions: true}.scan,
		patternTekken:         casedWords{digits: 1}.scan,
		patternDeepSeekDigits: func(text string, at int) int { return skipDigits(text, at, 3) },
		patternDeepSeekCJK:    scanDeepSeekCJK,
		patternDeepSeekWords:  scanDeepSeekWords,
	}
}

// split isolates the matches, and keeps what lies between them.
func (scan scanner) split(text string, atStart bool, next stage) {
	done := 0
	for at := 0; at < len(text); {
		end := scan(text, at)
		if end == at {
			for at++; at < len(text) && !utf8.RuneStart(text[at]); {
				at++
			}
			continue
		}
		if done < at {
			next.emit(text[done:at], atStart && done == 0)
		}
		next.emit(text[at:end], atStart && at == 0)
		at, done = end, end
	}
	next.emit(text[done:], atStart && done == 0)
}

// categoryAt returns a character's category and end. Past the text there is no category.
func categoryAt(text string, at int) (ucd.Category, int) {
	if at >= len(text) {
		return 0, at
	}
	if b := text[at]; b < utf8.RuneSelf {
		return ucd.ByteCategory(b), at + 1
	}
	r, size := utf8.DecodeRuneInString(text[at:])
	return ucd.CategoryOf(r), at + size
}

// skipRun passes the characters that are in the categories, or those that are not.
func skipRun(text string, at int, categories ucd.Category, inside bool) int {
	for at < len(text) {
		category, end := ucd.ByteCategory(text[at]), at+1
		if text[at] >= utf8.RuneSelf {
			category, end = categoryAt(text, at)
		}
		if (category&categories != 0) != inside {
			break
		}
		at = end
	}
	return at
}

func skip(text string, at int, categories ucd.Category) int {
	return skipRun(text, at, categories, true)
}

func skipUntil(text string, at int, categories ucd.Category) int {
	return skipRun(text, at, categories, false)
}

func skipOneSpace(text string, at int) int {
	if text[at] == ' ' {
		return at + 1
	}
	return at
}

func skipDigits(text string, at, most int) int {
	for range most {
		category, end := categoryAt(text, at)
		if category&ucd.Number == 0 {
			break
		}
		at = end
	}
	return at
}

func skipContraction(text string, at int, anyCase bool) int {
	if at >= len(text) || text[at] != '\'' {
		return at
	}
	rest := text[at+1:]
	for _, ending := range [...]string{"s", "t", "re", "ve", "m", "ll", "d"} {
		if n := len(ending); n <= len(rest) && (rest[:n] == ending || anyCase && strings.EqualFold(rest[:n], ending)) {
			return at + 1 + n
		}
	}
	const longS = "ſ" // which folds to s
	if anyCase && strings.HasPrefix(rest, longS) {
		return at + 1 + len(longS)
	}
	return at
}

// scanSpaces is \s+(?!\S)|\s+, given the end of the run of spaces.
func scanSpaces(text string, at, end int) int {
	if _, size := utf8.DecodeLastRuneInString(text[at:end]); end < len(text) && end-size > at {
		return end - size
	}
	return end
}

// scanLines is \s*[\r\n]+ and then scanSpaces.
func scanLines(text string, at, end int) int {
	for i := end; i > at; i-- {
		if text[i-1] == '\n' || text[i-1] == '\r' {
			return i
		}
	}
	return scanSpaces(text, at, end)
}

func scanGPT2(text string, at int) int {
	if end := skipContraction(text, at, false); end > at {
		return end
	}
	switch category, second := categoryAt(text, skipOneSpace(text, at)); {
	case category&ucd.Letter != 0:
		return skip(text, second, ucd.Letter)
	case category&ucd.Number != 0:
		return skip(text, second, ucd.Number)
	case category != 0 && category&ucd.Space == 0:
		return skipUntil(text, second, ucd.Space|ucd.Letter|ucd.Number)
	}
	return scanSpaces(text, at, skip(text, at, ucd.Space))
}

// plainWords scans the patterns that descend from cl100k's.
type plainWords struct {
	letters         ucd.Category
	digits          int
	wholeFinalSpace bool
}

func (p plainWords) scan(text string, at int) int {
	first, second := categoryAt(text, at)
	switch {
	case first&p.letters != 0:
		return skip(text, second, p.letters)
	case first&ucd.Number != 0:
		return skipDigits(text, at, p.digits)
	case text[at] == '\'':
		if end := skipContraction(text, at, true); end > at {
			return end
		}
	}
	if first&ucd.Newline == 0 {
		if end := skip(text, second, p.letters); end > second {
			return end
		}
	}
	start := skipOneSpace(text, at)
	if end := skipUntil(text, start, ucd.Space|ucd.Number|p.letters); end > start {
		return skip(text, end, ucd.Newline)
	}
	end := skip(text, at, ucd.Space)
	if p.wholeFinalSpace && end == len(text) {
		return end
	}
	return scanLines(text, at, end)
}

// casedWords scans the patterns that descend from o200k's, which end a word where its case changes.
type casedWords struct {
	digits       int
	contractions bool
}

func (c casedWords) scan(text string, at int) int {
	first, second := categoryAt(text, at)
	if first&ucd.Number != 0 {
		return skipDigits(text, at, c.digits)
	}
	start := at
	if first&(ucd.Newline|ucd.Letter) == 0 {
		start = second
	}
	end, endsLower := skipCasedWord(text, start)
	if first&ucd.Mark != 0 && !endsLower {
		// The mark is itself a lower-case word, which the pattern tries before an upper-case one.
		start, end = at, second
	}
	if end > start {
		if c.contractions {
			return skipContraction(text, end, true)
		}
		return end
	}
	start = skipOneSpace(text, at)
	if end = skipUntil(text, start, ucd.Space|ucd.Letter|ucd.Number); end == start {
		return scanLines(text, at, skip(text, at, ucd.Space))
	}
	for end < len(text) && (text[end] == '\r' || text[end] == '\n' || text[end] == '/') {
		end++
	}
	return end
}

// skipCasedWord is upper*lower+, or failing that upper*. Caseless characters count as both.
func skipCasedWord(text string, at int) (end int, endsLower bool) {
	const caseless = ucd.Lm | ucd.Lo | ucd.Mark
	afterCaseless := 0
	for {
		category, next := categoryAt(text, at)
		switch {
		case category&ucd.Ll != 0:
			return skip(text, next, ucd.Ll|caseless), true
		case category&caseless != 0:
			afterCaseless = next
		case category&(ucd.Lu|ucd.Lt) != 0:
		case afterCaseless > 0:
			return afterCaseless, true
		default:
			return at, false
		}
		at = next
	}
}

func scanDeepSeekCJK(text string, at int) int {
	for at < len(text) && text[at] >= utf8.RuneSelf {
		r, size := utf8.DecodeRuneInString(text[at:])
		if (r < 0x4E00 || r > 0x9FA5) && (r < 0x3040 || r > 0x30FF) {
			break
		}
		at += size
	}
	return at
}

func scanDeepSeekWords(text string, at int) int {
	const letters, symbols = ucd.Letter | ucd.Mark, ucd.Punctuation | ucd.Symbol
	first, second := categoryAt(text, at)
	end := second
	switch {
	case first&letters != 0:
		return skip(text, second, letters)
	case first&(symbols|ucd.Newline) == 0:
		end = skip(text, second, letters)
	case first&symbols != 0 && text[at] < utf8.RuneSelf:
		for end < len(text) && text[end] < utf8.RuneSelf && ucd.ByteCategory(text[end])&ucd.Letter != 0 {
			end++
		}
	}
	if end > second {
		return end
	}
	start := skipOneSpace(text, at)
	if end = skip(text, start, symbols); end > start {
		return skip(text, end, ucd.Newline)
	}
	return scanLines(text, at, skip(text, at, ucd.Space))
}
