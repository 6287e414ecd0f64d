package hub

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	failureLifetime = 30 * time.Second
	maxFailures     = 1024
)

// memoryCache holds loaded models, bounded by their bytes, and recent failures,
// bounded by their number.
type memoryCache struct {
	limit int64

	mu       sync.Mutex
	used     int64
	models   *simplelru.LRU[string, heldModel]
	failures *simplelru.LRU[string, failure]
}

type heldModel struct {
	model   *Model
	size    int64
	expires time.Time // zero for never
}

type failure struct {
	err     error
	expires time.Time
}

func newMemoryCache(limit int64) *memoryCache {
	c := &memoryCache{limit: limit}
	// NewLRU fails only on a size below one.
	c.models, _ = simplelru.NewLRU(math.MaxInt, func(_ string, held heldModel) { c.used -= held.size })
	c.failures, _ = simplelru.NewLRU[string, failure](maxFailures, nil)
	return c
}

// lookup returns the model, or the recent failure to load it, or neither.
func (c *memoryCache) lookup(key string) (*Model, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held, ok := c.models.Get(key); ok && (held.expires.IsZero() || time.Now().Before(held.expires)) {
		return held.model, nil
	}
	if failed, ok := c.failures.Peek(key); ok && time.Now().Before(failed.expires) {
		return nil, failed.err
	}
	return nil, nil
}

// expired returns a model that lookup has passed over for its age, or nil.
func (c *memoryCache) expired(key string) *Model {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, _ := c.models.Peek(key)
	return held.model
}

// add keeps the newest model even if it alone is over the limit. Its caller
// holds that memory anyway, and would otherwise load it for every count.
func (c *memoryCache) add(key string, model *Model, expires time.Time) {
	size := model.Tokenizer.Size()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures.Remove(key)
	c.models.Remove(key)
	c.models.Add(key, heldModel{model, size, expires})
	c.used += size
	for c.used > c.limit && c.models.Len() > 1 {
		c.models.RemoveOldest()
	}
}

func (c *memoryCache) addFailure(key string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.models.Remove(key)
	c.failures.Add(key, failure{err, time.Now().Add(failureLifetime)})
}
