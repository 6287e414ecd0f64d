package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tokenmeter/internal/engine"
)

// dialing puts a function between the proxy and its upstream.
func dialing(via func(dial func() (net.Conn, error)) (net.Conn, error)) func(*Config) {
	return func(c *Config) {
		dial := c.Access.Transport.Dial
		c.Access.Transport.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			return via(func() (net.Conn, error) { return dial(ctx, network, address) })
		}
	}
}

// A resetConn has writes that fail, as after the peer has answered and hung up.
type resetConn struct {
	net.Conn
	reset *atomic.Bool
}

func (c resetConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if c.reset.Load() {
		return 0, syscall.EPIPE
	}
	return n, err
}

func TestARefusalOutranksTheWriteThatItBroke(t *testing.T) {
	var reset atomic.Bool
	test(t, func(w http.ResponseWriter, req *http.Request) {
		time.Sleep(ms)
		answering(http.StatusRequestEntityTooLarge, "too long")(w, req)
	}, func(r *rig) {
		reset.Store(true)
		same(r, "answer", r.post(textPath, wholeRequest), "too long")
		same(r, "status", r.recorded("http 0/ 0/").Status, http.StatusRequestEntityTooLarge)
	}, dialing(func(dial func() (net.Conn, error)) (net.Conn, error) {
		conn, err := dial()
		return resetConn{conn, &reset}, err
	}))
}

func TestAnUpstreamThatStartsLateIsSoonKnown(t *testing.T) {
	var up atomic.Bool
	test(t, uncounted(), func(r *rig) {
		time.Sleep(5 * time.Minute)
		up.Store(true)
		time.Sleep(2 * time.Second)
		r.post(textPath, streamRequest)
		r.recorded("ok 3/server 4/server")
		same(r, "labels", r.labels, []string{"m"})
		same(r, "advised", strings.Count(r.log.String(), "--api-key"), 1)
	}, dialing(func(dial func() (net.Conn, error)) (net.Conn, error) {
		if !up.Load() {
			return nil, syscall.ECONNREFUSED
		}
		return dial()
	}))
}

func TestAnEnginesOwnRoutesAreNotTakenForOthers(t *testing.T) {
	llamaCpp := engine.Engine{Name: "llama.cpp"}
	for _, tc := range []struct {
		engine                      engine.Engine
		path, request, answer, want string
	}{
		{llamaCpp, "/completions", wholeRequest, `{"content":"a","stop":true,"tokens_evaluated":3,"tokens_predicted":1}`, "llamacpp ok"},
		{llamaCpp, "/embeddings", `{"content":"a"}`, `[{"embedding":[[1]]}]`, ""},
		{engine.Engine{Name: "Ollama"}, "/api/embeddings", wholeRequest, `{"embedding":[1]}`, ""},
		{engine.Engine{Native: "sglang"}, "/generate", `{"text":"too large to read"}` + strings.Repeat(" ", 2<<20),
			`{"text":"a","meta_info":{"finish_reason":{"type":"stop"}}}`, "sglang ok"},
	} {
		t.Run(tc.path, func(t *testing.T) {
			test(t, answering(http.StatusOK, tc.answer), func(r *rig) {
				r.proxy.catalog.current.Load().engine.Engine = tc.engine
				same(r, "answer", r.post(tc.path, tc.request), tc.answer)
				var got string
				for _, e := range r.settled() {
					got += fmt.Sprint(e.Protocol, " ", e.Outcome)
				}
				same(r, "entries", got, tc.want)
			})
		})
	}
}

func TestARequestKeepsItsTrailers(t *testing.T) {
	test(t, func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.Trailer) }, func(r *rig) {
		resp, _ := r.raw("POST " + textPath + " HTTP/1.1\r\nHost: x\r\nTrailer: Sum\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\nSum: 7\r\n\r\n")
		defer resp.Body.Close()
		answer, _ := io.ReadAll(resp.Body)
		same(r, "trailers", string(answer), "map[Sum:[7]]")
	})
}

func TestAnEngineMayPauseForAnyTime(t *testing.T) {
	answer := textEvent("a") + finishEvent + doneEvent
	for name, http2 := range map[string]bool{"HTTP/1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			test(t, func(w http.ResponseWriter, req *http.Request) {
				for _, piece := range []string{textEvent("a"), finishEvent + doneEvent} {
					streaming(piece)(w, req)
					time.Sleep(2 * writeTimeout)
				}
			}, func(r *rig) {
				r.caller.Protocols = new(http.Protocols)
				r.caller.Protocols.SetHTTP1(!http2)
				r.caller.Protocols.SetUnencryptedHTTP2(http2)
				same(r, "answer", r.post(textPath, streamRequest), answer)
			})
		})
	}
}
