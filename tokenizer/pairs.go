package tokenizer

import "math"

// noRank is the rank of a pair that does not merge.
const noRank = math.MaxInt32

// A merge is what a pair of tokens becomes. Lower ranks merge first.
type merge struct{ rank, id int32 }

// A pairTable maps pairs of ids to merges. It does not grow.
type pairTable struct {
	slots      []pairSlot
	multiplier uint64
}

type pairSlot struct {
	key uint64 // 0 if free
	merge
}

func newPairTable(capacity int) pairTable {
	return pairTable{make([]pairSlot, 2*capacity+1), hashString("") | 1}
}

func pairKey(left, right int32) uint64 { return uint64(left+1)<<32 | uint64(uint32(right)) }

func (t *pairTable) slot(key uint64) *pairSlot {
	hash := key * 0x9E3779B97F4A7C15
	hash = (hash ^ hash>>32) * t.multiplier
	for i := int(hash >> 32 * uint64(len(t.slots)) >> 32); ; i++ {
		if i == len(t.slots) {
			i = 0
		}
		if slot := &t.slots[i]; slot.key == key || slot.key == 0 {
			return slot
		}
	}
}

func (t *pairTable) set(left, right int32, m merge) {
	key := pairKey(left, right)
	*t.slot(key) = pairSlot{key, m}
}

func (t *pairTable) get(left, right int32) merge {
	if slot := t.slot(pairKey(left, right)); slot.key != 0 {
		return slot.merge
	}
	return merge{rank: noRank}
}

func (t *pairTable) size() int64 { return 16 * int64(len(t.slots)) }
