package tokenizer

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// A wordList is a model that notes the words that it is given.
type wordList []string

func (w *wordList) encode(_ *encoder, word string) { *w = append(*w, word) }
func (w *wordList) size() int64                    { return 0 }

func wordsOf(s splitter, text string) ([]string, error) {
	var words wordList
	e := &encoder{tokenizer: &Tokenizer{parts: parts{model: &words, splitters: []splitter{s}}}}
	stage{encoder: e}.emit(text, true)
	return words, e.err
}

func TestScannersMatchTheirPatterns(t *testing.T) {
	alphabet := []rune("   \n\r\t\u00a0'''sSſtrRevlLdmaAéÉǅʰ語の\u0301\u0903" + "12²/!€😀\x00\u200d\U00010D50")
	for source, scan := range knownScanners() {
		compiled, err := compilePattern(source)
		if err != nil {
			t.Fatal(err)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for range 4000 {
			text := make([]rune, random.IntN(16))
			for i := range text {
				text[i] = alphabet[random.IntN(len(alphabet))]
			}
			got, _ := wordsOf(scan, string(text))
			if want, err := wordsOf(delimiter{matcher: compiled, behavior: isolated}, string(text)); err != nil || !slices.Equal(got, want) {
				t.Fatalf("%s:\n got %+q\nwant %+q, %v", source, got, want, err)
			}
		}
	}
}

// patternSplitter isolates the matches of a regular expression, with a scanner if there is one.
func patternSplitter(pattern string) (splitter, error) {
	if scan, ok := knownScanners()[pattern]; ok {
		return scan, nil
	}
	compiled, err := compilePattern(pattern)
	return delimiter{matcher: compiled, behavior: isolated}, err
}

func FuzzPattern(f *testing.F) {
	for _, source := range []string{patternGPT2, `(?i)[a-c&&[^b]]++|\x{1F600}{,2}|^\d*$`, `(?<=a)\b.??`} {
		f.Add(source, "It's  12 abc\n")
	}
	f.Fuzz(func(t *testing.T, source, text string) {
		if !utf8.ValidString(source) || !utf8.ValidString(text) {
			return
		}
		s, err := patternSplitter(source)
		if err != nil {
			return
		}
		if words, err := wordsOf(s, text); err == nil && strings.Join(words, "") != text {
			t.Errorf("%q was split into %q", text, words)
		}
	})
}
