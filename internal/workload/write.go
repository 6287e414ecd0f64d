package workload

import (
	"math"

	"tokenmeter/internal/workload/dataset"
)

// An order is for one made-up text.
type order struct {
	stage, k, turn int
	tokens         int // as the server will count them, template included
	// shared is how it opens. The first segment's tokens include the template's.
	shared []dataset.Segment
}

func (o order) sharedTokens() (tokens int) {
	for _, segment := range o.shared {
		tokens += segment.Tokens
	}
	return tokens
}

// write returns a text that opens with its shared segments, as far as they fit, and goes
// on as no other does.
func (s *Synthetic) write(o order) string {
	// Rounding at random keeps the mean on target where a unit is several tokens. A text that
	// is all shared rounds as its segments do, or its copies would differ by a word.
	random, rounding := s.random(streamRounding, o.k), 0.5
	if o.sharedTokens() < o.tokens {
		rounding = random.fraction()
	}
	units := max(int(s.Scale().units(float64(o.tokens))+rounding), 1)
	// Golden steps cover a corpus evenly, so even a short run sees all its kinds of text.
	place := hash(s.spec.Seed, streamBody, uint64(o.stage)) + uint64(o.k)*golden + uint64(o.turn)*hash(streamTurns)
	own := opening{key: hash(s.salt, streamOpening, uint64(o.stage)) + uint64(o.turn), index: o.k}

	text, _ := s.scratch.Get().(*[]byte)
	if text == nil {
		text = new([]byte)
	}
	defer s.scratch.Put(text)
	compose := func(units int) string {
		var used int
		if *text, used = s.appendShared((*text)[:0], o, units); used < units {
			*text = s.composer.compose(appendGap(*text), own, place, units-used)
		}
		return string(*text)
	}
	if exact := s.fitter.Load(); exact != nil {
		return exact.fit(o.tokens, units, s.Scale().PerUnit, compose)
	}
	return compose(units)
}

// writeShared returns only the shared segments of a text.
func (s *Synthetic) writeShared(o order) string {
	text, _ := s.appendShared(nil, o, math.MaxInt)
	return string(text)
}

// appendShared appends up to limit units of the shared segments, and says how many that was.
// A segment's text depends on its id alone, and where it ends on the tokens up to there.
func (s *Synthetic) appendShared(text []byte, o order, limit int) (_ []byte, used int) {
	scale, tokens := s.Scale(), 0
	for _, segment := range o.shared {
		tokens += segment.Tokens
		units := min(int(math.Round(scale.units(float64(tokens)))), limit) - used
		if units <= 0 {
			continue
		}
		first := opening{key: hash(s.salt, streamShared, uint64(o.stage)), index: int(segment.ID)}
		text = s.composer.appendOpening(appendGap(text), first, units)
		text = s.composer.body.appendText(text, hash(s.spec.Seed, streamShared, segment.ID), max(units-openingUnits, 0))
		used += units
	}
	return text, used
}

func appendGap(text []byte) []byte {
	if len(text) == 0 {
		return text
	}
	return append(text, ' ')
}
