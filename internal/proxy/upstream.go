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

// An attempt is what became of a request at the upstream.
type attempt struct {
	response *http.Response
	started  time.Time
	// connected says that the upstream may have had the request.
	connected bool
	// comesBack says that the response sends the caller to another of the proxy's routes.
	comesBack bool
}

// send returns the attempt that was answered, or the last.
//
// Servers close idle connections without warning, and llama.cpp does so after every stream. A
// request that dies at once on a reused connection may or may not have been read. It is sent again
// if that is safe. One that could not be sent again gets a new connection, which cannot be stale.
func (u *upstream) send(req *http.Request, safe bool) (a attempt, err error) {
	var reused bool
	var answered atomic.Bool
	a.started = time.Now()
	req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GotConn:              func(info httptrace.GotConnInfo) { a.started, a.connected, reused = time.Now(), true, info.Reused },
		GotFirstResponseByte: func() { answered.Store(true) },
	}))
	via := u.pooled
	switch {
	case req.ProtoMajor == 2 && strings.HasPrefix(req.Header.Get("Content-Type"), "application/grpc"):
		via = u.grpc
	case !safe || req.Body != nil && req.GetBody == nil:
		via = u.fresh
	}
	a.response, err = via.RoundTrip(req) //nolint:bodyclose // it is the caller's
	diedStale := err != nil && via == u.pooled && reused && !answered.Load() && time.Since(a.started) < client.StaleWithin
	if diedStale && req.Context().Err() == nil {
		a.response, err = u.resend(req) //nolint:bodyclose // likewise
	}
	if err == nil {
		a.comesBack = u.relocate(a.response.Header)
	}
	return a, err
}

func (u *upstream) resend(req *http.Request) (_ *http.Response, err error) {
	if req.Body != nil {
		req = req.WithContext(req.Context())
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	return u.fresh.RoundTrip(req)
}

// relocate turns a Location on the upstream into the same place on the proxy, so that a caller
// who follows it is still metered. It reports whether it is such a place.
func (u *upstream) relocate(header http.Header) bool {
	given := header.Get("Location")
	if given == "" {
		return false
	}
	target, err := url.Parse(given)
	if err != nil || target.Opaque != "" || target.Host != "" && !u.serves(target) {
		return false
	}
	if target.Host == "" && !strings.HasPrefix(target.Path, "/") {
		return true // it is relative to the request
	}
	path, isUnder := strings.CutPrefix(target.EscapedPath(), strings.TrimRight(u.root.EscapedPath(), "/"))
	if !isUnder || path != "" && path[0] != '/' {
		return false
	}
	// Two slashes would open a host's name.
	rest := url.URL{RawQuery: target.RawQuery, Fragment: target.Fragment}
	header.Set("Location", "/"+strings.TrimLeft(path, "/")+rest.String())
	return true
}

// serves reports whether a URL names the upstream. A server behind TLS may not know that it is,
// but one that asks for TLS would ask again.
func (u *upstream) serves(target *url.URL) bool {
	port := func(of *url.URL) string {
		if port := of.Port(); port != "80" && port != "443" {
			return port
		}
		return ""
	}
	isLocal := func(of *url.URL) bool {
		address := net.ParseIP(of.Hostname())
		return of.Hostname() == "localhost" || address.IsLoopback() || address.IsUnspecified()
	}
	sameHost := strings.EqualFold(target.Hostname(), u.root.Hostname()) || isLocal(target) && isLocal(u.root)
	return sameHost && port(target) == port(u.root) && (target.Scheme != "https" || u.root.Scheme == "https")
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
