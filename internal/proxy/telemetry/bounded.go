package telemetry

import "sync"

// bounded builds a value once for each key, up to a limit. Later keys share the values of
// their overflow keys, of which there must be few.
type bounded[K comparable, V any] struct {
	limit    int
	build    func(K) V
	overflow func(K) K

	mu     sync.Mutex
	values map[K]V
}

func newBounded[K comparable, V any](limit int, build func(K) V, overflow func(K) K) *bounded[K, V] {
	return &bounded[K, V]{limit: limit, build: build, overflow: overflow, values: map[K]V{}}
}

func (b *bounded[K, V]) get(key K) V {
	b.mu.Lock()
	defer b.mu.Unlock()
	value, found := b.values[key]
	if !found && len(b.values) >= b.limit {
		key = b.overflow(key)
		value, found = b.values[key]
	}
	if !found {
		value = b.build(key)
		b.values[key] = value
	}
	return value
}
