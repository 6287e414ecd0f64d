package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// wholeGraphemeBytes is the longest grapheme that the reference looks up whole.
const wholeGraphemeBytes = 5

// A charsMap is SentencePiece's precompiled normalizer: a double-array trie
// whose values point into a list of strings that end in NUL.
type charsMap struct {
	units        []uint32
	replacements string
}

func newCharsMap(data []byte) (*charsMap, error) {
	if len(data) < 8 {
		return nil, errors.New("the character map is cut short")
	}
	trieBytes, data := binary.LittleEndian.Uint32(data), data[4:]
	if trieBytes < 4 || trieBytes%4 != 0 || int64(trieBytes) > int64(len(data)) || !utf8.Valid(data[trieBytes:]) {
		return nil, errors.New("the character map is corrupt")
	}
	m := &charsMap{units: make([]uint32, trieBytes/4), replacements: string(data[trieBytes:])}
	for i := range m.units {
		m.units[i] = binary.LittleEndian.Uint32(data[4*i:])
	}
	return m, nil
}

func (m *charsMap) normalize(text string) (string, error) {
	var out strings.Builder
	out.Grow(len(text))
	limit := growthLimit(text)
	for clusters := graphemes.FromString(text); clusters.Next(); {
		cluster := clusters.Value()
		if len(cluster) <= wholeGraphemeBytes {
			if with, found := m.lookUp(cluster); found {
				out.WriteString(with)
				cluster = ""
			}
		}
		for at, r := range cluster {
			if with, found := m.lookUp(cluster[at : at+utf8.RuneLen(r)]); !found {
				out.WriteRune(r)
			} else if out.Len() <= limit {
				out.WriteString(with)
			}
		}
		if out.Len() > limit {
			return "", errGrowth
		}
	}
	return out.String(), nil
}

// lookUp returns the replacement for the shortest key that text begins with. The
// reference lets it stand for all of text, though SentencePiece would not.
func (m *charsMap) lookUp(text string) (string, bool) {
	const leafBit, valueBit = 1 << 8, 1 << 31
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & (1 << 9) >> 6) }
	count, node := uint32(len(m.units)), offset(m.units[0])
	for i := 0; i < len(text) && text[i] != 0; i++ {
		if node ^= uint32(text[i]); node >= count || m.units[node]&(valueBit|0xFF) != uint32(text[i]) {
			break
		}
		unit := m.units[node]
		if node ^= offset(unit); unit&leafBit != 0 && node < count {
			start := int(m.units[node] &^ valueBit)
			if start >= len(m.replacements) || !utf8.RuneStart(m.replacements[start]) {
				break
			}
			with, _, _ := strings.Cut(m.replacements[start:], "\x00")
			return with, true
		}
	}
	return "", false
}

func (m *charsMap) size() int64 { return int64(4*len(m.units) + len(m.replacements)) }
