package tokenizer

import (
	"strings"
	"unicode/utf8"

	"tokenmeter/tokenizer/internal/ucd"
)

// A ggufPreTokenizer is what llama.cpp attaches to a name in tokenizer.ggml.pre.
type ggufPreTokenizer struct {
	splitters             []splitter
	ignoreMerges, addsBOS bool
	marksDisputed         bool
}

func ggufPreTokenizerNamed(name string) (pre ggufPreTokenizer, known bool) {
	digits := func(most int) scanner {
		return func(text string, at int) int { return skipDigits(text, at, most) }
	}
	var scanners []scanner
	switch name {
	case "", "default":
		numbers := func(text string, at int) int { return skip(text, at, ucd.Number) }
		scanners = []scanner{punctuationOr("$+<=>^~|"), scanGPT2, numbers, scanThreeDigits}
	case "falcon":
		scanners = []scanner{punctuationOr("$+<=>^~|`"), scanGPT2, scanThreeDigits}
	case "gpt-2", "phi-2", "mpt", "olmo", "jais", "gigachat", "a.x-4.0", "mellum", "exaone4", "trillion", "granite-docling":
		scanners = []scanner{scanGPT2}
	case "smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b":
		scanners = []scanner{digits(1), scanGPT2}
	case "llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "midm-2.0", "lfm2":
		pre.ignoreMerges, pre.addsBOS = true, true
		fallthrough
	case "dbrx", "smaug-bpe":
		scanners = []scanner{withoutLongS(plainWords{letters: ucd.Letter, digits: 3})}
	case "qwen2", "deepseek-r1-qwen", "kormo", "megrez", "stablelm2", "hunyuan", "solar-open":
		scanners = []scanner{withoutLongS(plainWords{letters: ucd.Letter, digits: 1})}
	case "qwen35":
		scanners = []scanner{withoutLongS(plainWords{letters: ucd.Letter | ucd.Mark, digits: 1})}
	case "tekken":
		pre.ignoreMerges, pre.addsBOS, pre.marksDisputed = true, true, true
		scanners = []scanner{asciiCasedWords{digits: 1}.scan}
	case "gpt-4o", "llama4", "kanana2", "minimax-m2":
		pre.marksDisputed = true
		scanners = []scanner{asciiCasedWords{digits: 3, contractions: true}.scan}
	case "deepseek-v3", "hunyuan-dense", "joyai-llm":
		pre.splitters = []splitter{digits(3), scanner(scanDeepSeekCJK), tildeBlindWords{}}
	default:
		return pre, false
	}
	for _, scan := range scanners {
		pre.splitters = append(pre.splitters, scan)
	}
	return pre, true
}

// punctuationOr matches runs of punctuation and of some ASCII symbols.
func punctuationOr(symbols string) scanner {
	return func(text string, at int) int {
		for at = skip(text, at, ucd.Punctuation); at < len(text) && strings.IndexByte(symbols, text[at]) >= 0; {
			at = skip(text, at+1, ucd.Punctuation)
		}
		return at
	}
}

func scanThreeDigits(text string, at int) int {
	if end := at + 3; end <= len(text) && strings.Trim(text[at:end], "0123456789") == "" {
		return end
	}
	return at
}

// withoutLongS does not fold ſ to s in a contraction, as llama.cpp does not.
func withoutLongS(words plainWords) scanner {
	return func(text string, at int) int {
		if strings.HasPrefix(text[at:], "'ſ") {
			return skip(text, at+1, words.letters)
		}
		return words.scan(text, at)
	}
}

// asciiCasedWords is llama.cpp's approximation of casedWords: only ASCII
// letters have a case, and marks are not part of a word.
type asciiCasedWords casedWords

func (c asciiCasedWords) scan(text string, at int) int {
	first, second := categoryAt(text, at)
	if first&ucd.Number != 0 {
		return skipDigits(text, at, c.digits)
	}
	start := at
	if first&(ucd.Newline|ucd.Letter) == 0 {
		start = second
	}
	if end := skipASCIICasedWord(text, start); end > start {
		if c.contractions && !strings.HasPrefix(text[end:], "'ſ") {
			return skipContraction(text, end, true)
		}
		return end
	}
	start = skipOneSpace(text, at)
	if end := skipUntil(text, start, ucd.Space|ucd.Letter|ucd.Number); end > start {
		return len(text) - len(strings.TrimLeft(text[end:], "\r\n/"))
	}
	return scanLines(text, at, skip(text, at, ucd.Space))
}

// skipASCIICasedWord is upper*lower+, or failing that upper*. Letters beyond ASCII count as both.
func skipASCIICasedWord(text string, at int) int {
	afterLower, inLower := 0, false
	for {
		category, next := categoryAt(text, at)
		if category&ucd.Letter == 0 {
			break
		}
		isASCII := text[at] < utf8.RuneSelf
		if !isASCII || category&ucd.Ll != 0 {
			afterLower, inLower = next, inLower || isASCII
		} else if inLower {
			break
		}
		at = next
	}
	if afterLower > 0 {
		return afterLower
	}
	return at
}

// tildeBlindWords is scanDeepSeekWords with llama.cpp's table of symbols, which
// lacks the tilde. The pattern names it only before ASCII letters.
type tildeBlindWords struct{}

func (tildeBlindWords) split(text string, atStart bool, next stage) {
	masked := strings.ReplaceAll(text, "~", "\x00")
	scanner(func(text string, at int) int {
		if after := at + 1; text[at] == '~' && after < len(text) && text[after] < utf8.RuneSelf && ucd.ByteCategory(text[after])&ucd.Letter != 0 {
			return scanDeepSeekWords(text, at)
		}
		return scanDeepSeekWords(masked, at)
	}).split(text, atStart, next)
}

// markPrefixer writes spaces as marks and puts one more before every piece,
// even one that begins with a space.
type markPrefixer struct{}

func (markPrefixer) split(text string, atStart bool, next stage) {
	next.emit(spaceMark+strings.ReplaceAll(text, " ", spaceMark), atStart)
}
