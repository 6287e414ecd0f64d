package transport

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"syscall"
	"testing"
	"time"
)

// socketPair connects over loopback, and returns once the kernel is stamping.
func socketPair(t *testing.T) (near *stampedConn, far *net.TCPConn) {
	t.Helper()
	t.Cleanup(holdStampsOn())
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	swept, ok := new(sweepers).adopt(must(net.Dial("tcp", listener.Addr().String())), nil)
	if !ok {
		t.Fatal("the socket cannot be swept")
	}
	near = &stampedConn{socket: swept}
	far = must(listener.Accept()).(*net.TCPConn)
	t.Cleanup(func() { near.Close(); far.Close() })

	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(ms) {
		must(far.Write([]byte("x")))
		must(near.Read(make([]byte, 1)))
		if _, arrival := near.times(); arrival.Kernel {
			return near, far
		}
	}
	t.Fatal("the kernel stamps no packet")
	return nil, nil
}

func TestNewArrival(t *testing.T) {
	zero := time.Now()
	for _, test := range []struct {
		name                             string
		now, stamp, due, at, uncertainty time.Duration
	}{
		{"a prompt read", 10 * ms, 10 * ms, 11 * ms, 10 * ms, 0},
		{"a late read of an old packet", 50 * ms, 10 * ms, 10 * ms, 10 * ms, 0},
		{"a late read with a fresh stamp", 50 * ms, 48 * ms, 10 * ms, 48 * ms, 38 * ms},
		{"a stamp from the future", 10 * ms, time.Minute, 10 * ms, 10 * ms, 0},
	} {
		got := newArrival(zero.Add(test.now), zero.Add(test.stamp), zero.Add(test.due))
		if want := (Arrival{zero.Add(test.at), true, test.uncertainty}); got != want {
			t.Errorf("%s: at %s, uncertainty %s", test.name, got.At.Sub(zero), got.Uncertainty)
		}
	}
	if got, want := newArrival(zero, time.Time{}, zero.Add(-4*ms)), (Arrival{zero, false, 4 * ms}); got != want {
		t.Errorf("with no stamp: got %+v", got)
	}
}

func TestLateReadCarriesThePacketsTime(t *testing.T) {
	socketPair(t)
	withHTTP2 := func(handler http.Handler) *httptest.Server {
		server := httptest.NewUnstartedServer(handler)
		server.EnableHTTP2 = true
		server.StartTLS()
		return server
	}
	for name, start := range map[string]func(http.Handler) *httptest.Server{"plain": httptest.NewServer, "TLS": httptest.NewTLSServer, "HTTP2": withHTTP2} {
		t.Run(name, func(t *testing.T) {
			proceed, written := make(chan struct{}), make(chan struct{})
			server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.(http.Flusher).Flush()
				<-proceed
				must(io.WriteString(w, "token"))
				w.(http.Flusher).Flush()
				close(written)
				<-r.Context().Done()
			}))
			defer server.Close()
			conn := must(poolFor(t, server, Options{HTTP2: server.EnableHTTP2}).Open(t.Context()))
			defer conn.Close()
			resp, err := conn.RoundTrip(t.Context(), get(server.URL))
			before := time.Now()
			close(proceed)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()

			<-written
			time.Sleep(100 * ms)
			reading := time.Now()
			must(resp.Body.Read(make([]byte, 16)))
			// Carrying a stamp over to the monotonic clock takes two readings, which
			// the scheduler can part; hence the slack.
			if got := conn.Arrival(); !got.Kernel || got.At.Before(before.Add(-50*ms)) || !got.At.Before(reading) {
				t.Errorf("kernel %t, at %s after the write began; the read began at %s", got.Kernel, got.At.Sub(before), reading.Sub(before))
			}
		})
	}
}

func TestSocketErrors(t *testing.T) {
	for _, test := range []struct {
		name  string
		cause func(near net.Conn, far *net.TCPConn) error
		want  error
	}{
		{"the peer closes", func(_ net.Conn, far *net.TCPConn) error { return far.Close() }, io.EOF},
		{"the peer resets", func(_ net.Conn, far *net.TCPConn) error { return errors.Join(far.SetLinger(0), far.Close()) }, syscall.ECONNRESET},
		{"we close", func(near net.Conn, _ *net.TCPConn) error { return near.Close() }, net.ErrClosed},
		{"a deadline", func(near net.Conn, _ *net.TCPConn) error { return near.SetReadDeadline(time.Now().Add(ms)) }, os.ErrDeadlineExceeded},
	} {
		t.Run(test.name, func(t *testing.T) {
			near, far := socketPair(t)
			if err := test.cause(near, far); err != nil {
				t.Fatal(err)
			}
			if n, err := near.Read(make([]byte, 8)); n != 0 || !errors.Is(err, test.want) {
				t.Errorf("got %d, %v; want %v", n, err, test.want)
			}
		})
	}
}

func TestStampedReadAllocatesNothing(t *testing.T) {
	near, far := socketPair(t)
	const runs = 100
	must(far.Write(make([]byte, runs+1)))
	buffer := make([]byte, 1)
	if allocations := testing.AllocsPerRun(runs, func() { must(near.Read(buffer)) }); allocations != 0 {
		t.Errorf("%v allocations a read", allocations)
	}
}
