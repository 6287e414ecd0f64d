package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
)

const maxHeaderBytes = 1 << 20

var errHeaderTooLarge = fmt.Errorf("its header is larger than the limit of %d MiB", maxHeaderBytes>>20)

// An http1Conn does its HTTP/1.1 in the caller's goroutine, with net/http's
// writer and parser. An http.ClientConn would add two goroutines a connection,
// whose stacks double the memory and lengthen every garbage collection.
type http1Conn struct {
	conn   net.Conn // with TLS, if any
	socket socket   // beneath it
	proxy  *url.URL // set if requests are handed to a proxy, not tunnelled
	route  *route

	limited io.LimitedReader
	reader  *bufio.Reader
	idle    atomic.Bool
	heard   bool // some of the latest response
}

func newHTTP1Conn(conn net.Conn, socket socket, proxy *url.URL, route *route) *http1Conn {
	c := &http1Conn{conn: conn, socket: socket, proxy: proxy, route: route, limited: io.LimitedReader{R: conn}}
	c.reader = bufio.NewReaderSize(&c.limited, 1<<10)
	c.idle.Store(true)
	return c
}

// Available returns 1 if the connection can take a request, and else 0.
func (c *http1Conn) Available() int {
	if c.idle.Load() && !c.socket.ended() {
		return 1
	}
	return 0
}

// Close skips TLS's farewell, which could block. HTTP does not need it.
func (c *http1Conn) Close() error {
	c.idle.Store(false)
	return c.socket.Close()
}

func (c *http1Conn) answered() bool { return c.heard }

func (c *http1Conn) roundTrip(ctx context.Context, req Request) (*http.Response, error) {
	if c.heard = false; !c.idle.Swap(false) || ctx.Err() != nil {
		return nil, cmp.Or(context.Cause(ctx), net.ErrClosed)
	}
	release := context.AfterFunc(ctx, func() { _ = c.Close() })
	// A server may refuse a request before it has read it all, and its answer
	// says more than the broken write.
	writeErr := c.write(req)
	resp, err := c.readHeader(req.Head)
	if err != nil {
		release()
		return nil, errors.Join(cmp.Or(context.Cause(ctx), err), c.Close())
	}
	body := &http1Body{Reader: resp.Body, ctx: ctx, conn: c, release: release, keepAlive: !resp.Close && writeErr == nil}
	if isChunked(resp) {
		body.chunks.r, body.Reader = c.reader, &body.chunks
	}
	resp.Body = body
	return resp, nil
}

func isChunked(resp *http.Response) bool {
	return resp.Body != http.NoBody && slices.Contains(resp.TransferEncoding, "chunked")
}

// write sends the request in one piece, so that its start is one moment.
func (c *http1Conn) write(req Request) error {
	buffer := c.route.buffers.Get().(*bytes.Buffer)
	defer c.route.buffers.Put(buffer)
	buffer.Reset()
	head, err := c.route.heads.encode(req.Head, c.proxy)
	if err == nil {
		err = head.writeWith(buffer, req)
	}
	if err != nil {
		return errors.Join(err, c.Close()) // no answer will come
	}
	_, err = c.conn.Write(buffer.Bytes())
	return err
}

func (c *http1Conn) readHeader(head *http.Request) (*http.Response, error) {
	c.limited.N = maxHeaderBytes
	if _, err := c.reader.Peek(1); err != nil {
		return nil, err
	}
	c.heard = true
	for {
		resp, err := c.route.heads.read(c.reader, head)
		switch {
		case err != nil && c.limited.N <= 0:
			return nil, errHeaderTooLarge
		case err != nil:
			return nil, err
		case resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols:
			c.limited.N = math.MaxInt64
			return resp, nil
		}
	}
}

// An http1Body frees its connection at its end. Unlike the body that it wraps, it
// does not read on when it is closed early.
type http1Body struct {
	io.Reader
	chunks    chunkReader // the Reader, if the body has chunks
	ctx       context.Context
	conn      *http1Conn
	release   func() bool
	keepAlive bool
	done      bool
}

func (b *http1Body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil {
		whole := errors.Is(err, io.EOF)
		if b.finish(whole); !whole {
			err = cmp.Or(context.Cause(b.ctx), err)
		}
	}
	return n, err
}

func (b *http1Body) Close() error {
	b.finish(b.Reader == http.NoBody)
	return nil
}

func (b *http1Body) finish(whole bool) {
	if b.done {
		return
	}
	b.done = true
	if b.release() && whole && b.keepAlive && b.conn.reader.Buffered() == 0 {
		b.conn.idle.Store(true)
		return
	}
	_ = b.conn.Close()
}
