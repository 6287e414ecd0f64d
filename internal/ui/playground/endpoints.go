package playground

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"tokenmeter/internal/count"
	"tokenmeter/internal/target"
)

const maxEndpoints = 32

// Options are what every endpoint shares.
type Options struct {
	// Tokenizers gives the steps that count for a model when its engine does not.
	Tokenizers func(model string) count.Waterfall
}

// Endpoints is the list of servers. It is safe for concurrent use.
type Endpoints struct {
	options Options

	// sent outlasts the endpoints, as the servers' caches do.
	sent    history
	traffic traffic
	// The rechecks outlast the calls that began them, and end with Close.
	rechecks sync.WaitGroup
	lifetime context.Context //nolint:containedctx // see above
	end      context.CancelFunc

	mu   sync.Mutex
	list []*Endpoint
}

// NewEndpoints lists targets that are yet to be detected. The caller must Close it.
func NewEndpoints(options Options, targets ...Server) (*Endpoints, error) {
	s := &Endpoints{options: options}
	s.lifetime, s.end = context.WithCancel(context.Background())
	for _, server := range targets {
		if err := s.put(newEndpoint(server, options)); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Add lists a target that would take a request. It replaces one that was added with the same
// address, and keeps that one's key unless it brings another.
func (s *Endpoints) Add(ctx context.Context, server Server) (_ *Endpoint, err error) {
	e := newEndpoint(server, s.options)
	if listed := s.Get(e.ID); listed != nil {
		if !listed.target.Added {
			return nil, fmt.Errorf("the command line lists %s already", e.URL())
		}
		connection := server.Config
		connection.APIKey = cmp.Or(server.Access.APIKey, listed.target.Access.APIKey)
		if e.target.Target, err = target.New(connection); err != nil {
			return nil, err
		}
	}
	err = e.Detect(ctx)
	if err == nil {
		err = s.put(e)
	}
	if err != nil {
		e.target.Close()
		return nil, err
	}
	return e, nil
}

func (s *Endpoints) put(e *Endpoint) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	e.sent, e.traffic = &s.sent, &s.traffic
	switch i := s.index(e.ID); {
	case i >= 0:
		s.list[i].target.Close()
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
		s.list[i].target.Close()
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

// Recheck begins a look at each endpoint that is due one, and waits a moment for the quick ones.
func (s *Endpoints) Recheck() {
	const moment = 200 * time.Millisecond
	all := s.All()
	done := make(chan struct{}, len(all))
	for _, e := range all {
		s.rechecks.Go(func() {
			e.recheck(s.lifetime)
			done <- struct{}{}
		})
	}
	late := time.After(moment)
	for range all {
		select {
		case <-done:
		case <-late:
			return
		}
	}
}

// Close ends the rechecks, and closes the idle connections.
func (s *Endpoints) Close() {
	s.end()
	s.rechecks.Wait()
	for _, e := range s.All() {
		e.target.Close()
	}
}
