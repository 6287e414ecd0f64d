package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/transport"
)

// An upstream is the one server that requests go to, whatever host they name.
type upstream struct {
	root    *url.URL
	address string
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
	// pooled reuses connections, and fresh never does. gRPC needs HTTP/2; all else has a
	// connection to itself, so that no limit on a connection's streams is a hidden cap.
	pooled, fresh, grpc *http.Transport
}

func newUpstream(endpoint client.Endpoint, options transport.Options) *upstream {
	const (
		maxIdle = 4096
		// vLLM and SGLang close a connection that has been idle for five seconds.
		idleTime = 4 * time.Second
	)
	u := &upstream{root: endpoint.Root(), address: endpoint.Address(), dial: options.Dial}
	if u.dial == nil {
		u.dial = (&net.Dialer{Timeout: transport.ConnectTimeout}).DialContext
	}
	build := func() *http.Transport {
		return &http.Transport{
			DialContext: u.dial, Proxy: options.Proxy, TLSClientConfig: options.TLS.Clone(), TLSHandshakeTimeout: transport.ConnectTimeout,
			MaxIdleConnsPerHost: maxIdle, IdleConnTimeout: idleTime, DisableCompression: true, ExpectContinueTimeout: time.Second,
		}
	}
	u.pooled, u.fresh, u.grpc = build(), build(), build()
	u.pooled.DialContext, u.fresh.DialContext = u.dialPatiently, u.dialPatiently
	u.fresh.DisableKeepAlives = true
	u.grpc.Protocols = new(http.Protocols)
	u.grpc.Protocols.SetHTTP2(true)
	u.grpc.Protocols.SetUnencryptedHTTP2(true)
	return u
}

func (u *upstream) dialPatiently(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := u.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return patientConn{conn}, nil
}

// A patientConn leaves it to its reader to find that the peer has gone. A server may refuse
// a request and hang up without reading it, and net/http would report the failed write in
// place of that answer.
type patientConn struct{ net.Conn }

func (c patientConn) Write(p []byte) (int, error) {
	if n, err := c.Conn.Write(p); errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	return len(p), nil
}

// CloseWrite lets an upgraded connection be half closed.
func (c patientConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}

// rewrite aims a request at the upstream, and puts back what ReverseProxy takes out.
func (u *upstream) rewrite(r *httputil.ProxyRequest) {
	r.SetURL(u.root)
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

// send sends a request, and returns when the attempt that was answered started.
//
// Servers close idle connections without warning, and llama.cpp does so after every
// stream. A request that dies at once on a reused connection is sent again, if it can be.
func (u *upstream) send(req *http.Request) (resp *http.Response, started time.Time, err error) {
	if req.ProtoMajor == 2 && strings.HasPrefix(req.Header.Get("Content-Type"), "application/grpc") {
		resp, err = u.grpc.RoundTrip(req)
		return resp, started, err
	}
	var reused bool
	var answered atomic.Bool
	started = time.Now()
	traced := req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GotConn:              func(info httptrace.GotConnInfo) { started, reused = time.Now(), info.Reused },
		GotFirstResponseByte: func() { answered.Store(true) },
	}))
	resp, err = u.pooled.RoundTrip(withFreshBody(traced))
	diedStale := err != nil && reused && !answered.Load() && time.Since(started) < client.StaleWithin
	if !diedStale || req.GetBody == nil || req.Context().Err() != nil {
		return resp, started, err
	}
	resp, err = u.fresh.RoundTrip(withFreshBody(traced))
	return resp, started, err
}

// withFreshBody returns req with a new reader of the body, if that is held. Only in this form,
// and not in ReverseProxy's wrapper, does net/http send it in one write with the header.
func withFreshBody(req *http.Request) *http.Request {
	if req.GetBody != nil && req.Body != nil {
		req = req.WithContext(req.Context())
		req.Body, _ = req.GetBody() // setBody's cannot fail
	}
	return req
}

// RoundTrip implements http.RoundTripper, for requests that are not metered.
func (u *upstream) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, _, err := u.send(req)
	return resp, err
}

func (u *upstream) reachable(ctx context.Context) bool {
	if u.pooled.Proxy != nil {
		if via, _ := u.pooled.Proxy(&http.Request{URL: u.root}); via != nil {
			return true // only a request could tell
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := u.dial(ctx, "tcp", u.address)
	return err == nil && conn.Close() == nil
}

func (u *upstream) close() {
	u.pooled.CloseIdleConnections()
	u.grpc.CloseIdleConnections()
}
