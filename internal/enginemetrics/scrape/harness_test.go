package scrape

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"tokenmeter/internal/client"
	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/transport"
)

const (
	key     = "CANARY-123"
	running = "vllm:num_requests_running{model_name=\"m\"} 3\n"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// routes maps a path, or "*" for any other, to its handler.
type routes map[string]http.HandlerFunc

// A site is a server in memory, which notes what it is asked. It is its own listener.
type site struct {
	conns chan net.Conn

	mu     sync.Mutex
	routes routes // nil while it is down
	asked  []string
	dials  int
}

// open returns a site, and the target that a URL names there.
func open(t *testing.T, url string, routes routes) (*site, *Target) {
	t.Helper()
	s := &site{conns: make(chan net.Conn, 1), routes: routes}
	server := &http.Server{Handler: s}
	go func() { _ = server.Serve(s) }()
	target := newTarget(t, url, transport.Options{Dial: s.dial})
	t.Cleanup(func() {
		target.Close()
		server.Close()
	})
	return s, target
}

func newTarget(t testing.TB, url string, options transport.Options) *Target {
	t.Helper()
	endpoint, err := client.ParseEndpoint(url, nil)
	if err != nil {
		t.Fatal(err)
	}
	table, err := enginemetrics.NewTable(nil)
	if err != nil {
		t.Fatal(err)
	}
	return New(endpoint, client.Access{APIKey: key, Transport: options}, table)
}

func (s *site) dial(context.Context, string, string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dials++; s.routes == nil {
		return nil, syscall.ECONNREFUSED
	}
	near, far := net.Pipe()
	s.conns <- far
	return near, nil
}

func (s *site) Accept() (net.Conn, error) {
	if conn, ok := <-s.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (s *site) Close() error   { close(s.conns); return nil }
func (s *site) Addr() net.Addr { return &net.TCPAddr{} }

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.asked = append(s.asked, r.URL.Path)
	handlers := []http.HandlerFunc{s.routes[r.URL.Path], s.routes["*"], http.NotFound}
	down := s.routes == nil
	s.mu.Unlock()
	if down {
		panic(http.ErrAbortHandler)
	}
	handlers[slices.IndexFunc(handlers, func(h http.HandlerFunc) bool { return h != nil })](w, r)
}

func (s *site) become(routes routes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.routes = routes
}

func (s *site) timesAsked(path string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, asked := range s.asked {
		if asked == path {
			n++
		}
	}
	return n
}

// text answers with a body, and headers as names and values in turn.
func text(body string, header ...string) http.HandlerFunc {
	return status(http.StatusOK, body, header...)
}

func status(code int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}
}

// raw writes a response as it is, and hangs up.
func raw(response string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, response)
			conn.Close()
		}
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func listing(model, owner string) http.HandlerFunc {
	return text(fmt.Sprintf(`{"data":[{"id":%q,"owned_by":%q}]}`, model, owner))
}
