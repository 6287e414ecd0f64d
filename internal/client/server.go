// Package client turns one request into one record: it sends, reads, times and
// classifies. Whatever a server said leaves this package masked and printable.
package client

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/scrub"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

// Access is what it takes to be let in by a server.
type Access struct {
	APIKey    string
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

	header http.Header // shared by every request, and never changed
	pool   *transport.Pool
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
	for name, values := range access.Header {
		header[name] = values
		secrets = append(secrets, headerSecrets(name, values)...)
	}
	secrets = append(secrets, proxySecrets(endpoint, access.Transport)...)

	return &Server{
		Endpoint: endpoint,
		Secrets:  scrub.NewSecrets(secrets...),
		header:   header,
		pool:     transport.NewPool(endpoint.base.Scheme, endpoint.address(), access.Transport),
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
	if slices.Contains([]string{"Accept", "Content-Type", "Host", "User-Agent"}, name) {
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
func (s *Server) Close() { s.pool.Close() }

// Preconnect opens n fresh connections ahead of need, and returns the longest
// that one took.
func (s *Server) Preconnect(ctx context.Context, n int) time.Duration { return s.pool.Refill(ctx, n) }

func (s *Server) newRequest(ctx context.Context, method string, route wire.Route, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.Endpoint.url(route), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = s.header
	if host := s.header.Get("Host"); host != "" {
		req.Host = host
	}
	return req, nil
}

// A Page is the response to an unmeasured request. Its text is not yet masked.
type Page struct {
	Status int
	Header http.Header
	Body   string
}

// An UnreachableError reports that no connection could be opened.
type UnreachableError struct {
	Reason string // with the next step
}

func (e *UnreachableError) Error() string { return e.Reason }

// Get fetches a page, on a connection of its own.
func (s *Server) Get(ctx context.Context, route wire.Route) (Page, error) {
	const maxPageSize = 8 << 20
	return s.fetch(ctx, http.MethodGet, route, nil, maxPageSize)
}

// Post makes an unmeasured request, on a connection of its own.
func (s *Server) Post(ctx context.Context, route wire.Route, body []byte) (Page, error) {
	return s.fetch(ctx, http.MethodPost, route, body, wire.MaxBodySize)
}

func (s *Server) fetch(ctx context.Context, method string, route wire.Route, body []byte, limit int64) (Page, error) {
	req, err := s.newRequest(ctx, method, route, body)
	if err != nil {
		return Page{}, err
	}
	conn, err := s.pool.Open(ctx)
	if err != nil {
		return Page{}, &UnreachableError{s.Secrets.Quote(explainConnect(err))}
	}
	defer conn.Close()
	resp, err := conn.RoundTrip(req)
	if err != nil {
		return Page{}, err
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(io.LimitReader(resp.Body, limit))
	return Page{resp.StatusCode, resp.Header, string(page)}, err
}
