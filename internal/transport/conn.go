package transport

import (
	"context"
	"io"
	"net/http"
	"time"
)

// A Request has its head apart from its body, since a load sends one head many times.
type Request struct {
	// Head has no body, and must never change: it is encoded only once.
	Head *http.Request
	Body io.Reader
	Size int
}

// A link speaks one version of HTTP.
type link interface {
	roundTrip(context.Context, Request) (*http.Response, error)
	// answered reports whether any of the latest response has come.
	answered() bool
	// Available returns how many more requests it can take.
	Available() int
	Close() error
}

// A Conn is one HTTP connection. It carries one request at a time, so that its
// stamps belong to that request.
type Conn struct {
	link    link
	socket  *stampedConn
	opened  time.Time
	opening time.Duration
	used    bool
}

// Opening returns how long the connection took to open, unless an earlier
// request has already used it.
func (c *Conn) Opening() (took time.Duration, fresh bool) { return c.opening, !c.used }

// MayBeStale reports whether the server may have closed the connection for
// reasons that have nothing to do with the next request.
func (c *Conn) MayBeStale() bool { return c.used || time.Since(c.opened) > time.Second }

// RoundTrip sends a request and waits for the header of its response, which the caller must not change.
func (c *Conn) RoundTrip(ctx context.Context, req Request) (*http.Response, error) {
	_, framed := c.link.(*http2Conn)
	c.socket.arm(!framed)
	return c.link.roundTrip(ctx, req)
}

// Answered reports whether any of the latest response has come.
func (c *Conn) Answered() bool { return c.link.answered() }

// Started returns when the first byte of the latest request was written.
func (c *Conn) Started() time.Time {
	started, _ := c.socket.times()
	return started
}

// Arrival returns when the bytes just read from the response came.
func (c *Conn) Arrival() Arrival {
	if framed, ok := c.link.(*http2Conn); ok {
		return framed.arrival
	}
	_, arrival := c.socket.times()
	return arrival
}

// Close closes the connection.
func (c *Conn) Close() { _ = c.link.Close() }
