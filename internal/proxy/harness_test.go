package proxy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"tokenmeter/internal/client"
	"tokenmeter/internal/count"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/anthropic"
	"tokenmeter/internal/wire/llamacpp"
	"tokenmeter/internal/wire/ollama"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/sglang"
	"tokenmeter/internal/wire/tgi"
	"tokenmeter/internal/wire/triton"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ms       = time.Millisecond
	textPath = "/v1/completions"
	// The prompt is three words, which the upstream's tokenize route counts as three tokens.
	wholeRequest  = `{"model":"m","prompt":"one two three"}`
	streamRequest = `{"model":"m","prompt":"one two three","stream":true}`
	usageRequest  = `{"model":"m","prompt":"one two three","stream":true,"stream_options":{"include_usage":true}}`

	finishEvent = `data: {"choices":[{"text":"","finish_reason":"stop"}]}` + "\n\n"
	usageEvent  = `data: {"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":2}}` + "\n\n"
	doneEvent   = "data: [DONE]\n\n"
)

func textEvent(text string) string { return `data: {"choices":[{"text":"` + text + `"}]}` + "\n\n" }

// A pipeListener makes connections in memory, which work under a fake clock and hold no bytes.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	close  func()
}

func newPipeListener() *pipeListener {
	l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	return l
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
func (l *pipeListener) Close() error   { l.close(); return nil }

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// A rig is a caller, the proxy and an upstream that lists the model m.
type rig struct {
	*testing.T
	proxy          *Proxy
	caller         *http.Transport
	front, back    *pipeListener
	stop, shutDown func()

	// tokenizeTime is how long the upstream takes to count. If negative, it cannot.
	tokenizeTime time.Duration
	answer       http.HandlerFunc
	// forgets has the upstream keep no body, and only count in asked those that ask for usage.
	forgets bool
	asked   int

	mu       sync.Mutex
	bodies   []string // that reached answer
	entries  []meter.Entry
	labels   []string
	faults   []string
	loadedBy []string // the models whose tokenizers were asked for
	log      bytes.Buffer
}

// test runs a test under the fake clock.
func test(t *testing.T, answer http.HandlerFunc, check func(*rig), changes ...func(*Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, front: newPipeListener(), back: newPipeListener(), answer: answer}
		engine := &http.Server{Handler: r}
		go engine.Serve(r.back) //nolint:errcheck // it ends when it is closed
		endpoint, err := client.ParseEndpoint("http://engine.test", nil)
		r.must(err)
		cfg := Config{
			Upstream: endpoint, Access: client.Access{Transport: transport.Options{Dial: r.back.dial}},
			Protocols: []wire.Protocol{
				openai.Chat{}, openai.Completions{}, anthropic.Messages{}, tgi.Protocol{}, sglang.Protocol{}, ollama.Chat{}, triton.HTTP{},
				openai.Embeddings{}, openai.Responses{}, llamacpp.Protocol{},
			},
			MaxBody: 1 << 20, MaxConnections: 1000, Sink: r, Log: slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelDebug})),
			Tokenizers: func(model string) count.Waterfall {
				r.locked(func() { r.loadedBy = append(r.loadedBy, model) })
				return nil
			},
		}
		for _, change := range changes {
			change(&cfg)
		}
		ctx, stop := context.WithCancel(t.Context())
		r.proxy, r.caller, r.stop = New(ctx, cfg), &http.Transport{DialContext: r.front.dial, DisableCompression: true}, stop
		served := make(chan error, 1)
		go func() { served <- r.proxy.Serve(ctx, r.front, 25*time.Second) }()
		r.shutDown = sync.OnceFunc(func() {
			stop()
			r.must(<-served)
		})
		defer func() {
			r.caller.CloseIdleConnections()
			r.shutDown()
			r.must(engine.Close())
			time.Sleep(time.Hour) // the upstream's handlers may be asleep
			same(r, "bytes still held", r.held(), 0)
		}()
		check(r)
	})
}

func (r *rig) held() int64 {
	room := r.proxy.room
	return room.bodies.used.Load() + room.prompts.used.Load() + room.answers.used.Load()
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rig) Write(p []byte) (n int, err error) {
	r.locked(func() { n, err = r.log.Write(p) })
	return n, err
}

func (r *rig) Record(e *meter.Entry, _, label string) {
	r.locked(func() { r.entries, r.labels = append(r.entries, *e), append(r.labels, label) })
}

func (r *rig) Fault(kind string) { r.locked(func() { r.faults = append(r.faults, kind) }) }

func (r *rig) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path == "/v1/models" {
		fmt.Fprint(w, `{"data":[{"id":"m","owned_by":"sglang"}]}`)
		return
	}
	body, _ := io.ReadAll(req.Body)
	switch {
	case req.URL.Path == "/workers", req.URL.Path == "/v1/version": // detection asks whether a router or NIM is in front
		http.NotFound(w, req)
	case req.URL.Path != "/tokenize" && r.forgets:
		r.locked(func() { r.asked += bytes.Count(body, []byte("include_usage")) })
		r.answer(w, req)
	case req.URL.Path != "/tokenize":
		r.locked(func() { r.bodies = append(r.bodies, string(body)) })
		req.Body = io.NopCloser(bytes.NewReader(body))
		r.answer(w, req)
	case r.tokenizeTime < 0:
		http.NotFound(w, req)
	default:
		time.Sleep(r.tokenizeTime)
		fmt.Fprintf(w, `{"tokens":[1%s]}`, strings.Repeat(",1", bytes.Count(body, []byte(" "))))
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func same[T any](r *rig, what string, got, want T) {
	r.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// open posts a body, with headers given as names and values.
func (r *rig) open(path, body string, header ...string) *http.Response {
	r.Helper()
	req, err := http.NewRequestWithContext(r.Context(), http.MethodPost, "http://proxy.test"+path, strings.NewReader(body))
	r.must(err)
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := r.caller.RoundTrip(req)
	r.must(err)
	return resp
}

func (r *rig) post(path, body string, header ...string) string {
	r.Helper()
	resp := r.open(path, body, header...)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	r.must(err)
	return string(answer)
}

// settled waits for every request to be recorded.
func (r *rig) settled() []meter.Entry {
	time.Sleep(2 * ledgerPatience)
	synctest.Wait()
	return r.entries
}

func (r *rig) entry() meter.Entry {
	r.Helper()
	if entries := r.settled(); len(entries) != 1 {
		r.Fatalf("%d entries, want one: %+v", len(entries), entries)
	}
	return r.entries[0]
}

// recorded checks the only entry's outcome and counts, as in "ok 3/server 2/estimate".
func (r *rig) recorded(want string) meter.Entry {
	r.Helper()
	e := r.entry()
	same(r, "entry", fmt.Sprintf("%s %d/%s %d/%s", e.Outcome, e.Input.N, e.Input.Source, e.Output.N, e.Output.Source), want)
	return e
}

// streaming sends each piece 10 ms after the last.
func streaming(pieces ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, piece := range pieces {
			time.Sleep(10 * ms)
			fmt.Fprint(w, piece)
			_ = http.NewResponseController(w).Flush()
		}
	}
}

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func passthrough(c *Config) { c.Passthrough = true }
