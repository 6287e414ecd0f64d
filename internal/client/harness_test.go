package client

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ms = time.Millisecond
	// dialTime is how long a connection to a mock takes to open.
	dialTime = 7 * ms
	timeout  = 30 * time.Second

	streamHeader = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
	finishEvent  = `data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}` + "\n\n"
	doneEvent    = "data: [DONE]\n\n"
)

func delta(fields string) string {
	return `data: {"choices":[{"index":0,"delta":{` + fields + `}}]}` + "\n\n"
}
func text(content string) string { return delta(`"content":"` + content + `"`) }

func usage(input, output int) string {
	return fmt.Sprintf(`data: {"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\n", input, output)
}

// A peer is the server's side of one request.
type peer struct {
	net.Conn
	request  *http.Request
	body     string
	received time.Time
	gone     bool
}

// A step is something that a server does in answer to a request.
type step func(*peer)

// A script is a whole answer.
type script []step

func raw(bytes string) step {
	return func(p *peer) {
		_, err := io.WriteString(p, bytes)
		p.gone = err != nil
	}
}

func chunk(data string) step { return raw(fmt.Sprintf("%x\r\n%s\r\n", len(data), data)) }

// until waits for a number of milliseconds after the request.
func until(millis int) step {
	return func(p *peer) { time.Sleep(time.Until(p.received.Add(time.Duration(millis) * ms))) }
}

func at(millis int, data string) step { return script{until(millis), chunk(data)}.play }

func hangUp(p *peer) { p.Close() }

// hold says nothing more until the client leaves.
func hold(p *peer) { _, _ = io.Copy(io.Discard, p) }

func forever(pause time.Duration, data string) step {
	return func(p *peer) {
		for send := chunk(data); !p.gone; send(p) {
			time.Sleep(pause)
		}
	}
}

func endBody(p *peer) { chunk("")(p) }

func (s script) play(p *peer) {
	for _, step := range s {
		step(p)
	}
}

// begun is a stream that ends however its steps end it.
func begun(steps ...step) script { return append(script{raw(streamHeader)}, steps...) }

// stream ends cleanly after its steps.
func stream(steps ...step) script {
	return append(begun(steps...), chunk(finishEvent), chunk(doneEvent), endBody)
}

func whole(status int, body string) step {
	return raw(fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s", status, len(body), body))
}

// A mock is a server in memory. It answers each request with its next script, and
// then keeps to the last.
type mock struct {
	scripts         []script
	dials, requests atomic.Int64
}

func (m *mock) dial(context.Context, string, string) (net.Conn, error) {
	time.Sleep(dialTime)
	m.dials.Add(1)
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		for reader := bufio.NewReader(far); ; {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			body, _ := io.ReadAll(request.Body) // a failure shows in the next read
			script := m.scripts[min(int(m.requests.Add(1)), len(m.scripts))-1]
			script.play(&peer{Conn: far, request: request, body: string(body), received: time.Now()})
		}
	}()
	return near, nil
}

func newClient(t *testing.T, url string, access Access) *Client {
	t.Helper()
	endpoint, err := ParseEndpoint(url, nil)
	if err != nil {
		t.Fatal(err)
	}
	server := NewServer(endpoint, access)
	t.Cleanup(server.Close)
	return &Client{Server: server, Protocol: openai.Chat{}, Timeout: timeout}
}

// serve needs the fake clock.
func serve(t *testing.T, scripts ...script) (*Client, *mock) {
	t.Helper()
	m := &mock{scripts: scripts}
	t.Cleanup(func() { time.Sleep(time.Hour) }) // the clock stops with the test, and scripts may be asleep
	return newClient(t, "http://server.test", Access{Transport: transport.Options{Dial: m.dial}}), m
}

func request() wire.Request {
	return wire.Request{Model: "m", Prompt: "What is two and two?", MaxTokens: 500, Stream: true}
}

func send(ctx context.Context, c *Client) *Result {
	result, _ := c.Do(ctx, new(request()), func() bool { return true })
	return result
}
