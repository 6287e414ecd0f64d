package workload

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"unicode/utf8"
)

func countWords(text string) int { return len(strings.Fields(text)) }
func countBytes(text string) int { return len(text) }
func countChars(text string) int { return (utf8.RuneCountInString(text) + 3) / 4 }
func countUnits(text string) int { return splitUnits([]byte(text)).units() }

// countTiny has a vocabulary of the bytes and a few pairs, which gives about four tokens a word.
func countTiny(text string) int {
	const pairs = "| t|he| a|in|re|on|er| s| w|ed| c|en|at|or|an|ar|"
	tokens := 0
	for i := 0; i < len(text); i++ {
		if i+1 < len(text) && strings.Contains(pairs, "|"+text[i:i+2]+"|") {
			i++
		}
		tokens++
	}
	return tokens
}

func tokenizers() map[string]func(string) int {
	return map[string]func(string) int{"words": countWords, "chars": countChars, "bytes": countBytes, "tiny": countTiny}
}

// tolerance is 1% or a token. A tiny vocabulary's count depends on the very words of a probe, which leaves
// noise that a few short probes cannot average out.
func tolerance(tokenizer string, target float64) float64 {
	if tokenizer == "tiny" {
		return max(0.01*target, 0.6*math.Sqrt(target))
	}
	return max(0.01*target, 1)
}

// calibrate calibrates s against a server's way of counting, and returns the probes that it sent.
func calibrate(t testing.TB, s *Synthetic, count func(string) int) []Item {
	t.Helper()
	var probes []Item
	if err := s.Calibrate(func(probe Item) (int, error) {
		probes = append(probes, probe)
		return count(probe.Prompt), nil
	}); err != nil {
		t.Fatal(err)
	}
	if len(probes) == 0 || len(probes) > maxProbes || countWords(probes[0].Prompt) > firstProbeUnits {
		t.Fatalf("want 1 to %d probes, the first very short; got %v", maxProbes, probes)
	}
	return probes
}

// meanError is the mean of the count less the length asked for.
func meanError(s *Synthetic, count func(string) int) float64 {
	prompts := min(int(800_000/s.spec.Input.Mean()), 1000)
	sum := 0
	for k := range prompts {
		item := s.Item(0, k)
		sum += count(item.Prompt) - item.InputTokens
	}
	return float64(sum) / float64(prompts)
}

func TestCalibrateLandsOnTheTarget(t *testing.T) {
	for name, tokenize := range tokenizers() {
		for _, c := range []struct {
			input    string
			overhead int
		}{{"100", 12}, {"256", 0}, {"256", 200}, {"256±32", 30}, {"128-512", 30}, {"1024", 1}, {"20000", 200}} {
			t.Run(fmt.Sprintf("%s/%s/%d", name, c.input, c.overhead), func(t *testing.T) {
				s := newSynthetic(t, Spec{Input: length(t, c.input), Seed: 1, Salt: "a"})
				count := func(text string) int { return c.overhead + tokenize(text) }
				probes, target := calibrate(t, s, count), s.spec.Input.Mean()
				if len(probes) > usualProbes {
					t.Errorf("%d probes", len(probes))
				}
				for _, probe := range probes {
					if got := count(probe.Prompt); float64(got) > 1.1*target {
						t.Errorf("a probe has %d tokens", got)
					}
				}
				if off := meanError(s, count); math.Abs(off) > tolerance(name, target) {
					t.Errorf("the mean is off by %.2f with %+v", off, s.Scale())
				}
				scale := s.Scale()
				if !scale.Calibrated || scale.Overhead < 0 || math.Abs(scale.Overhead-float64(c.overhead)) > 1+scale.PerUnit {
					t.Errorf("scale = %+v", scale)
				}
			})
		}
	}
}

func TestCalibrateOnAnUnevenCorpus(t *testing.T) {
	path := writeFile(t, strings.Repeat("We go up to it as he is on an old way. ", 700)+
		strings.Repeat("Extraordinarily complicated international negotiations continued\n", 500)+
		strings.Repeat("山の上に古い家がある。 川は静かに流れる。\n", 300))
	for name, count := range tokenizers() {
		for _, target := range []int{256, 2000} {
			t.Run(fmt.Sprintf("%s/%d", name, target), func(t *testing.T) {
				s := newSynthetic(t, Spec{Input: Fixed(target), Corpus: path})
				calibrate(t, s, count)
				if off := meanError(s, count); math.Abs(off) > tolerance(name, float64(target)) {
					t.Errorf("the mean is off by %.2f with %+v", off, s.Scale())
				}
			})
		}
	}
}

