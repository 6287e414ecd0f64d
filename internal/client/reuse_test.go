package client

import (
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/transport"
)

func healthy() script { return stream(at(100, text("a"))) }

func TestConnectionsAreReused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := serve(t, healthy(), script{whole(503, "busy")}, healthy())
		send(t.Context(), c)
		send(t.Context(), c)
		checkFigures(t, &send(t.Context(), c).Record, figures{meter.TTFT: 100, meter.ConnectTime: undefined})
		if dials := m.dials.Load(); dials != 1 {
			t.Errorf("%d connections", dials)
		}
	})
}

func TestGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := serve(t, healthy())
		if _, sent := c.Do(t.Context(), new(request()), func() bool { return false }); sent || m.requests.Load() != 0 || m.dials.Load() != 1 {
			t.Errorf("a shut gate: sent %t, %d requests on %d connections", sent, m.requests.Load(), m.dials.Load())
		}
		// The wait is in no latency, and does not use up the timeout.
		due := time.Now().Add(2 * timeout)
		result, _ := c.Do(t.Context(), new(request()), func() bool { time.Sleep(time.Until(due)); return true })
		checkFigures(t, &result.Record, figures{meter.TTFT: 100, meter.ConnectTime: 7})
		if !result.Started.Equal(due) || m.dials.Load() != 1 {
			t.Errorf("started %s late, on connection %d", result.Started.Sub(due), m.dials.Load())
		}
	})
}

func TestResendIsTimedOnTheAnsweredAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := serve(t, healthy(), script{until(30), hangUp}, healthy())
		send(t.Context(), c)
		began := time.Now()
		result := send(t.Context(), c)
		checkFigures(t, &result.Record, figures{meter.TTFT: 100, meter.E2E: 100, meter.ConnectTime: 7})
		if lost := 30*ms + dialTime; !result.Record.Resent || result.Reconnecting != lost || result.Started.Sub(began) != lost {
			t.Errorf("resent %t, reconnecting %s, started after %s", result.Record.Resent, result.Reconnecting, result.Started.Sub(began))
		}
	})
}

func TestResendIsNoRetry(t *testing.T) {
	for _, test := range []struct {
		name     string
		script   script // on a reused connection, and ever after
		outcome  meter.Outcome
		attempts int64
	}{
		{"only once", script{hangUp}, meter.Connect, 2},
		{"not after a byte of the response", script{raw("H"), hangUp}, meter.Malformed, 1},
		{"not after the header", begun(hangUp), meter.Truncated, 1},
		{"not when the server died at work", script{until(5000), hangUp}, meter.Connect, 1},
		{"not after a timeout", script{hold}, meter.Timeout, 1},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, m := serve(t, healthy(), test.script)
				send(t.Context(), c)
				r := send(t.Context(), c).Record
				if attempts := m.requests.Load() - 1; r.Outcome != test.outcome || r.Error == "" || attempts != test.attempts || r.Resent != (attempts == 2) {
					t.Errorf("%s (%s) after %d attempts, resent %t", r.Outcome, r.Error, attempts, r.Resent)
				}
			})
		})
	}
}

func TestAResetStreamIsNotResent(t *testing.T) {
	var calls atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, `{"choices":[{"text":"a","finish_reason":"stop"}]}`)
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()

	c := newClient(t, server.URL, Access{Transport: transport.Options{HTTP2: true}})
	send(t.Context(), c)
	if r := send(t.Context(), c).Record; r.Outcome != meter.Truncated || r.Resent || r.Connect != nil {
		t.Errorf("got %+v, want a truncated request on the first connection", r)
	}
}

func TestServersThatSpoilConnections(t *testing.T) {
	const requests = 50
	answer := chunk(text("a") + finishEvent + doneEvent)
	closing := raw("HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n")
	for _, test := range []struct {
		name   string
		script script
		resent int
		lost   time.Duration // besides connecting
	}{
		{"closes on the next request", append(healthy(), func(p *peer) { _, _ = p.Read(make([]byte, 1)) }, hangUp), 3, 0},
		{"never ends the body after [DONE]", begun(until(100), answer, hold), 0, 5 * drainWait},
		{"says that it will close", script{closing, until(100), answer, until(120), endBody, hangUp}, 0, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, _ := serve(t, test.script)
				began, resent := time.Now(), 0
				for range requests {
					r := &send(t.Context(), c).Record
					checkFigures(t, r, figures{meter.TTFT: 100, meter.E2E: 100})
					if r.Resent {
						resent++
					}
				}
				if lost := time.Since(began) - requests*(100*ms+dialTime); resent != test.resent || lost != test.lost {
					t.Errorf("resent %d and lost %s, want %d and %s", resent, lost, test.resent, test.lost)
				}
			})
		})
	}
}

func TestIdleTimeoutIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := serve(t, append(healthy(), func(p *peer) { _ = p.SetReadDeadline(time.Now().Add(5 * time.Second)) }))
		for i := range 30 {
			time.Sleep(5*time.Second + time.Duration(i%3-1)*ms)
			checkFigures(t, &send(t.Context(), c).Record, figures{meter.TTFT: 100})
		}
	})
}

func TestDroppedStreamsLeaveNothing(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	synctest.Test(t, func(t *testing.T) {
		const streams = 10_000
		// The server drops every other stream, and our timeout the rest.
		var dropped bool
		c, _ := serve(t, begun(chunk(text("a")), func(p *peer) {
			if dropped = !dropped; dropped {
				p.Close()
			}
		}))
		before, outcomes := heap(), map[meter.Outcome]int{}
		for range streams {
			outcomes[send(t.Context(), c).Record.Outcome]++
			synctest.Wait()
		}
		if outcomes[meter.Truncated] != streams/2 || outcomes[meter.Timeout] != streams/2 {
			t.Errorf("outcomes %v", outcomes)
		}
		if grown := heap() - before; grown > 200*streams {
			t.Errorf("the heap grew by %d bytes", grown)
		}
	})
}
