// Package keyhash turns a caller's key into the name that the ledger has for it. No secret goes
// into a name, so that replicas agree with no set-up, and whoever holds a key can find its rows.
package keyhash

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
)

const size = 8

// Plain is the name of a key that is too random to guess.
func Plain(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:size])
}

// Slow is the name of any other key, given its Plain name. Each guess costs as much as it does.
func Slow(plain string) string {
	const rounds = 100_000
	sum, _ := pbkdf2.Key(sha256.New, plain, []byte("tokenmeter caller"), rounds, sha256.Size) // it fails only for a bad length
	return hex.EncodeToString(sum[:size])
}

// WithSlow adds to a list of callers the Slow name of each that may be a Plain one, which does not tell how random its key is.
func WithSlow(callers []string) []string {
	all := slices.Clone(callers)
	for _, caller := range callers {
		if decoded, err := hex.DecodeString(caller); err == nil && len(decoded) == size {
			all = append(all, Slow(caller))
		}
	}
	return all
}

// Unnamed stands for a key that came in a flood of new ones.
const Unnamed = "(other)"

const mostKept, mostWaiting = 1 << 16, 1024

// A Cache works each Slow name out once, on one core at most. Its zero value is ready for concurrent use.
type Cache struct {
	working sync.Mutex

	mu      sync.Mutex
	names   map[string]func() string
	waiting int
}

// Slow returns the Slow name, or Unnamed if too many others are waiting for theirs.
func (c *Cache) Slow(plain string) string { return c.find(plain)() }

func (c *Cache) find(plain string) func() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if name, ok := c.names[plain]; ok {
		return name
	}
	if c.waiting >= mostWaiting {
		return func() string { return Unnamed }
	}
	if c.names == nil || len(c.names) >= mostKept {
		c.names = map[string]func() string{}
	}
	c.waiting++
	c.names[plain] = sync.OnceValue(func() string {
		c.working.Lock()
		defer c.working.Unlock()
		name := Slow(plain)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.waiting--
		return name
	})
	return c.names[plain]
}
