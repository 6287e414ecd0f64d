package workload

import (
	"math"
	"unicode/utf8"
)

// A prompt picked at random is several percent off the mean, and far more in a corpus that mixes prose with
// tables or languages. So a probe is put together from pieces of many prompts, each chosen to keep its
// statistics at their mean. Whatever the server counts then comes out close to the mean too.

const (
	samplePrompts  = 256
	maxSampleUnits = 512 // of each prompt
	candidates     = 64  // for each piece of a probe
)

// profile holds the totals that tokenizers' counts follow. They are few on purpose: matching every word or
// pair of letters favours bland pieces, which real tokenizers count low.
type profile [featureCount]float64

const (
	featureBytes = iota
	featureRunes
	featureWords
	// Vocabularies merge the commonest pairs of bytes first, and split words at the rare ones.
	featureCommonPairs
	featureUsualPairs
	featureRarePairs
	featureCount
)

// The share of all pairs that makes one common, usual or rare.
const (
	commonShare = 0.01
	usualShare  = 0.003
	rareShare   = 0.0005
)

// weights put first the totals that some servers count and nothing else.
func weights() profile { return profile{4, 4, 16, 1, 1, 1} }

// sample is a cross-section of the prompts of one size.
type sample struct {
	composer composer
	text     *corpus
	pairs    [256][256]uint32 // how often each byte follows each other
	total    profile
}

func (c composer) sample(seed uint64, units int) *sample {
	// A long prompt is stood in for by several short parts, only one of which has an opening and a request.
	parts := (units + maxSampleUnits - 1) / maxSampleUnits
	var text []byte
	for i := range samplePrompts {
		place := hash(seed, streamProbe) + uint64(i)*(math.MaxUint64/samplePrompts)
		if i%parts == 0 {
			text = append(text, ' ')
			text = append(text, c.compose(nil, opening{key: hash(place)}, place, units/parts)...)
		} else {
			text = c.body.appendText(text, place, units/parts)
		}
	}
	s := &sample{composer: c, text: splitUnits(text)}
	for i, b := range s.text.text[1:] {
		s.pairs[s.text.text[i]][b]++
	}
	s.total = s.measure(profile{}, s.text.text, 0)
	// The spaces that join the prompts are no part of any.
	joins := float64((samplePrompts + parts - 1) / parts)
	s.total[featureBytes] -= joins
	s.total[featureRunes] -= joins
	return s
}

// measure adds text[from:] to p, taking the byte before it for context.
func (s *sample) measure(p profile, text []byte, from int) profile {
	previous := byte(' ')
	if from > 0 {
		previous = text[from-1]
	}
	all := float64(len(s.text.text))
	for _, b := range text[from:] {
		p[featureBytes]++
		if utf8.RuneStart(b) {
			p[featureRunes]++
		}
		if isGap(previous) && !isGap(b) {
			p[featureWords]++
		}
		switch seen := float64(s.pairs[previous][b]); {
		case seen > commonShare*all:
			p[featureCommonPairs]++
		case seen > usualShare*all:
			p[featureUsualPairs]++
		case seen < rareShare*all:
			p[featureRarePairs]++
		}
		previous = b
	}
	return p
}

func (s *sample) bytesPerUnit() float64 { return float64(len(s.text.text)) / float64(s.text.units()) }

// distance says how far p is from the mean text of that many units.
func (s *sample) distance(p profile, units int) float64 {
	share, sum := float64(units)/float64(s.text.units()), 0.0
	for i, weight := range weights() {
		gap := p[i] - s.total[i]*share
		sum += weight * gap * gap
	}
	return sum
}

// probe returns a prompt of the given size that is typical of the sample. The key picks its opening.
func (s *sample) probe(key uint64, units int) string {
	r := random(key)
	done := min(units, openingUnits)
	text := s.appendBest(nil, done, func(text []byte) []byte {
		return s.composer.appendOpening(text, opening{key: r.next()}, done)
	})
	for done < units {
		// Pieces shrink towards the end, where each has less to make up for.
		size := min(max((units-done)/5, 2), units-done)
		done += size
		text = s.appendBest(text, done, func(text []byte) []byte {
			return s.text.appendUnits(text, s.pieceStart(&r), size)
		})
	}
	return string(text)
}

// appendBest tries several ways to extend text to the given units, and keeps the most typical.
func (s *sample) appendBest(text []byte, units int, extend func([]byte) []byte) []byte {
	before := s.measure(profile{}, text, 0)
	var best []byte
	end, least := len(text), math.Inf(1)
	for range candidates {
		text = extend(text[:end])
		if distance := s.distance(s.measure(before, text, end), units); distance < least {
			best, least = append(best[:0], text[end:]...), distance
		}
	}
	return append(text[:end], best...)
}

// pieceStart picks a unit that will not merge with the end of another piece, if one is close by.
func (s *sample) pieceStart(r *random) int {
	unit := r.below(s.text.units())
	for range 4 {
		if b := s.text.text[s.text.starts[unit]]; b == ' ' || b >= utf8.RuneSelf {
			break
		}
		unit = (unit + 1) % s.text.units()
	}
	return unit
}
