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

// An Overlap is how much of a prompt a cache held.
type Overlap struct {
	bytes, bytesHeld   int
	images, imagesHeld int
}

// Share returns the part of the prompt's tokens that was held. Only the server knows what
// an image costs, so images have whatever the text leaves of its count.
func (o Overlap) Share(tokens float64) float64 {
	const bytesPerToken = 4
	held, all := float64(o.bytesHeld), float64(o.bytes)
	if o.images > 0 {
		each := max(bytesPerToken*tokens-all, 1) / float64(o.images)
		held, all = held+each*float64(o.imagesHeld), all+each*float64(o.images)
	}
	return held / max(all, 1)
}

// Use stores a script's text and images, and returns how much of them was there. A row that
// is sent again finds nothing of its first time, since that is no sharing that anyone planned.
func (c *IdealCache) Use(s *Script, text string) Overlap {
	var h maphash.Hash
	h.SetSeed(c.seed)
	maphash.WriteComparable(&h, [...]any{s.Model, s.Repeats, string(s.Tools)})
	// Templates put the tools first, and JSON has about twice the tokens to a byte that prose has.
	tools := 2 * len(s.Tools)
	o := Overlap{bytes: tools + len(text), images: len(s.images)}
	if c.swap(h.Sum64()) {
		o.bytesHeld = tools
	}
	from, images, whole := 0, 0, false
	for {
		to := from + max(leastStep, from/stepsPerLength)
		isImage := images < len(s.images) && s.images[images].at <= to
		if isImage {
			to = s.images[images].at
		} else if to > len(text) {
			break
		}
		h.WriteString(text[from:to])
		if from = to; isImage {
			h.WriteString(s.images[images].url)
			images++
		}
		// A slot may have been taken by another, so a later hit makes up for a miss.
		if whole = c.swap(h.Sum64()); whole {
			o.bytesHeld, o.imagesHeld = tools+to, images
		}
	}
	if whole {
		o.bytesHeld = o.bytes
	}
	return o
}

// swap stores a key, and reports whether it was there.
func (c *IdealCache) swap(key uint64) bool { return c.slots[key%idealSlots].Swap(key) == key }
