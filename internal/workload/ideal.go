package workload

import (
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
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
	slots []atomic.Uint64
}

// NewIdealCache returns an empty cache.
func NewIdealCache() *IdealCache {
	return &IdealCache{make([]atomic.Uint64, idealSlots)}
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

// A Fingerprint stands for a prompt in an IdealCache. It is the same in every process.
type Fingerprint struct {
	// Keys are the hashes of ever longer prefixes, the first of which is only the tools.
	Keys []uint64
	// Ends are their lengths in bytes.
	Ends []int32
	// ImageKeys are the places in Keys of those that end with an image.
	ImageKeys []int32
	Bytes     int
}

// Fingerprint hashes a text with the script's tools and images. A row that is sent again has
// nothing in common with its first time, since that is no sharing that anyone planned.
func (s *Script) Fingerprint(text string) Fingerprint {
	var h xxhash.Digest
	h.Reset()
	hashText := func(text string) { _, _ = h.WriteString(text) } // it never fails
	hashText(s.Model + "\x00" + strconv.Itoa(s.Repeats) + "\x00" + string(s.Tools) + "\x00")
	// Templates put the tools first, and JSON has about twice the tokens to a byte that prose has.
	tools := 2 * len(s.Tools)
	const usualKeys = 96
	f := Fingerprint{Keys: make([]uint64, 0, usualKeys), Ends: make([]int32, 0, usualKeys), Bytes: tools + len(text)}
	for from := 0; ; {
		f.Keys, f.Ends = append(f.Keys, h.Sum64()), append(f.Ends, int32(tools+from))
		to, images := from+max(leastStep, from/stepsPerLength), s.images[len(f.ImageKeys):]
		isImage := len(images) > 0 && images[0].at <= to
		if isImage {
			to = images[0].at
		} else if to > len(text) {
			return f
		}
		hashText(text[from:to])
		from = to
		if isImage {
			hashText(images[0].url)
			f.ImageKeys = append(f.ImageKeys, int32(len(f.Keys)))
		}
	}
}

// Use stores a prompt, and returns how much of it was there.
func (c *IdealCache) Use(f Fingerprint) Overlap {
	o := Overlap{bytes: f.Bytes, images: len(f.ImageKeys)}
	held := -1
	for i, key := range f.Keys[:min(len(f.Keys), len(f.Ends))] {
		// A slot may have been taken by another, so a later hit makes up for a miss.
		if c.slots[key%idealSlots].Swap(key) == key {
			held, o.bytesHeld = i, int(f.Ends[i])
		}
	}
	if held > 0 && held == len(f.Keys)-1 {
		o.bytesHeld = o.bytes
	}
	o.imagesHeld, _ = slices.BinarySearch(f.ImageKeys, int32(held+1))
	return o
}
