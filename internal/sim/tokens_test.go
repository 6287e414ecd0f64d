package sim

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTokenCounts(t *testing.T) {
	for text, want := range map[string]int{
		" \n":                     0,
		"Hello, world!":           4,
		"naïve cafe\u0301 42":     3,
		"日本語abc":                  4,
		strings.Repeat("z", 2400): 100,
	} {
		expect(t, text, len(appendTokens(nil, text)), want)
	}
}

func TestEveryWordOfTheVocabularyIsPadded(t *testing.T) {
	var padded string
	for word := range strings.FieldsSeq(vocabulary) {
		padded += word + strings.Repeat(" ", wordWidth-len(word))
	}
	expect(t, "vocabulary", vocabulary, padded)
}

func TestAnAnswerRepeatsNoPhrase(t *testing.T) {
	const tokens, phraseWords = 200, 6
	for _, prompt := range []string{"hi", "Explain how a KV cache speeds up an LLM.", "Write a rate limiter in Python, with tests."} {
		text := planAnswer(&Config{}, &request{prompt: appendTokens(nil, prompt), maxTokens: tokens}).text(0, tokens)
		words := strings.Fields(text)
		for i := range tokens - phraseWords {
			if phrase := strings.Join(words[i:i+phraseWords], " "); strings.Count(text, phrase) > 1 {
				t.Errorf("the answer to %q repeats %q", prompt, phrase)
				break
			}
		}
	}
}

func FuzzTokens(f *testing.F) {
	f.Add("Hello, 世界", "\xff again")
	f.Fuzz(func(t *testing.T, a, b string) {
		tokens := appendTokens(nil, a)
		if len(tokens) > utf8.RuneCountInString(a) {
			t.Errorf("%d tokens in %q", len(tokens), a)
		}
		if !slices.Equal(appendTokens(tokens, b), appendTokens(nil, a+" "+b)) {
			t.Errorf("a space does not separate %q and %q", a, b)
		}
	})
}
