package tokenizer

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
)

const (
	noToken int32 = -1
	// maxUnusedIDs bounds the gaps in a vocabulary, so that a small file cannot ask for a large table.
	maxUnusedIDs = 1 << 18
)

// A random seed keeps a file from making all its tokens collide.
var hashSeed = maphash.MakeSeed()

func hashString(s string) uint64 { return maphash.String(hashSeed, s) }

// A stringList holds many strings in two allocations.
type stringList struct {
	text []byte
	ends []int
}

func (l *stringList) add(s string) {
	l.text = append(l.text, s...)
	l.end()
}

// end makes a string of the bytes that were appended to text since the last one.
func (l *stringList) end() { l.ends = append(l.ends, len(l.text)) }

func (l *stringList) start(i int) int {
	if i == 0 {
		return 0
	}
	return l.ends[i-1]
}

// A vocabulary maps tokens, spelled as in tokenizer.json, to ids and back. It
// holds no pointers for the garbage collector to follow.
type vocabulary struct {
	text    string
	byID    []textSpan
	slots   []vocabularySlot
	count   int // of distinct tokens
	longest int // in bytes
}

// A textSpan whose end is 0 is unused, so text begins with a spare byte.
type textSpan struct{ start, end uint32 }

type vocabularySlot struct {
	textSpan
	hash uint32
	id   int32
}

// newVocabulary gives each token the id at its place in ids or, if ids is nil,
// its place. A token that is listed twice is encoded as the later id.
func newVocabulary(tokens *stringList, ids []int32) (*vocabulary, error) {
	count := len(tokens.ends)
	if count == 0 {
		return nil, errors.New("the vocabulary is empty")
	}
	if len(tokens.text) >= math.MaxInt32 {
		return nil, fmt.Errorf("the vocabulary has %d bytes, over the limit of 2 GiB", len(tokens.text))
	}
	highest := count - 1
	if ids != nil {
		highest = int(slices.Max(ids))
		if slices.Min(ids) < 0 || highest >= count+maxUnusedIDs {
			return nil, fmt.Errorf("a vocabulary of %d tokens has ids from %d to %d", count, slices.Min(ids), highest)
		}
	}
	v := &vocabulary{text: " " + string(tokens.text), byID: make([]textSpan, highest+1), slots: make([]vocabularySlot, 2*count+1)}
	for i, end := range tokens.ends {
		span, id := textSpan{uint32(tokens.start(i) + 1), uint32(end + 1)}, int32(i)
		if ids != nil {
			id = ids[i]
		}
		token := v.text[span.start:span.end]
		hash := hashString(token)
		slot := findSlot(v, token, hash)
		if slot.end == 0 {
			v.count++
		}
		*slot, v.byID[id] = vocabularySlot{span, uint32(hash), id}, span
		v.longest = max(v.longest, len(token))
	}
	return v, nil
}

// findSlot returns the slot that holds token, or else the free one where it belongs.
func findSlot[T string | []byte](v *vocabulary, token T, hash uint64) *vocabularySlot {
	for i := int(hash >> 32 * uint64(len(v.slots)) >> 32); ; i++ {
		if i == len(v.slots) {
			i = 0
		}
		slot := &v.slots[i]
		if slot.end == 0 || slot.hash == uint32(hash) && v.text[slot.start:slot.end] == string(token) {
			return slot
		}
	}
}

func (s *vocabularySlot) tokenID() int32 {
	if s.end == 0 {
		return noToken
	}
	return s.id
}

// id returns the id of token, or noToken.
func (v *vocabulary) id(token string) int32 { return findSlot(v, token, hashString(token)).tokenID() }

// idOfBytes is id without the copy that a conversion would make.
func (v *vocabulary) idOfBytes(token []byte) int32 {
	return findSlot(v, token, maphash.Bytes(hashSeed, token)).tokenID()
}

// token is empty for an id that has none.
func (v *vocabulary) token(id int32) string {
	if id < 0 || int(id) >= len(v.byID) {
		return ""
	}
	span := v.byID[id]
	return v.text[span.start:span.end]
}

// fallbackIDs returns the ids of <0x00> to <0xFF>, with noToken for those missing.
func (v *vocabulary) fallbackIDs() *byteIDs {
	var ids byteIDs
	for b := range ids {
		ids[b] = v.id(fmt.Sprintf("<0x%02X>", b))
	}
	return &ids
}

func (v *vocabulary) size() int64 { return int64(len(v.text) + 8*len(v.byID) + 16*len(v.slots)) }

// byteIDs holds a token for each byte.
type byteIDs [256]int32

// covers reports whether every byte of text has a token. A nil table covers nothing.
func (ids *byteIDs) covers(text string) bool {
	if ids == nil {
		return false
	}
	for i := range len(text) {
		if ids[text[i]] == noToken {
			return false
		}
	}
	return true
}
