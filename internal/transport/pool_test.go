package transport

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pipes is a network on which a connection takes 5 ms to open.
type pipes struct {
	mu  sync.Mutex
	far []net.Conn
}

func newPipePool(t *testing.T) (*Pool, *pipes) {
	network := new(pipes)
	pool := NewPool("http", "server.test:80", Options{Dial: func(context.Context, string, string) (net.Conn, error) {
		time.Sleep(5 * ms)
		near, far := net.Pipe()
		network.mu.Lock()
		defer network.mu.Unlock()
		network.far = append(network.far, far)
		return near, nil
	}})
	t.Cleanup(pool.Close)
	return pool, network
}

func TestPoolHasNoCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, network := newPipePool(t)
		for range 2 {
			var held []*Conn
			for range 300 {
				held = append(held, must(pool.Get(t.Context())))
			}
			for _, conn := range held {
				pool.Put(conn)
			}
		}
		if len(network.far) != 300 {
			t.Errorf("opened %d connections for two rounds of 300", len(network.far))
		}
	})
}

func TestOpeningBelongsToTheFirstRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, _ := newPipePool(t)
		pool.PutUnused(must(pool.Get(t.Context())))
		conn := must(pool.Get(t.Context()))
		if took, fresh := conn.Opening(); took != 5*ms || !fresh || conn.MayBeStale() {
			t.Errorf("unused: took %s, fresh %t, may be stale %t", took, fresh, conn.MayBeStale())
		}
		time.Sleep(2 * time.Second)
		if !conn.MayBeStale() {
			t.Error("an old connection cannot be stale")
		}
		pool.Put(conn)
		if _, fresh := conn.Opening(); fresh {
			t.Error("a used connection is fresh")
		}
	})
}

func TestGetPassesOverAConnectionThatIsClosing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, network := newPipePool(t)
		conn := must(pool.Get(t.Context()))
		go func() {
			must(http.ReadRequest(bufio.NewReader(network.far[0])))
			must(io.WriteString(network.far[0], "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"))
		}()
		resp, err := conn.RoundTrip(t.Context(), get("http://server.test/"))
		if err != nil {
			t.Fatal(err)
		}
		// Leaving the body unread holds the connection in the moment before its close.
		defer resp.Body.Close()
		pool.Put(conn)
		got := must(pool.Get(t.Context()))
		defer got.Close()
		if got == conn {
			t.Error("got the connection that the server said it would close")
		}
	})
}

func TestGivingUpReuse(t *testing.T) {
	for _, test := range []struct {
		kept, letdowns int
		reusing        bool
	}{{2, 2, true}, {3, 3, false}, {100, 5, true}, {100, 6, false}} {
		synctest.Test(t, func(t *testing.T) {
			pool, _ := newPipePool(t)
			for range test.kept {
				pool.Put(must(pool.Get(t.Context())))
			}
			for range test.letdowns {
				pool.NoteLetdown()
			}
			conn := must(pool.Get(t.Context()))
			pool.Put(conn)
			if open := conn.link.Available() > 0; pool.Reusing() != test.reusing || open != test.reusing {
				t.Errorf("%+v: reusing %t, left open %t", test, pool.Reusing(), open)
			}
		})
	}
}

func TestRefillReplacesIdleConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, _ := newPipePool(t)
		old := must(pool.Get(t.Context()))
		pool.Put(old)
		if slowest := pool.Refill(t.Context(), 200); slowest != 5*ms || len(pool.idle) != 200 || old.link.Available() > 0 {
			t.Errorf("slowest %s, %d idle, the old one has room for %d", slowest, len(pool.idle), old.link.Available())
		}
	})
}

func TestOpeningHasADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool("http", "server.test:80", Options{Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}})
		start := time.Now()
		if _, err := pool.Open(t.Context()); err == nil || !strings.Contains(err.Error(), "server.test:80 within 10s") {
			t.Errorf("got %v", err)
		}
		pool.Refill(t.Context(), 1000)
		if took := time.Since(start); took != 2*ConnectTimeout {
			t.Errorf("one Open and one Refill took %s", took)
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, err := pool.Open(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("interrupted: got %v", err)
		}
	})
}

func TestRoomForConnections(t *testing.T) {
	RaiseFileLimit(10)
	if room := RoomForConnections(); room < 10 || room > maxConnections {
		t.Errorf("room for %d", room)
	}
}
