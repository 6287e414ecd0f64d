package kube

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/nettest"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
)

// podPort is what listens in the mock's pod. The mock speaks only SPDY, so each Dial falls back;
// the interop suite covers WebSockets.
type podPort func(stream io.ReadWriteCloser) error

func (p podPort) PortForward(_ context.Context, _, _ string, _ int32, stream io.ReadWriteCloser) error {
	return p(stream)
}

func startWithPort(t *testing.T, port podPort) *Job {
	t.Helper()
	return newMock(t, routes{spdyRoute: func(w http.ResponseWriter, r *http.Request) {
		portforward.ServePortForward(w, r, port, "pod", "", nil, time.Minute, time.Minute, portforward.SupportedProtocols)
	}}).start(t)
}

func dial(t *testing.T, job *Job) net.Conn {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // the stream must outlast it
	conn, err := job.Dial(ctx, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestStreamBehavesAsANetConn(t *testing.T) {
	podEnds := make(chan net.Conn, 1)
	job := startWithPort(t, func(stream io.ReadWriteCloser) error {
		near, far := net.Pipe()
		podEnds <- far
		go func() {
			defer near.Close()
			_, _ = io.Copy(near, stream)
		}()
		_, _ = io.Copy(stream, near)
		return nil
	})
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		ours, err := job.Dial(t.Context(), 0)
		if err != nil {
			return nil, nil, nil, err
		}
		theirs := <-podEnds
		return ours, theirs, func() { ours.Close(); theirs.Close() }, nil
	})
}

func TestLastBytesArriveInBothDirections(t *testing.T) {
	payload := bytes.Repeat([]byte("0123456789"), 100_000)
	conn := dial(t, startWithPort(t, func(stream io.ReadWriteCloser) error {
		_, err := stream.Write(payload)
		return err
	}))
	time.Sleep(100 * time.Millisecond) // the pod ends first
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, payload) {
		t.Errorf("read %d of %d bytes: %v", len(got), len(payload), err)
	}

	received := make(chan []byte)
	conn = dial(t, startWithPort(t, func(stream io.ReadWriteCloser) error {
		got, err := io.ReadAll(stream)
		received <- got
		return err
	}))
	_, err := conn.Write(payload)
	conn.Close()
	if got := <-received; err != nil || !bytes.Equal(got, payload) {
		t.Errorf("the pod got %d of %d bytes: %v", len(got), len(payload), err)
	}
}

func TestClosedPortDoesNotSpoilTheNextDial(t *testing.T) {
	var listening atomic.Bool
	job := startWithPort(t, func(stream io.ReadWriteCloser) error {
		if !listening.Swap(true) {
			return errors.New("connection refused \x1b[2J" + testSecret)
		}
		_, err := stream.Write([]byte("hello"))
		return err
	})
	conn, err := job.Dial(t.Context(), 0)
	if err == nil {
		defer conn.Close()
		_, err = io.ReadAll(conn)
	}
	wantError(t, err, "connection refused")
	if got, err := io.ReadAll(dial(t, job)); string(got) != "hello" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDialEndsWithItsContext(t *testing.T) {
	for _, route := range []string{webSocketRoute, spdyRoute} {
		ctx, cancel := context.WithCancel(t.Context())
		job := newMock(t, routes{route: func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			<-r.Context().Done()
		}}).start(t)
		if _, err := job.Dial(ctx, 0); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", route, err)
		}
	}
}

func TestDialQuotesARefusal(t *testing.T) {
	_, err := newMock(t, nil).start(t).Dial(t.Context(), 0)
	wantError(t, err, "pod-0", "404: pod not found")
}

func TestClosingTheJobEndsItsStreams(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Run("job", func(t *testing.T) {
		job := startWithPort(t, func(stream io.ReadWriteCloser) error {
			_, err := io.Copy(io.Discard, stream)
			return err
		})
		conn := dial(t, job)
		job.Close()
		if _, err := conn.Read(make([]byte, 1)); err == nil {
			t.Error("the stream is still open")
		}
		if _, err := job.Dial(t.Context(), 0); !errors.Is(err, net.ErrClosed) {
			t.Errorf("a later Dial gave %v", err)
		}
	})
	// The mock's side lingers there for a second if its goodbye finds our socket closed, and waits
	// for the second stream of a Dial that we gave up.
	goleak.VerifyNone(t, before, goleak.IgnoreTopFunction("github.com/moby/spdystream.(*Connection).shutdown"),
		goleak.IgnoreTopFunction("k8s.io/cri-streaming/pkg/streaming/portforward.(*httpStreamHandler).monitorStreamPair"))
}
