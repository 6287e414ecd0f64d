package transport

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

const (
	frameHeaderSize         = 9
	frameData, frameHeaders = 0, 1
	flagPadded              = 8
	// maxMarks bounds what a server can make us hold with tiny frames.
	maxMarks = 1 << 14
)

// An http2Conn has net/http speak HTTP/2, one request at a time. That reads the socket from a goroutine
// of its own, ahead of the response's reader, so the frames are followed on their way up to note when each came.
type http2Conn struct {
	*http.ClientConn
	frames *frameConn
	// arrival is that of what the response's reader has just been given.
	arrival Arrival
	heard   atomic.Bool
}

func openHTTP2(ctx context.Context, conn net.Conn, socket *stampedConn, address string) (*http2Conn, error) {
	frames := &frameConn{Conn: conn, socket: socket}
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true) // any TLS is beneath frames
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return frames, nil }, Protocols: &protocols,
		// A compressor on the way would hold tokens back.
		DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
	}
	client, err := transport.NewClientConn(ctx, "http", address)
	return &http2Conn{ClientConn: client, frames: frames}, err
}

func (c *http2Conn) answered() bool { return c.heard.Load() }

func (c *http2Conn) roundTrip(ctx context.Context, req Request) (*http.Response, error) {
	c.heard.Store(false)
	whole := req.Head.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotFirstResponseByte: func() { c.heard.Store(true) }}))
	if req.Size > 0 {
		whole.Body, whole.ContentLength = io.NopCloser(req.Body), int64(req.Size)
	}
	resp, err := c.RoundTrip(whole)
	if err == nil {
		c.arrival = c.frames.headerArrival()
		resp.Body = &http2Body{ReadCloser: resp.Body, conn: c}
	}
	return resp, err
}

// An http2Body never returns bytes of two packets, so that each keeps its time.
type http2Body struct {
	io.ReadCloser
	conn  *http2Conn
	ahead []byte // read with an earlier packet's
	err   error  // what follows them
}

func (b *http2Body) Read(p []byte) (n int, err error) {
	fresh := len(b.ahead) == 0
	if !fresh {
		n = copy(p, b.ahead)
	} else if b.err == nil {
		n, b.err = b.ReadCloser.Read(p)
	}
	if read := n; read > 0 {
		n, b.conn.arrival = b.conn.frames.take(read)
		if fresh {
			b.ahead = append(b.ahead, p[n:read]...)
		} else {
			b.ahead = b.ahead[n:]
		}
	}
	if len(b.ahead) > 0 {
		return n, nil
	}
	return n, b.err
}

// A frameConn follows the frames of an HTTP/2 connection, above any TLS.
type frameConn struct {
	net.Conn
	socket *stampedConn

	// The frame being read. Only net/http's reader uses these.
	header        [frameHeaderSize]byte
	headerBytes   int
	left, padding int // of its payload; padding is negative while its size is still to come

	mu      sync.Mutex
	stream  uint32 // the latest response's
	replied Arrival
	marks   []mark
	head    int // of marks
}

// A mark is so many bytes of a body that came together.
type mark struct {
	bytes   int
	arrival Arrival
}

// Write starts the request at its header, since HTTP/2 writes frames of its own too.
func (c *frameConn) Write(p []byte) (int, error) {
	if len(p) > frameHeaderSize && p[3] == frameHeaders {
		c.socket.startAtNextWrite()
	}
	return c.Conn.Write(p)
}

// Close skips TLS's farewell, as for HTTP/1.1.
func (c *frameConn) Close() error { return c.socket.Close() }

func (c *frameConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	_, arrival := c.socket.times()
	c.scan(p[:n], arrival)
	return n, err
}

func (c *frameConn) scan(p []byte, arrival Arrival) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(p) > 0 {
		if c.headerBytes < frameHeaderSize {
			n := copy(c.header[c.headerBytes:], p)
			if p, c.headerBytes = p[n:], c.headerBytes+n; c.headerBytes < frameHeaderSize {
				return
			}
			c.openFrame(arrival)
		}
		if c.padding < 0 && c.left > 0 && len(p) > 0 {
			c.padding, c.left, p = int(p[0]), c.left-1, p[1:]
		}
		n := min(len(p), c.left)
		if data := min(n, c.left-c.padding); data > 0 && c.header[3] == frameData && c.frameStream() == c.stream {
			c.mark(data, arrival)
		}
		if p, c.left = p[n:], c.left-n; c.left == 0 {
			c.headerBytes = 0
		}
	}
}

func (c *frameConn) frameStream() uint32 { return binary.BigEndian.Uint32(c.header[5:]) &^ (1 << 31) }

func (c *frameConn) openFrame(arrival Arrival) {
	c.left, c.padding = int(binary.BigEndian.Uint32(c.header[:])>>8), 0
	switch kind := c.header[3]; {
	case kind == frameData && c.header[4]&flagPadded != 0:
		c.padding = -1
	case kind == frameHeaders && c.frameStream() > c.stream:
		c.stream, c.replied, c.marks, c.head = c.frameStream(), arrival, c.marks[:0], 0
	}
}

func (c *frameConn) mark(bytes int, arrival Arrival) {
	if last := len(c.marks) - 1; last >= 0 && (c.marks[last].arrival == arrival || len(c.marks) >= maxMarks) {
		m := &c.marks[last]
		arrival.Uncertainty = m.arrival.Uncertainty + arrival.At.Sub(m.arrival.At)
		m.bytes, m.arrival = m.bytes+bytes, arrival
		return
	}
	c.marks = append(c.marks, mark{bytes, arrival})
}

func (c *frameConn) headerArrival() Arrival {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.replied
}

// take returns how many of the body's next n bytes came together, and when.
func (c *frameConn) take(n int) (int, Arrival) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.marks) == 0 { // the server has begun a response that nobody asked for
		_, arrival := c.socket.times()
		return n, arrival
	}
	next := &c.marks[c.head]
	n, arrival := min(n, next.bytes), next.arrival
	if next.bytes -= n; next.bytes == 0 {
		c.head++
	}
	if 2*c.head >= len(c.marks) {
		c.marks, c.head = c.marks[:copy(c.marks, c.marks[c.head:])], 0
	}
	return n, arrival
}
