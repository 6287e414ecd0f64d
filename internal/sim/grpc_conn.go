package sim

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"
)

// maxUnreadMessages bounds the stamps that one call keeps.
const maxUnreadMessages = 1 << 14

// grpcConn knows when each message of each call came and went. grpc-go cannot say:
// it reads and writes on goroutines of its own, some time from the handler's calls.
type grpcConn struct {
	net.Conn
	socket socket
	unbind func() bool

	// What was read before the connection was known to be HTTP/2.
	early   []byte
	earlyAt stamp

	// Only grpc-go's reader uses the first, and only its writer the others.
	in      frameScanner
	out     frameScanner
	leaving []*callClock

	closeWhenIdle atomic.Bool

	mu    sync.Mutex
	calls map[uint32]*callClock // by HTTP/2 stream
}

// newGRPCConn closes the connection when ctx ends, because grpc-go would wait for
// one that has sent nothing yet.
func newGRPCConn(ctx context.Context, conn *stampedConn, early []byte) *grpcConn {
	return &grpcConn{
		Conn:    conn.Conn,
		socket:  conn.socket,
		unbind:  context.AfterFunc(ctx, func() { _ = conn.Close() }),
		early:   early,
		earlyAt: conn.takeArrival(),
		in:      frameScanner{skip: len(http2Preface)},
		calls:   map[uint32]*callClock{},
	}
}

func (c *grpcConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}

// grpcPeer carries a connection through grpc-go, which tells a call only its address.
type grpcPeer struct {
	net.Addr
	conn *grpcConn
}

func (c *grpcConn) RemoteAddr() net.Addr { return grpcPeer{c.Conn.RemoteAddr(), c} }

func (c *grpcConn) Read(p []byte) (n int, err error) {
	at := c.earlyAt
	if len(c.early) > 0 {
		n = copy(p, c.early)
		c.early = c.early[n:]
	} else {
		n, at, err = c.socket.read(p)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for rest := p[:n]; len(rest) > 0; {
		var data []byte
		data, rest, _ = c.in.next(rest, at)
		if call := c.calls[c.in.stream()]; call != nil {
			call.receive(data, c.in.began)
		}
	}
	return n, err
}

func (c *grpcConn) Write(p []byte) (int, error) {
	idle := c.scanOutput(p)
	n, at, err := c.socket.write(p)
	if err != nil {
		at = time.Time{}
	}
	for _, call := range c.leaving {
		call.left <- at
	}
	if idle && c.closeWhenIdle.Load() {
		_ = c.Close() // the client may have closed it first
	}
	return n, err
}

// scanOutput lists the calls that have a message ending in p, and reports whether
// p ends the connection's last call.
func (c *grpcConn) scanOutput(p []byte) (idle bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leaving = c.leaving[:0]
	for len(p) > 0 {
		data, rest, complete := c.out.next(p, stamp{})
		p = rest
		if call := c.calls[c.out.stream()]; call != nil {
			if _, ended := call.out.count(data); ended > 0 && call.state.CompareAndSwap(messageQueued, messageLeaving) {
				c.leaving = append(c.leaving, call)
			}
		}
		if complete && c.out.is(frameHeaders, flagEnd) {
			delete(c.calls, c.out.stream())
			idle = len(c.calls) == 0
		}
	}
	return idle
}

// The states of a call's outgoing message.
const (
	messageNone int32 = iota
	messageQueued
	messageLeaving
)

// callClock holds the times of one call's messages.
type callClock struct {
	conn *grpcConn

	// These are guarded by conn.mu.
	in, out  messageCounter
	arrivals []stamp // of the messages that the handler has not taken
	overrun  bool    // one was dropped, so no later one can be matched

	state atomic.Int32
	left  chan time.Time // receives once for each messageLeaving; zero if the write failed
}

type callClockKey struct{}

// startCallClock runs on grpc-go's reader, which has no buffer, so the latest frame
// is the one that opened the call.
func startCallClock(ctx context.Context, _ *tap.Info) (context.Context, error) {
	client, _ := peer.FromContext(ctx)
	c := client.Addr.(grpcPeer).conn
	stream, call := c.in.stream(), &callClock{conn: c, left: make(chan time.Time, 1)}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls[stream] = call
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.calls, stream)
	})
	return context.WithValue(ctx, callClockKey{}, call), nil
}

func (c *callClock) receive(data []byte, at stamp) {
	begun, _ := c.in.count(data)
	c.overrun = c.overrun || len(c.arrivals)+begun > maxUnreadMessages
	for ; begun > 0 && !c.overrun; begun-- {
		c.arrivals = append(c.arrivals, at)
	}
}

// takeArrival returns when the message that was just received began to arrive. The
// call's headers do not count, as a stream may be opened long before it is used.
func (c *callClock) takeArrival() stamp {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	if len(c.arrivals) == 0 {
		return stamp{at: time.Now()}
	}
	arrival := c.arrivals[0]
	c.arrivals = c.arrivals[1:]
	return arrival
}

// timeSend runs send, which hands grpc-go one message, and returns the time just
// before its write, or zero if it never left. Sends must take turns.
func (c *callClock) timeSend(ctx context.Context, send func() error) time.Time {
	c.state.Store(messageQueued)
	if send() == nil {
		select {
		case at := <-c.left:
			return at
		case <-ctx.Done():
		}
	}
	if c.state.CompareAndSwap(messageQueued, messageNone) {
		return time.Time{}
	}
	// A client may read its last message and leave before the write has returned.
	return <-c.left
}
