package tokenizer

import "math/bits"

const (
	maxCacheEntries = 1 << 15
	cacheEntryBytes = 64
	cacheKeyBytes   = 30
)

// A wordCache remembers the ids of short words. A word has two places, side by
// side, and displaces the one that was used less recently.
type wordCache []cacheEntry

// A cacheEntry fills one line of the processor's cache.
type cacheEntry struct {
	wordLength, idCount uint8
	word                [cacheKeyBytes]byte
	ids                 [8]int32
}

func cacheEntries(v *vocabulary) int { return min(maxCacheEntries, 2<<bits.Len(uint(v.count))) }

// A wordModel is a model's slow path. It adds the ids of word to e.ids.
type wordModel interface {
	encodeUncached(e *encoder, word string)
}

func (c *cacheEntry) holds(word string) bool {
	return int(c.wordLength) == len(word) && string(c.word[:len(word)]) == word
}

// encodeCached adds the ids of a word, which is not empty, asking m only if it must.
func (e *encoder) encodeCached(m wordModel, word string) { e.encodeKeyed(m, word, word) }

// encodeKeyed is encodeCached with a key that stands for this word and no other.
func (e *encoder) encodeKeyed(m wordModel, word, key string) {
	e.discardIfCounting()
	if len(key) > cacheKeyBytes || e.cache == nil {
		m.encodeUncached(e, word)
		return
	}
	i := int(hashString(key)) & (len(e.cache) - 2)
	recent, older := &e.cache[i], &e.cache[i+1]
	switch {
	case recent.holds(key):
	case older.holds(key):
		*recent, *older = *older, *recent
	default:
		start := len(e.ids)
		m.encodeUncached(e, word)
		if ids := e.ids[start:]; len(ids) <= len(recent.ids) && e.err == nil {
			*older = *recent
			recent.wordLength = uint8(copy(recent.word[:], key))
			recent.idCount = uint8(copy(recent.ids[:], ids))
		}
		return
	}
	if recent.idCount == 1 {
		e.ids = append(e.ids, recent.ids[0])
	} else {
		e.ids = append(e.ids, recent.ids[:recent.idCount]...)
	}
}
