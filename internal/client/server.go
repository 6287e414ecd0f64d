// Package client turns one request into one record: it sends, reads, times and
// classifies. Whatever a server said leaves this package masked and printable.
package client

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"tokenmeter/internal/scrub"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

// Access is what it takes to be let in by a server.
type Access struct {
	APIKey string
	// Protocol, if it is known this early, may add headers of its own.
	Protocol  wire.Protocol
	Header    http.Header
	UserAgent string
	// Secrets are masked along with the key, the headers' values and the URL's.
	Secrets   []string
	Transport transport.Options
}

// A Server is an Endpoint with its credentials and its connections.
type Server struct {
	Endpoint Endpoint
	Secrets  scrub.Secrets

	header, grpcHeader http.Header // shared by every request, and never changed
	// A gRPC call has an HTTP/2 connection to itself, so no limit on a connection's
	// streams can cap the concurrency.
	pool, grpcPool *transport.Pool
	options        transport.Options
	lastHead       atomic.Pointer[routeHead]
}

// NewServer prepares to talk to an endpoint. The caller must Close the Server.
func NewServer(endpoint Endpoint, access Access) *Server {
	header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {access.UserAgent}}
	secrets := slices.Concat(access.Secrets, endpoint.secrets(), []string{access.APIKey})
	if endpoint.user != nil {
		token, parts := basicAuth(endpoint.user)
		header.Set("Authorization", "Basic "+token)
		secrets = append(secrets, parts...)
	}
	if access.APIKey != "" {
		header.Set("Authorization", "Bearer "+access.APIKey)
	}
	if access.Protocol != nil {
		traits := access.Protocol.Traits()
		maps.Copy(header, traits.Header)
		if traits.KeyHeader != "" && access.APIKey != "" {
			header.Set(traits.KeyHeader, access.APIKey)
		}
	}
	for name, values := range access.Header {
		header[name] = values
		secrets = append(secrets, headerSecrets(name, values)...)
	}
	secrets = append(secrets, proxySecrets(endpoint, access.Transport)...)

	grpcHeader, grpcOptions := header.Clone(), access.Transport
	grpcHeader.Set("Content-Type", "application/grpc")
	grpcHeader.Set("Te", "trailers")
	grpcOptions.HTTP2 = true
	return &Server{
		Endpoint:   endpoint,
		Secrets:    scrub.NewSecrets(secrets...),
		header:     header,
		options:    access.Transport,
		pool:       transport.NewPool(endpoint.base.Scheme, endpoint.Address(), access.Transport),
		grpcHeader: grpcHeader,
		grpcPool:   transport.NewPool(endpoint.base.Scheme, endpoint.Address(), grpcOptions),
	}
}

func basicAuth(user *url.Userinfo) (token string, secrets []string) {
	password, _ := user.Password()
	token = base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
	if password == "" {
		return token, []string{token, user.Username()} // the name is the key
	}
	return token, []string{token, password}
}

// headerSecrets takes any header to be secret, but for a few that never are. A
// server may echo the token of "Bearer TOKEN" or "id=TOKEN" alone.
func headerSecrets(name string, values []string) []string {
	if isPublicHeader(name) {
		return nil
	}
	secrets := slices.Clone(values)
	for _, value := range values {
		for part := range strings.SplitSeq(value, ";") {
			part = strings.TrimRight(part, "= ")
			secrets = append(secrets, part[strings.LastIndexAny(part, "= ")+1:])
		}
	}
	return secrets
}

func isPublicHeader(name string) bool {
	return slices.Contains([]string{"Accept", "Content-Type", "Host", "User-Agent"}, name)
}

func proxySecrets(endpoint Endpoint, options transport.Options) []string {
	if options.Proxy == nil {
		return nil
	}
	proxy, err := options.Proxy(&http.Request{URL: &endpoint.base})
	if err != nil || proxy == nil || proxy.User == nil {
		return nil
	}
	_, secrets := basicAuth(proxy.User)
	return secrets
}

// Close closes the idle connections.
func (s *Server) Close() {
	s.pool.Close()
	s.grpcPool.Close()
}

func (s *Server) poolFor(grpc bool) *transport.Pool {
	if grpc {
		return s.grpcPool
	}
	return s.pool
}

func (s *Server) newRequest(call *wire.Call) (transport.Request, error) {
	head, err := s.headOf(call)
	content := *call
	if call.Route.GRPC {
		content.Body = wire.FrameMessage(call.Body)
	}
	body, size := content.Open()
	return transport.Request{Head: head, Body: body, Size: size}, err
}

// A routeHead is the head that the posts to one route share, unless they have a query or a header of their own.
type routeHead struct {
	route wire.Route
	head  *http.Request
}

func (s *Server) headOf(call *wire.Call) (*http.Request, error) {
	shared := call.Body != nil && call.Header == nil && call.Query == nil
	if last := s.lastHead.Load(); shared && last != nil && last.route == call.Route {
		return last.head, nil
	}
	method, header := http.MethodPost, s.header
	switch {
	case call.Route.GRPC:
		header = s.grpcHeader
	case call.Body == nil:
		method = http.MethodGet
	}
	head, err := http.NewRequest(method, s.Endpoint.url(*call), nil) //nolint:noctx // each request brings its own
	if err != nil {
		return nil, err
	}
	head.Header, head.Host = header, cmp.Or(header.Get("Host"), head.Host)
	if call.Header != nil {
		head.Header = maps.Clone(header)
		maps.Copy(head.Header, call.Header)
	}
	if shared {
		s.lastHead.Store(&routeHead{call.Route, head})
	}
	return head, nil
}
