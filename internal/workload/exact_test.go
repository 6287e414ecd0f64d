package workload

import (
	"errors"
	"strings"
	"testing"
)

func TestACounterMakesLengthsExact(t *testing.T) {
	const template = 11
	for name, counter := range map[string]func(string) int{
		"words": func(text string) int { return len(strings.Fields(text)) },
		"bytes": func(text string) int { return len(text) },
		"a small vocabulary": func(text string) (tokens int) {
			for word := range strings.FieldsSeq(text) {
				tokens += (len(word) + 1) / 2
			}
			return tokens
		},
	} {
		t.Run(name, func(t *testing.T) {
			input, _ := ParseLength("24-900")
			s, err := NewSynthetic(Spec{Input: input, Output: Fixed(1), Salt: "salt"})
			if err != nil {
				t.Fatal(err)
			}
			measured := 0
			var measure TokenCounter = func(prompt string) (int, error) { measured++; return template + counter(prompt), nil }
			if err := errors.Join(s.Calibrate(func(item Item) (int, error) { return measure(item.Prompt) }), s.UseCounter(measure)); err != nil {
				t.Fatal(err)
			}
			const prompts = 300
			for k := range prompts {
				if item := s.Item(0, k); template+counter(item.Prompt) != item.InputTokens {
					t.Fatalf("prompt %d has %d tokens, want %d: %q", k, template+counter(item.Prompt), item.InputTokens, item.Prompt)
				}
			}
			if measured > 5*prompts {
				t.Errorf("%d measurements for %d prompts", measured, prompts)
			}
		})
	}
}

func TestACounterNeverEmptiesAPrompt(t *testing.T) {
	s, err := NewSynthetic(Spec{Input: Fixed(1), Output: Fixed(1)})
	if err != nil {
		t.Fatal(err)
	}
	if err := s.UseCounter(func(prompt string) (int, error) { return 1 + len(strings.Fields(prompt)), nil }); err != nil {
		t.Fatal(err)
	}
	if words := strings.Fields(s.Item(0, 0).Prompt); len(words) != 1 {
		t.Errorf("got %q, want one word", words)
	}
}

func TestACounterThatCannotPadIsRefused(t *testing.T) {
	s, err := NewSynthetic(Spec{Input: Fixed(50), Output: Fixed(1)})
	if err != nil {
		t.Fatal(err)
	}
	if s.UseCounter(func(string) (int, error) { return 7, nil }) == nil {
		t.Error("a constant count was taken for a counter")
	}
}