func TestSyntheticPromptsMeetTheirTargetLength(t *testing.T) {
	t.Run("100 reported as 112", func(t *testing.T) {
		s := newSynthetic(t, Spec{Input: Fixed(100)})
		count := func(text string) int { return 12 + countUnits(text) }
		if got := count(s.Item(0, 0).Prompt); got != 112 {
			t.Fatalf("before calibration: %d tokens", got)
		}
		calibrate(t, s, count)
		for k := range 200 {
			if got := count(s.Item(0, k).Prompt); got != 100 {
				t.Fatalf("prompt %d has %d tokens", k, got)
			}
		}
	})
	for _, c := range []struct{ target, overhead int }{{1, 1}, {20, 200}} {
		t.Run(fmt.Sprintf("%d under a template of %d", c.target, c.overhead), func(t *testing.T) {
			s := newSynthetic(t, Spec{Input: Fixed(c.target)})
			calibrate(t, s, func(text string) int { return c.overhead + countUnits(text) })
			if item := s.Item(0, 0); countWords(item.Prompt) != 1 || item.InputTokens != c.target {
				t.Errorf("item = %+v, want one word", item)
			}
			if got := s.Scale().Overhead; got != float64(c.overhead) {
				t.Errorf("overhead = %v", got)
			}
		})
	}
}

func TestCalibrateIgnoresCountsThatDoNotGrow(t *testing.T) {
	for name, count := range map[string]func(string) int{
		"zero":      func(string) int { return 0 },
		"negative":  func(string) int { return -1 },
		"constant":  func(string) int { return 112 },
		"shrinking": func(text string) int { return 100_000 - len(text) },
		"tiny cap":  func(text string) int { return min(countWords(text), 32) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSynthetic(t, Spec{Input: Fixed(1000)})
			calibrate(t, s, count)
			if s.Scale() != uncalibrated() {
				t.Errorf("scale = %+v", s.Scale())
			}
		})
	}
}

func TestCalibrateSeesThroughTruncation(t *testing.T) {
	for _, c := range []struct{ target, limit int }{{1000, 512}, {3000, 2048}, {100_000, 2048}, {100_000, 3600}, {8000, 4000}} {
		s := newSynthetic(t, Spec{Input: Fixed(c.target)})
		probes := calibrate(t, s, func(text string) int { return min(10+countUnits(text), c.limit) })
		if scale := s.Scale(); math.Abs(scale.PerUnit-1) > 0.02 {
			t.Errorf("%+v: scale = %+v", c, scale)
		}
		for _, probe := range probes {
			if got := countUnits(probe.Prompt); got > c.target {
				t.Errorf("%+v: a probe has %d tokens", c, got)
			}
		}
	}
}

func TestCalibrateBoundsTheScale(t *testing.T) {
	s := newSynthetic(t, Spec{Input: Fixed(256)})
	calibrate(t, s, func(text string) int { return 1000 * len(text) })
	if scale := s.Scale(); scale.PerUnit > maxPerUnit || s.Item(0, 0).Prompt == "" {
		t.Errorf("scale = %+v", scale)
	}
}

func TestCalibrateErrors(t *testing.T) {
	refused := errors.New("refused")
	for _, c := range []struct {
		name       string
		failAt     int
		err, want  error
		calibrated bool
	}{
		{"no count", 1, fmt.Errorf("wrapped: %w", ErrNoCount), nil, false},
		{"the preflight fails", 1, refused, refused, false},
		{"a later probe fails", 3, refused, refused, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, calls := newSynthetic(t, Spec{Input: Fixed(256)}), 0
			err := s.Calibrate(func(probe Item) (int, error) {
				if probe.InputTokens < 1 || probe.OutputTokens != 1 {
					t.Errorf("probe = %+v", probe)
				}
				if calls++; calls == c.failAt {
					return 0, c.err
				}
				return countWords(probe.Prompt), nil
			})
			if !errors.Is(err, c.want) || calls != c.failAt || s.Scale().Calibrated != c.calibrated {
				t.Errorf("error %v after %d calls, scale %+v", err, calls, s.Scale())
			}
		})
	}
}
