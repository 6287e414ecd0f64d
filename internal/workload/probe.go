package workload

import (
	"math"
	"unicode/utf8"
)

// A prompt picked at random is several percent off the mean, and far more in a corpus that mixes prose with
// tables or languages. So a probe is put together from pieces of many prompts, each chosen to keep its
// statistics at their mean. Whatever the server counts then comes out close to the mean too.

const (
	samplePrompts     = 256
	maxSampleUnits    = 512 // of each prompt
	openingCandidates = 64
	pieceCandidates   = 128
	pairBuckets       = 509
)

// profile holds the statistics of a text that tokenizers' counts follow: its bytes, characters and words, and
// how often each pair of bytes occurs.
type profile [featurePairs + pairBuckets]float64

const (
	featureBytes = iota
	featureRunes
	featureWords
	featurePairs
)

// The totals outweigh the pairs, because some servers count nothing else.
const (
	sizeWeight = 2
	wordWeight = 6
)

// add counts text[from:], with the byte before it for context.
func (p *profile) add(text []byte, from int) {
	previous := byte(' ')
	if from > 0 {
		previous = text[from-1]
	}
	for _, b := range text[from:] {
		p[featureBytes] += sizeWeight
		if utf8.RuneStart(b) {
			p[featureRunes] += sizeWeight
		}
		if isGap(previous) && !isGap(b) {
			p[featureWords] += wordWeight
		}
		p[featurePairs+(int(previous)*131+int(b))%pairBuckets]++
		previous = b
	}
}

// sample is a cross-section of the prompts of one size.
type sample struct {
	composer composer
	text     *corpus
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
			text = append(text, c.compose(opening{key: hash(place)}, place, units/parts)...)
		} else {
			text = c.body.appendText(text, place, units/parts)
		}
	}
	s := &sample{composer: c, text: splitUnits(text)}
	s.total.add(s.text.text, 0)
	// The spaces that join the prompts are no part of any.
	joins := float64((samplePrompts + parts - 1) / parts)
	s.total[featureBytes] -= joins * sizeWeight
	s.total[featureRunes] -= joins * sizeWeight
	return s
}

func (s *sample) bytesPerUnit() float64 { return float64(len(s.text.text)) / float64(s.text.units()) }

// distance says how far p is from the mean text of that many units.
func (s *sample) distance(p *profile, units int) float64 {
	share, sum := float64(units)/float64(s.text.units()), 0.0
	for i, total := range &s.total {
		gap := p[i] - total*share
		sum += gap * gap
	}
	return sum
}

// probe returns a prompt of the given size that is typical of the sample. The key picks its opening.
func (s *sample) probe(key uint64, units int) string {
	r := random(key)
	done := min(units, openingUnits)
	text := s.appendBest(nil, done, openingCandidates, func(text []byte) []byte {
		return s.composer.appendOpening(text, opening{key: r.next()}, done)
	})
	for done < units {
		// Pieces shrink towards the end, where each has less to make up for.
		size := min(max((units-done)/12, 2), units-done)
		done += size
		text = s.appendBest(text, done, pieceCandidates, func(text []byte) []byte {
			return s.text.appendUnits(text, s.pieceStart(&r), size)
		})
	}
	return string(text)
}

// appendBest tries several ways to extend text to the given units, and keeps the most typical.
func (s *sample) appendBest(text []byte, units, candidates int, extend func([]byte) []byte) []byte {
	var before profile
	before.add(text, 0)
	var best []byte
	end, least := len(text), math.Inf(1)
	for range candidates {
		text = extend(text[:end])
		after := before
		after.add(text, end)
		if distance := s.distance(&after, units); distance < least {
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
