package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"

	"tokenmeter/internal/wire"
)

// ErrNotGRPC reports a response to a gRPC call that has no gRPC status.
var ErrNotGRPC = errors.New("the server does not speak gRPC")

// A Page is the response to an unmeasured request. Its text is not yet masked.
//
// The page of a gRPC call has the HTTP status that means the same as the call's, and
// its body is the message or, after a failure, the server's words.
type Page struct {
	Status int
	Header http.Header
	Body   string
}

// An UnreachableError reports that no connection could be opened.
type UnreachableError struct {
	Reason string // with the next step
	// Lasting says that TLS is at fault, which is no different once the server has started.
	Lasting bool
}

func (s *Server) unreachable(err error) *UnreachableError {
	lasting := is[x509.UnknownAuthorityError](err) || is[*tls.CertificateVerificationError](err) || is[tls.RecordHeaderError](err)
	return &UnreachableError{s.Secrets.Quote(explainConnect(err)), lasting}
}

func (e *UnreachableError) Error() string { return e.Reason }

// Get fetches a page, on a connection of its own.
func (s *Server) Get(ctx context.Context, route wire.Route) (Page, error) {
	return s.Fetch(ctx, wire.Call{Route: route})
}

// Post makes an unmeasured request, on a connection of its own.
func (s *Server) Post(ctx context.Context, route wire.Route, body []byte) (Page, error) {
	return s.Fetch(ctx, wire.Call{Route: route, Body: body})
}

// Fetch makes an unmeasured call, on a connection of its own.
func (s *Server) Fetch(ctx context.Context, call wire.Call) (Page, error) {
	const maxPageSize = 8 << 20
	req, err := s.newRequest(&call)
	if err != nil {
		return Page{}, err
	}
	conn, err := s.poolFor(call.Route.GRPC).Open(ctx)
	if err != nil {
		return Page{}, s.unreachable(err)
	}
	defer conn.Close()
	resp, err := conn.RoundTrip(ctx, req)
	if err != nil {
		return Page{}, err
	}
	defer resp.Body.Close()
	limit := int64(wire.MaxBodySize)
	if req.Head.Method == http.MethodGet {
		limit = maxPageSize
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, limit))
	if err == nil && call.Route.GRPC && resp.StatusCode == http.StatusOK {
		return unaryPage(resp, body)
	}
	return Page{resp.StatusCode, resp.Header, string(body)}, err
}

func unaryPage(resp *http.Response, body []byte) (Page, error) {
	status, found := wire.ReadGRPCStatus(resp.Header, resp.Trailer)
	if !found {
		return Page{}, ErrNotGRPC
	}
	if err := status.Err(); err != nil {
		return Page{status.HTTPStatus(), resp.Header, err.Error()}, nil
	}
	message, err := wire.OnlyMessage(body)
	return Page{http.StatusOK, resp.Header, string(message)}, err
}
