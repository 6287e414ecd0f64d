package workload

import (
	"hash/maphash"
	"sync/atomic"
)

const (
	// idealSlots remember the prompts of some thousands of requests, in 8 MB. A real cache
	// holds fewer.
	idealSlots = 1 << 20
	// Prefixes are noted every leastStep bytes at first, and then at steps of a share of their
	// length, so that a long prompt costs few slots and the error stays near 3%.
	leastStep, stepsPerLength = 16, 32
)

// An IdealCache says how much of each prompt a perfect prefix cache would hold, given those
// before it. That is the most that the workload's own sharing can explain. It is safe for
// concurrent use.
type IdealCache struct {
	seed  maphash.Seed
	slots []atomic.Uint64
}

// NewIdealCache returns an empty cache.
func NewIdealCache() *IdealCache {
	return &IdealCache{maphash.MakeSeed(), make([]atomic.Uint64, idealSlots)}
}

// Use stores a script's text, and returns the share of it that was there. A dataset's second
// lap finds nothing of its first, since that is no sharing that anyone planned.
func (c *IdealCache) Use(s *Script, text string) float64 {
	var h maphash.Hash
	h.SetSeed(c.seed)
	maphash.WriteComparable(&h, [...]any{s.Model, s.Lap, string(s.Tools)})
	// Templates put the tools first.
	toolsHeld := c.swap(h.Sum64())
	held, missed := 0, false
	for from, to := 0, leastStep; to <= len(text); from, to = to, to+max(leastStep, to/stepsPerLength) {
		h.WriteString(text[from:to])
		// A slot may have been taken by another, so a later hit makes up for a miss.
		if missed = !c.swap(h.Sum64()); !missed {
			held = to
		}
	}
	switch {
	case held > 0 && !missed:
		return 1
	case s.Tools == nil:
		return float64(held) / float64(max(len(text), 1))
	case !toolsHeld:
		return 0
	}
	// JSON has about twice the tokens to a byte that prose has.
	tools := 2 * len(s.Tools)
	return float64(tools+held) / float64(tools+len(text))
}

// swap stores a key, and reports whether it was there.
func (c *IdealCache) swap(key uint64) bool { return c.slots[key%idealSlots].Swap(key) == key }
