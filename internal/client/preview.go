package client

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/scrub"
	"tokenmeter/internal/wire"
)

// maskable matches the strings in JSON, and the numbers long enough to be a secret.
var maskable = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[-+.\deE]{8,}`)

// A Preview is a request as it would go out, with its secrets masked.
type Preview struct {
	Method string
	URL    string
	Header http.Header
	// Body is the exact text or, if Decoded, an account of a binary body.
	Body    json.RawMessage
	Decoded bool
}

// Preview builds a request and does not send it.
func (c *Client) Preview(req wire.Request) (Preview, error) {
	call, err := c.encode(&req)
	if err != nil {
		return Preview{}, err
	}
	built, err := c.headOf(&call)
	if err != nil {
		return Preview{}, err
	}
	preview := Preview{Method: built.Method, URL: c.Secrets.Hide(c.Endpoint.masked().url(call)), Header: http.Header{}}
	for name, values := range built.Header {
		for _, value := range values {
			preview.Header.Add(name, c.maskHeader(name, value))
		}
	}
	maps.Copy(preview.Header, call.Header)
	call.Body = call.WholeBody()
	if unpacker, ok := c.Protocol.(wire.Unpacker); ok {
		if call.Body, err = unpacker.Unpack(call.Body); err != nil {
			return Preview{}, err
		}
		preview.Decoded = true
	}
	preview.Body = c.maskBody(call.Body)
	return preview, nil
}

// maskBody masks value by value. That keeps the body JSON when a header's value is
// "true" or "128", and finds a secret in a string that itself holds JSON.
func (c *Client) maskBody(body []byte) []byte {
	return maskable.ReplaceAllFunc(body, func(literal []byte) []byte {
		value := gjson.ParseBytes(literal).String()
		if hidden := c.Secrets.Hide(value); hidden != value {
			return gjson.AppendJSONString(nil, hidden)
		}
		return literal
	})
}

// maskHeader goes by the name, since a secret may be too short to be searched for.
func (c *Client) maskHeader(name, value string) string {
	scheme, _, hasScheme := strings.Cut(value, " ")
	switch {
	case isPublicHeader(name), name == "Te", slices.Contains(c.Protocol.Traits().Header[name], value):
		return value
	case name == "Authorization" && hasScheme && (scheme == "Bearer" || scheme == "Basic"):
		return scheme + " " + scrub.Mask
	}
	return scrub.Mask
}

// Call names what carries a request: a route, or a gRPC method.
func (c *Client) Call(req wire.Request) (string, error) {
	call, err := c.encode(&req)
	if call.Route.GRPC {
		return "gRPC " + call.Route.Path[strings.LastIndexByte(call.Route.Path, '/')+1:], err
	}
	return http.MethodPost + " " + c.Secrets.Quote(c.Endpoint.path(call.Route)), err
}
