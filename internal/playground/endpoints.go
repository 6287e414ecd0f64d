package playground

import (
	"context"
	"fmt"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"tokenmeter/internal/count"
	"tokenmeter/internal/wire"
)

const maxEndpoints = 32

// Options are what every endpoint shares.
type Options struct {
	Protocols []wire.Protocol
	// Tokenizers gives the steps that count for a model when its engine does not.
	Tokenizers func(model string) count.Waterfall
}

// Endpoints is the list of servers. It is safe for concurrent use.
type Endpoints struct {
	options Options

	mu   sync.Mutex
	list []*Endpoint
	// histories outlast the endpoints, as the servers' caches do.
	histories *lru.Cache[string, *history]
}

// NewEndpoints lists targets that are yet to be detected. The caller must Close it.
func NewEndpoints(options Options, targets ...Target) (*Endpoints, error) {
	histories, err := lru.New[string, *history](2 * maxEndpoints)
	if err != nil {
		return nil, err
	}
	s := &Endpoints{options: options, histories: histories}
	for _, target := range targets {
		if err := s.put(newEndpoint(target, options)); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Add lists a target if it can be reached. It replaces one that was added with the same
// address, which is how a key is corrected.
func (s *Endpoints) Add(ctx context.Context, target Target) (*Endpoint, error) {
	e := newEndpoint(target, s.options)
	if listed := s.Get(e.ID); listed != nil && !listed.target.Added {
		return nil, fmt.Errorf("the command line lists %s already", e.URL())
	}
	err := e.Detect(ctx)
	if err != nil {
		err = fmt.Errorf("cannot reach %s: %s", e.URL(), e.side.Secrets.Quote(err.Error()))
	} else {
		err = s.put(e)
	}
	if err != nil {
		e.side.Close()
		return nil, err
	}
	return e, nil
}

func (s *Endpoints) put(e *Endpoint) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := historyKey(e.target.Address)
	s.histories.ContainsOrAdd(key, new(history))
	e.sent, _ = s.histories.Get(key)
	switch i := s.index(e.ID); {
	case i >= 0:
		s.list[i].side.Close()
		s.list[i] = e
	case len(s.list) == maxEndpoints:
		return fmt.Errorf("at most %d endpoints can be listed: remove one", maxEndpoints)
	default:
		s.list = append(s.list, e)
	}
	return nil
}

func (s *Endpoints) index(id string) int {
	return slices.IndexFunc(s.list, func(e *Endpoint) bool { return e.ID == id })
}

// Get returns nil if there is no such endpoint.
func (s *Endpoints) Get(id string) *Endpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.index(id); i >= 0 {
		return s.list[i]
	}
	return nil
}

// All returns the endpoints in the order of their coming.
func (s *Endpoints) All() []*Endpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.list)
}

// Remove forgets an endpoint and its key. An answer under way goes on.
func (s *Endpoints) Remove(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.index(id); i >= 0 {
		s.list[i].side.Close()
		s.list = slices.Delete(s.list, i, i+1)
	}
}

// Detect looks at every endpoint, side by side.
func (s *Endpoints) Detect(ctx context.Context) {
	var running sync.WaitGroup
	for _, e := range s.All() {
		running.Go(func() { _ = e.Detect(ctx) }) // its View says what went wrong
	}
	running.Wait()
}

// Close closes the idle connections.
func (s *Endpoints) Close() {
	for _, e := range s.All() {
		e.side.Close()
	}
}
