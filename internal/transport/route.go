package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"

	"golang.org/x/net/proxy"
)

var errNoHTTP2 = errors.New("the server does not speak HTTP/2")

// A route opens connections to one server, through its proxy and TLS.
type route struct {
	scheme, address string
	options         Options
	sweepers        sweepers
	buffers         sync.Pool
	heads           heads
}

func newRoute(scheme, address string, options Options) *route {
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	return &route{scheme: scheme, address: address, options: options, buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }}}
}

// open fills in the link and the socket of c.
func (r *route) open(ctx context.Context, c *Conn) error {
	via, err := r.proxy()
	if err != nil {
		return proxyError(err)
	}
	var conn net.Conn
	if via == nil {
		conn, err = r.dial(ctx, c, r.address)
	} else if conn, err = r.dialThrough(ctx, c, via); err != nil {
		err = proxyError(err)
	}
	if err == nil && r.scheme == "https" {
		conn, err = r.secure(ctx, conn, r.address, r.options.HTTP2)
	}
	switch {
	case err != nil:
	case r.options.HTTP2:
		c.link, err = openHTTP2(ctx, conn, c.socket, r.address)
	case r.tunnels(via):
		c.link = newHTTP1Conn(conn, c.socket, nil, r)
	default:
		c.link = newHTTP1Conn(conn, c.socket, via, r)
	}
	if err != nil && c.socket != nil {
		_ = c.socket.Close()
	}
	return err
}

func (r *route) proxy() (*url.URL, error) {
	if r.options.Proxy == nil {
		return nil, nil
	}
	return r.options.Proxy(&http.Request{URL: &url.URL{Scheme: r.scheme, Host: r.address}})
}

func proxyError(err error) error { return &net.OpError{Op: "proxyconnect", Net: "tcp", Err: err} }

func isSOCKS(via *url.URL) bool { return via.Scheme == "socks5" || via.Scheme == "socks5h" }

// tunnels reports whether the connection reaches the server itself. Only plain
// HTTP/1.1 is handed to an HTTP proxy request by request.
func (r *route) tunnels(via *url.URL) bool {
	return via == nil || isSOCKS(via) || r.scheme == "https" || r.options.HTTP2
}

// dial opens the socket of c.
func (r *route) dial(ctx context.Context, c *Conn, address string) (net.Conn, error) {
	conn, err := r.options.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c.socket = &stampedConn{socket: r.bestSocket(conn)}
	return c.socket, nil
}

func (r *route) bestSocket(conn net.Conn) socket {
	if swept, ok := r.sweepers.adopt(conn, r.options.Watch); ok {
		return swept
	}
	return newClockSocket(conn, r.options.Watch)
}

func (r *route) dialThrough(ctx context.Context, c *Conn, via *url.URL) (net.Conn, error) {
	port, known := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[via.Scheme]
	if !known {
		return nil, fmt.Errorf("the proxy's scheme is %q, not http, https or socks5", via.Scheme)
	}
	address := net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), port))
	conn, err := r.dial(ctx, c, address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()

	if isSOCKS(via) {
		socks, err := proxy.FromURL(via, opened{conn})
		if err == nil {
			_, err = socks.Dial("tcp", r.address)
		}
		return conn, err
	}
	if via.Scheme == "https" {
		conn, err = r.secure(ctx, conn, address, false)
	}
	if err == nil && r.tunnels(via) {
		err = tunnel(conn, via, r.address)
	}
	return conn, err
}

// opened is a dialer whose connection is already open.
type opened struct{ conn net.Conn }

func (o opened) Dial(string, string) (net.Conn, error) { return o.conn, nil }

func tunnel(conn net.Conn, via *url.URL, address string) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	authorizeProxy(req.Header, via)
	if err := req.Write(conn); err != nil {
		return err
	}
	// The server is silent until we speak, so the buffer takes none of its bytes.
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)), req) //nolint:bodyclose // the body is the tunnel
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return err
}

func authorizeProxy(header http.Header, via *url.URL) {
	if via.User != nil {
		password, _ := via.User.Password()
		header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
}

func (r *route) secure(ctx context.Context, conn net.Conn, address string, http2 bool) (net.Conn, error) {
	config := cmp.Or(r.options.TLS.Clone(), new(tls.Config))
	config.ServerName, _, _ = net.SplitHostPort(address) // it was joined from its parts
	if http2 {
		config.NextProtos = []string{"h2"}
	}
	secured := tls.Client(conn, config)
	err := secured.HandshakeContext(ctx)
	if err == nil && http2 && secured.ConnectionState().NegotiatedProtocol != "h2" {
		err = errNoHTTP2
	}
	return secured, err
}
