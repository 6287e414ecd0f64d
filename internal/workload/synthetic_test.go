package workload

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

func newSynthetic(t testing.TB, spec Spec) *Synthetic {
	t.Helper()
	if spec.Output == (Length{}) {
		spec.Output = Fixed(128)
	}
	s, err := NewSynthetic(spec)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func length(t testing.TB, text string) Length {
	t.Helper()
	l, err := ParseLength(text)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func writeFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "corpus.txt")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func prose() string {
	return strings.Repeat("The café on the hill opens at 7, and the ferry waits.\nNobody hurries.\n\n", 10)
}

func TestNewSyntheticRejectsBadLengths(t *testing.T) {
	for _, spec := range []Spec{
		{Output: Fixed(1)}, {Input: Fixed(1)}, {Input: Fixed(-3), Output: Fixed(1)}, {Input: Fixed(maxLength + 1), Output: Fixed(1)},
	} {
		if _, err := NewSynthetic(spec); err == nil {
			t.Errorf("%+v was accepted", spec)
		}
	}
}

func TestPromptsHaveTheUnitsAskedFor(t *testing.T) {
	for units := 1; units <= 80; units++ {
		s := newSynthetic(t, Spec{Input: Fixed(units)})
		for k := range 50 {
			if prompt := s.Item(0, k).Prompt; countUnits(prompt) != units {
				t.Fatalf("%q has %d units, want %d", prompt, countUnits(prompt), units)
			}
		}
	}
}

func TestTheSaltChangesOnlyTheOpening(t *testing.T) {
	corpora := []string{"", writeFile(t, prose())}
	rapid.Check(t, func(rt *rapid.T) {
		spec := Spec{
			Input: length(t, "10-600"), Output: length(t, "64±40"),
			Seed: rapid.Uint64().Draw(rt, "seed"), Salt: rapid.String().Draw(rt, "salt"),
			Corpus: rapid.SampledFrom(corpora).Draw(rt, "corpus"),
		}
		stage, k := rapid.IntRange(0, 100).Draw(rt, "stage"), rapid.Int().Draw(rt, "k")
		s := newSynthetic(t, spec)
		item := s.Item(stage, k)
		if again := newSynthetic(t, spec).Item(stage, k); !reflect.DeepEqual(again, item) {
			rt.Fatalf("%+v, then %+v", item, again)
		}
		spec.Salt += "x"
		other := newSynthetic(t, spec).Item(stage, k)
		if input, output := s.Lengths(k); input != other.InputTokens || output != other.OutputTokens {
			rt.Fatalf("lengths %d and %d, but %+v", input, output, other)
		}
		title, body, _ := strings.Cut(item.Prompt, ".")
		otherTitle, otherBody, _ := strings.Cut(other.Prompt, ".")
		if title == otherTitle || body != otherBody {
			rt.Fatalf("%q and %q", item.Prompt, other.Prompt)
		}
	})
}

func TestRepeatedRunsDoNotShareOpenings(t *testing.T) {
	for _, path := range []string{"", writeFile(t, prose())} {
		seen := map[string]bool{}
		record := func(prompt string) {
			words := strings.Fields(prompt)
			first := strings.Join(words[:min(len(words), openingWords)], " ")
			if seen[first] {
				t.Fatalf("%q opens two prompts", first)
			}
			seen[first] = true
		}
		for _, salt := range []string{"first run", "second run"} {
			s := newSynthetic(t, Spec{Input: Fixed(64), Salt: salt, Corpus: path})
			for _, probe := range append(calibrate(t, s, countWords), calibrate(t, s, countWords)...) {
				record(probe.Prompt)
			}
			for stage := range 4 {
				for k := -100; k < 2000; k++ {
					record(s.Item(stage, k).Prompt)
				}
			}
		}
	}
}

func TestOpeningsDifferAsEarlyAsPossible(t *testing.T) {
	keywords := newComposer(nil).keywords
	if bits := openingWords * math.Log2(float64(len(keywords))); bits < 60 {
		t.Errorf("an opening has %.1f bits", bits)
	}
	for words, prompts := range map[int]int{1: len(keywords), 2: 50_000} {
		s, seen := newSynthetic(t, Spec{Input: Fixed(words)}), map[string]bool{}
		for k := range prompts {
			prompt := s.Item(0, k-100).Prompt
			if seen[prompt] {
				t.Errorf("%q comes twice in %d prompts", prompt, prompts)
			}
			seen[prompt] = true
		}
	}
}

func TestPromptsEndWithARequest(t *testing.T) {
	s := newSynthetic(t, Spec{Input: Fixed(64)})
	prompt := s.Item(0, 0).Prompt
	if !slices.ContainsFunc(s.composer.requests, func(request string) bool { return strings.HasSuffix(prompt, request) }) {
		t.Errorf("prompt = %q", prompt)
	}
}

func TestNewSalt(t *testing.T) {
	if a, b := NewSalt(), NewSalt(); a == b || len(a) != 12 {
		t.Errorf("salts %q and %q", a, b)
	}
}

func TestItemIsSafeForConcurrentUse(t *testing.T) {
	s := newSynthetic(t, Spec{Input: Fixed(256)})
	want := s.Item(1, 2)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if got := s.Item(1, 2); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
	group.Wait()
}

func BenchmarkItem(b *testing.B) {
	for _, source := range []struct{ name, path string }{{"generated", ""}, {"corpus", writeFile(b, prose())}} {
		for _, tokens := range []int{256, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", source.name, tokens), func(b *testing.B) {
				s := newSynthetic(b, Spec{Input: Fixed(tokens), Corpus: source.path})
				b.ReportAllocs()
				for k := 0; b.Loop(); k++ {
					s.Item(0, k)
				}
			})
		}
	}
}

func TestABatchHoldsDistinctTextsAndNoOutput(t *testing.T) {
	s, err := NewSynthetic(Spec{Input: Fixed(20), Output: Fixed(5), Salt: "s", Batch: 3})
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for k := -2; k < 2; k++ {
		item := s.Item(0, k)
		if item.InputTokens != 60 || item.OutputTokens != 0 {
			t.Errorf("item %d asks for %d in and %d out", k, item.InputTokens, item.OutputTokens)
		}
		for _, text := range append(item.More, item.Prompt) {
			seen[text] = true
		}
	}
	if len(seen) != 12 {
		t.Errorf("%d distinct texts, want 12", len(seen))
	}
}
