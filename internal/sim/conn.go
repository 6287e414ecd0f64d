package sim

import (
	"context"
	"net"
	"sync"
	"time"
)

// Listen opens a TCP listener on which even the earliest request has a kernel
// stamp. Serve takes any listener, but can ask for stamps only once it runs.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	requestStamps(listener)
	return listener, nil
}

// stampingListener hands out connections that know when their bytes came and went.
type stampingListener struct{ net.Listener }

func (l stampingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &stampedConn{Conn: conn, socket: newSocket(conn)}, nil
}

// stamp is when some bytes arrived.
type stamp struct {
	at     time.Time
	kernel bool // false if it is only the time of the read
}

// socket reads and writes, and tells the time of each as well as the system allows.
type socket interface {
	read(p []byte) (int, stamp, error)
	// write returns the time just before the last of p was handed over.
	write(p []byte) (int, time.Time, error)
}

// clockSocket is the socket of any connection that has no kernel stamps.
type clockSocket struct{ conn net.Conn }

func (s clockSocket) read(p []byte) (int, stamp, error) {
	n, err := s.conn.Read(p)
	return n, stamp{at: time.Now()}, err
}

func (s clockSocket) write(p []byte) (int, time.Time, error) {
	at := time.Now()
	n, err := s.conn.Write(p)
	return n, at, err
}

// stampedConn is an HTTP/1 connection, which carries one request at a time.
type stampedConn struct {
	net.Conn
	socket socket

	// Only the goroutine that serves the connection uses these two.
	lastWrite     time.Time
	closeWhenIdle bool

	// net/http reads on another goroutine while a handler runs.
	mu      sync.Mutex
	arrival stamp // of the first byte since takeArrival; zero before it
}

func (c *stampedConn) Read(p []byte) (int, error) {
	c.mu.Lock()
	if c.arrival.at.IsZero() && len(p) > 1 {
		// A read of several packets carries the stamp of the newest, and a request
		// begins with the oldest.
		p = p[:1]
	}
	c.mu.Unlock()

	n, arrival, err := c.socket.read(p)

	c.mu.Lock()
	defer c.mu.Unlock()
	if n > 0 && c.arrival.at.IsZero() {
		c.arrival = arrival
	}
	return n, err
}

func (c *stampedConn) Write(p []byte) (n int, err error) {
	n, c.lastWrite, err = c.socket.write(p)
	return n, err
}

// takeArrival returns when the current request began to arrive. Its body must have
// been read, because the next byte is taken to begin another.
func (c *stampedConn) takeArrival() stamp {
	c.mu.Lock()
	defer c.mu.Unlock()
	arrival := c.arrival
	c.arrival = stamp{}
	if arrival.at.IsZero() {
		// A pipelined request was read along with the one before it.
		return stamp{at: time.Now()}
	}
	return arrival
}
