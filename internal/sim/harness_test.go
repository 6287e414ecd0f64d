package sim

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"
)

const (
	ms         = time.Millisecond
	chatPath   = "/v1/chat/completions"
	textPath   = "/v1/completions"
	streamPath = "/generate_stream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pipeListener makes in-memory connections, which work under a fake clock.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

func (l *pipeListener) dial() (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

type logBuffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

// rig is a running server with a client.
type rig struct {
	t      *testing.T
	dial   func() (net.Conn, error)
	client *http.Client
	header http.Header
	log    logBuffer
	stop   func() error
}

func startInMemory(t *testing.T, cfg Config) *rig {
	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	return start(t, cfg, listener, listener.dial)
}

// startOnLoopback runs an engine that never sleeps.
func startOnLoopback(t *testing.T, cfg Config) *rig {
	t.Helper()
	listener, err := Listen(t.Context(), "127.0.0.1:0")
	must(t, err)
	cfg.TTFT, cfg.ITL = 0, 0
	return start(t, cfg, listener, func() (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) })
}

func start(t *testing.T, cfg Config, listener net.Listener, dial func() (net.Conn, error)) *rig {
	t.Helper()
	r := &rig{t: t, dial: dial, header: http.Header{}}
	if cfg.Log == nil {
		cfg.Log = &r.log
	}
	server, err := New(cfg)
	must(t, err)
	r.client = &http.Client{Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return dial() },
	}}

	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	r.stop = sync.OnceValue(func() error {
		cancel()
		defer r.client.CloseIdleConnections()
		return <-served
	})
	t.Cleanup(func() { _ = r.stop() })
	return r
}

// timings stops the server and returns its log.
func (r *rig) timings() []Timing {
	r.t.Helper()
	must(r.t, r.stop())
	return r.logged()
}

func (r *rig) logged() []Timing {
	r.t.Helper()
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	var timings []Timing
	for line := range bytes.Lines(r.log.data.Bytes()) {
		var timing Timing
		must(r.t, json.Unmarshal(line, &timing))
		timings = append(timings, timing)
	}
	return timings
}

type event struct {
	at   time.Duration
	data string
}

func (e event) output() string {
	for _, path := range []string{
		"choices.0.delta.content", "choices.0.delta.reasoning_content", "choices.0.text", "token.text",
		"delta", "delta.text", "delta.thinking", "content", "message.content", "message.thinking", "response", "thinking", "output.text",
	} {
		if text := gjson.Get(e.data, path).Str; text != "" {
			return text
		}
	}
	return ""
}

type reply struct {
	status int
	header http.Header
	body   string
	events []event
	opened time.Duration // when the headers came
	took   time.Duration
	err    error
}

func (r reply) get(path string) string { return gjson.Get(r.body, path).String() }

// fromEnd returns a field of an event, counting the last as 1.
func (r reply) fromEnd(n int, path string) string {
	return gjson.Get(r.events[len(r.events)-n].data, path).String()
}

// final returns a field of the last event that has it, or else of the body.
func (r reply) final(path string) string {
	for _, e := range slices.Backward(r.events) {
		if value := gjson.Get(e.data, path); value.Exists() && value.Raw != "[]" {
			return value.String()
		}
	}
	return r.get(path)
}

// outputs returns the times of the events that held output, and their text.
func (r reply) outputs() (times []time.Duration, text string) {
	for _, e := range r.events {
		output := e.output()
		if gjson.Get(e.data, "meta_info").Exists() { // SGLang repeats the text so far
			output = strings.TrimPrefix(gjson.Get(e.data, "text").Str, text)
		}
		if output != "" {
			times, text = append(times, e.at), text+output
		}
	}
	return times, text
}

func (r reply) outputTimes() []time.Duration {
	times, _ := r.outputs()
	return times
}

func (r *rig) post(path, body string) reply {
	return r.do(r.t.Context(), http.MethodPost, path, body)
}

func (r *rig) postFor(limit time.Duration, path, body string) reply {
	ctx, cancel := context.WithTimeout(r.t.Context(), limit)
	defer cancel()
	return r.do(ctx, http.MethodPost, path, body)
}

// postAll sends the bodies concurrently, one every interval.
func (r *rig) postAll(interval time.Duration, path string, bodies ...string) []reply {
	replies := make([]reply, len(bodies))
	var wg sync.WaitGroup
	for i, body := range bodies {
		wg.Go(func() { replies[i] = r.post(path, body) })
		time.Sleep(interval)
	}
	wg.Wait()
	return replies
}

func (r *rig) do(ctx context.Context, method, path, body string) reply {
	req, err := http.NewRequestWithContext(ctx, method, "http://sim"+path, strings.NewReader(body))
	if err != nil {
		return reply{err: err}
	}
	req.Header = r.header.Clone()
	sent := time.Now()
	resp, err := r.client.Do(req)
	if err != nil {
		return reply{err: err}
	}
	defer func() { _ = resp.Body.Close() }()

	got := reply{status: resp.StatusCode, header: resp.Header, opened: time.Since(sent)}
	var whole strings.Builder
	lines := bufio.NewScanner(io.TeeReader(resp.Body, &whole))
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok || resp.Header.Get("Content-Type") == "application/x-ndjson" {
			got.events = append(got.events, event{time.Since(sent), data})
		}
	}
	got.body, got.took, got.err = whole.String(), time.Since(sent), lines.Err()
	return got
}

// ask returns a body that every route understands but Triton's and SGLang's.
func ask(prompt string, tokens int, stream bool) string {
	body := object{
		"prompt": prompt, "inputs": prompt, "input": prompt, "messages": []object{{"role": "user", "content": prompt}},
		"max_tokens": tokens, "max_output_tokens": tokens, "max_new_tokens": tokens, "options": object{"num_predict": tokens},
		"stream": stream, "temperature": 0,
		"parameters": object{"max_new_tokens": tokens, "details": true, "return_full_text": false},
	}
	if stream {
		body["stream_options"] = object{"include_usage": true}
	}
	return string(encodeJSON(body))
}

// askPlainly returns a streamed completion that even a strict engine takes.
func askPlainly(prompt string, tokens int) string {
	return string(encodeJSON(object{"prompt": prompt, "max_tokens": tokens, "stream": true}))
}

func words(word string, n int) string { return strings.Repeat(word+" ", n) }

// steadyConfig has a TTFT of 200 ms and 20 ms a token.
func steadyConfig() Config {
	cfg := DefaultConfig()
	cfg.TTFT, cfg.ITL = 200*ms, 20*ms
	return cfg
}

func millis(counts ...int) (durations []time.Duration) {
	for _, count := range counts {
		durations = append(durations, time.Duration(count)*ms)
	}
	return durations
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
