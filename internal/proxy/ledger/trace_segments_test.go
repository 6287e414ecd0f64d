package ledger

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/meter"
)

func TestSegmentsFollowTheirOwners(t *testing.T) {
	// Each letter is a step of 16 tokens, and the template adds 10.
	ask := func(model, letters, end string) *meter.Entry {
		var prompt string
		for _, letter := range letters {
			prompt += strings.Repeat(string(letter), meter.PrefixStep)
		}
		return prompted(model, prompt+end, 10+len(prompt+end)/4)
	}
	cases := []struct {
		entry *meter.Entry
		want  []TraceSegment
	}{
		{ask("m", "abc", "four"), []TraceSegment{{0, 59}}},
		{ask("m", "abde", ""), []TraceSegment{{0, 42}, {1, 32}}},
		{ask("m", "abdf", "four"), []TraceSegment{{0, 42}, {1, 16}, {2, 17}}},
		{ask("m", "abdf", "four"), []TraceSegment{{0, 42}, {1, 16}, {2, 17}}},
		{ask("m", "abc", "five"), []TraceSegment{{0, 58}, {4, 1}}},
		{ask("m", "a", ""), []TraceSegment{{0, 26}}},
		{ask("m", "ba", ""), []TraceSegment{{6, 42}}},
		{ask("other", "abc", "four"), []TraceSegment{{7, 59}}},
		{prompted("uneven", strings.Repeat("a", 640), 300), []TraceSegment{{8, 300}}},
		{prompted("uneven", strings.Repeat("a", 640)+"b", 20), []TraceSegment{{8, 19}, {9, 1}}},
		{entry(epoch()), nil},
	}
	var entries []*meter.Entry
	for i, c := range cases {
		c.entry.Time = epoch().Add(time.Duration(i) * time.Second)
		entries = append(entries, c.entry)
	}
	lines, _ := traceOf(t, write(t, newPath(t), entries...))
	for i, c := range cases {
		if !slices.Equal(lines[i].Segments, c.want) {
			t.Errorf("request %d has segments %v, want %v", i, lines[i].Segments, c.want)
		}
	}
}

func TestTheTemplateIsFittedOnlyWhereLengthsShowIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		leastTokens, spread, noise float64
		template, perByte          float64
	}{
		"varied":          {50, 500, 0.05, 30, 0.25},
		"one length":      {970, 0, 0, 0, 1000.0 / 3880},
		"one token count": {970, 0, 0.05, 0, 1000.0 / 3880},
		"much the same":   {960, 20, 0.05, 0, 1000.0 / 3880},
	} {
		var l lengths
		for range 500 {
			tokens := c.leastTokens + c.spread*random.Float64()
			l.add(4*tokens*(1+c.noise*(2*random.Float64()-1)), 30+tokens)
		}
		if template, perByte := l.fit(); math.Abs(template-c.template) > 3 || math.Abs(perByte/c.perByte-1) > 0.02 {
			t.Errorf("%s: tokens = %g + %g*bytes, want %g and %g", name, template, perByte, c.template, c.perByte)
		}
	}
}

func TestOnlyPrefixesOutOfUseAreForgotten(t *testing.T) {
	const limit, popular = 10, -1
	r := recent[int]{limit: limit}
	for i := range 1000 {
		r.makeRoom()
		if first, own := r.keep(popular, i), r.keep(i, i); first != 0 || own != i || len(r.young)+len(r.old) > 2*limit {
			t.Fatalf("step %d got %d and %d, and holds %d and %d keys", i, first, own, len(r.young), len(r.old))
		}
	}
	if r.keep(995, 0) != 995 || r.keep(5, 0) != 0 {
		t.Error("the wrong key was forgotten")
	}
}
