package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

// A Poller gets a server's pages again and again, on a connection that it keeps. It is
// apart from the measured requests' pool, and takes no time stamps.
type Poller struct {
	server *Server
	client http.Client
}

// NewPoller returns a Poller. The caller must Close it.
func (s *Server) NewPoller() *Poller {
	const maxHeaderBytes, bufferSize = 64 << 10, 32 << 10
	dial := s.options.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: transport.ConnectTimeout}).DialContext
	}
	return &Poller{server: s, client: http.Client{
		Transport: &http.Transport{
			DialContext: dial, Proxy: s.options.Proxy, TLSClientConfig: s.options.TLS.Clone(), TLSHandshakeTimeout: transport.ConnectTimeout,
			MaxResponseHeaderBytes: maxHeaderBytes, ReadBufferSize: bufferSize, IdleConnTimeout: time.Minute,
			// Compressing would cost the engine more than the bytes do.
			DisableCompression: true,
		},
		CheckRedirect: stayOnServer,
	}}
}

// stayOnServer follows the redirect by which Python servers add a slash, and none that
// leads to another server.
func stayOnServer(next *http.Request, before []*http.Request) error {
	if first := before[0].URL; len(before) > 1 || next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
		return http.ErrUseLastResponse
	}
	return nil
}

// Get asks for a path under the endpoint's root. Its error is an UnreachableError,
// unless ctx ended.
func (p *Poller) Get(ctx context.Context, path, accept string) (*http.Response, error) {
	head, err := p.server.headOf(&wire.Call{Route: wire.Route{Path: path}})
	if err != nil {
		return nil, err
	}
	req := head.Clone(ctx)
	req.Header.Set("Accept", accept)
	resp, err := p.client.Do(req)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if errors.Is(err, http.ErrSchemeMismatch) {
			wrapper.Err = tls.RecordHeaderError{Msg: "the answer is plain HTTP"} // which net/http has hidden
		}
		return nil, p.server.unreachable(wrapper.Err) // the wrapper quotes the URL
	}
	return resp, err
}

// Close closes the connection.
func (p *Poller) Close() { p.client.CloseIdleConnections() }
