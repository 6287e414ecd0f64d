// Package transport provides HTTP connections that know when their bytes left
// and arrived.
//
// On Linux an arrival is the moment at which the kernel received the packet, so
// it stays right however long a goroutine waits to be scheduled. Elsewhere it is
// the moment of the read. Either way it comes with the doubt that our own
// lateness leaves.
package transport

import (
	"net"
	"sync"
	"time"
)

// An Arrival says when the bytes of one read came.
type Arrival struct {
	// At is when the newest of them came, if Kernel, and else when they were read.
	At     time.Time
	Kernel bool
	// Doubt is how long before At the oldest of them may have lain unread.
	Doubt time.Duration
}

// A stampReader is Read with the kernel's wall-clock stamp, or the zero Time.
type stampReader func(p []byte) (n int, stamp time.Time, err error)

// A stampedConn notes the time of its reads and of a request's first write. It
// lies under TLS, so encryption hides nothing from it.
type stampedConn struct {
	net.Conn
	read  stampReader
	watch *Watch

	mu      sync.Mutex
	armed   bool // the next write starts a request
	started time.Time
	emptied time.Time // when the socket last held nothing unread
	arrival Arrival
}

func newStampedConn(conn net.Conn, watch *Watch) *stampedConn {
	read := kernelStampReader(conn)
	if read == nil {
		read = func(p []byte) (int, time.Time, error) {
			n, err := conn.Read(p)
			return n, time.Time{}, err
		}
	}
	return &stampedConn{Conn: conn, read: read, watch: watch}
}

func (c *stampedConn) Read(p []byte) (int, error) {
	n, stamp, err := c.read(p)
	if n > 0 {
		c.noteRead(time.Now(), stamp, n < len(p))
	}
	return n, err
}

func (c *stampedConn) noteRead(now, stamp time.Time, tookAll bool) {
	var age time.Duration
	if !stamp.IsZero() {
		// The stamp is wall-clock time, which can be set. Its age carries over to the
		// monotonic clock.
		age = max(0, now.Sub(stamp))
	}
	at := now.Add(-age)
	behind := c.watch.behind(now)

	c.mu.Lock()
	defer c.mu.Unlock()
	// A read of several packets carries the newest one's stamp. The oldest came
	// after the socket was emptied, and waited no longer than this process is behind.
	doubt := max(0, min(behind-age, at.Sub(c.emptied)))
	c.arrival = Arrival{At: at, Kernel: !stamp.IsZero(), Doubt: doubt}
	if tookAll {
		c.emptied = now
	}
}

func (c *stampedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	if c.armed {
		c.armed = false
		c.started = time.Now()
		c.emptied = c.started
	}
	c.mu.Unlock()
	return c.Conn.Write(p)
}

// arm makes the next write the start of a request. Until then the start is now.
func (c *stampedConn) arm(atWrite bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.armed, c.started = atWrite, time.Now()
}

func (c *stampedConn) times() (started time.Time, arrival Arrival) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.started, c.arrival
}
