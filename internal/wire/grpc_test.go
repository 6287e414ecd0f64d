package wire_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/wiretest"
)

// plainMessages is a protocol in which a message is its text, and a full stop ends them.
type plainMessages struct{ reply *wire.Reply }

func (plainMessages) Traits() wire.Traits { return wire.Traits{Framing: wire.GRPCMessages} }
func (plainMessages) Encode(wire.Request) (wire.Call, error) {
	return wire.Call{}, errors.ErrUnsupported
}
func (plainMessages) Whole(string) (wire.Delta, error) { return wire.Delta{}, errors.ErrUnsupported }

func (plainMessages) NewParser(_ http.Header, reply *wire.Reply) wire.Parser {
	return plainMessages{reply}
}

func (p plainMessages) Event(_ string, data []byte) (wire.Delta, error) {
	p.reply.Ended = string(data) == "."
	p.reply.Complete = p.reply.Ended
	return wire.Delta{Text: string(data)}, nil
}

func grpcBody(messages ...string) (body string) {
	for _, message := range messages {
		body += string(wire.FrameMessage([]byte(message)))
	}
	return body
}

func grpcCases() []wiretest.Case {
	const notGRPC = "the response is not gRPC, or is compressed though we did not offer that"
	long := strings.Repeat("x", 100<<10)
	return []wiretest.Case{
		{Name: "messages", Body: grpcBody("a", "{b", "."), Want: wiretest.Result{Text: "a{b.", Outputs: 3}},
		{Name: "empty message", Body: grpcBody("", "a", "", "."), Want: wiretest.Result{Text: "a.", Outputs: 2}},
		{Name: "long message", Body: grpcBody(long, "."), Want: wiretest.Result{Text: long + ".", Outputs: 2}},
		{Name: "bytes after the end", Body: grpcBody(".") + "rubbish", Want: wiretest.Result{Text: ".", Outputs: 1}},
		{Name: "nothing", Want: wiretest.Result{Outcome: wiretest.Truncated}},
		{Name: "no last message", Body: grpcBody("a"), Want: wiretest.Result{Text: "a", Outputs: 1, Outcome: wiretest.Truncated}},
		{Name: "cut in the prefix", Body: grpcBody("a", ".")[:8], Want: wiretest.Result{Text: "a", Outputs: 1, Outcome: wiretest.Truncated}},
		{Name: "cut in the message", Body: grpcBody("abc")[:7], Want: wiretest.Result{Outcome: wiretest.Truncated}},
		{Name: "compressed", Body: "\x01\x00\x00\x00\x01a", Want: wiretest.Result{Outcome: wiretest.Malformed, Message: notGRPC}},
		{Name: "a page", Body: "<html></html>", Want: wiretest.Result{Outcome: wiretest.Malformed, Message: notGRPC}},
		{
			Name: "too large", Body: "\x00\xff\xff\xff\xff",
			Want: wiretest.Result{Outcome: wiretest.Malformed, Message: "a gRPC message is larger than the limit of 64 MiB"},
		},
	}
}

func TestGRPCFraming(t *testing.T) { wiretest.Run(t, plainMessages{}, grpcCases()) }

func FuzzGRPCFraming(f *testing.F) { wiretest.Fuzz(f, plainMessages{}, grpcCases()) }

func TestOnlyMessage(t *testing.T) {
	for body, want := range map[string]string{"\x00\x00\x00\x00\x02hi": "hi", grpcBody(""): ""} {
		if got, err := wire.OnlyMessage([]byte(body)); err != nil || string(got) != want {
			t.Errorf("OnlyMessage(%q) = %q, %v; want %q", body, got, err, want)
		}
	}
	for _, body := range []string{"", grpcBody("hi")[:6], grpcBody("a", "b"), "not gRPC"} {
		var malformed *wire.MalformedError
		if _, err := wire.OnlyMessage([]byte(body)); !errors.As(err, &malformed) {
			t.Errorf("OnlyMessage(%q): got %v, want a malformed response", body, err)
		}
	}
}

func TestReadGRPCStatus(t *testing.T) {
	fields := func(code, message string) http.Header {
		return http.Header{"Grpc-Status": {code}, "Grpc-Message": {message}}
	}
	for _, c := range []struct {
		name            string
		header, trailer http.Header
		want            wire.GRPCStatus
		found           bool
	}{
		{"none", nil, nil, wire.GRPCStatus{}, false},
		{"not a number", nil, fields("fine", ""), wire.GRPCStatus{}, false},
		{"in the header", fields("5", "no%20model"), nil, wire.GRPCStatus{Code: codes.NotFound, Message: "no model"}, true},
		{"the trailer wins", fields("0", ""), fields("13", "lost"), wire.GRPCStatus{Code: codes.Internal, Message: "lost"}, true},
		{"bad escape", nil, fields("8", "100% full"), wire.GRPCStatus{Code: codes.ResourceExhausted, Message: "100% full"}, true},
	} {
		if got, found := wire.ReadGRPCStatus(c.header, c.trailer); got != c.want || found != c.found {
			t.Errorf("%s: got %v, %t; want %v, %t", c.name, got, found, c.want, c.found)
		}
	}
}

func TestGRPCStatusAsFailure(t *testing.T) {
	if ok := (wire.GRPCStatus{}); ok.Err() != nil || ok.HTTPStatus() != http.StatusOK {
		t.Errorf("OK gives %v and status %d", ok.Err(), ok.HTTPStatus())
	}
	for code, want := range map[codes.Code]int{
		codes.InvalidArgument: 400, codes.Unauthenticated: 401, codes.PermissionDenied: 403, codes.NotFound: 404,
		codes.Unimplemented: 404, codes.ResourceExhausted: 429, codes.Unavailable: 503, codes.Internal: 500, 99: 500,
	} {
		status := wire.GRPCStatus{Code: code, Message: "why"}
		failure, ok := errors.AsType[*wire.ServerError](status.Err())
		if !ok || !strings.HasSuffix(failure.Message, ": why") || failure.Overloaded != (want == 429) || status.HTTPStatus() != want {
			t.Errorf("%v gives %#v and status %d, want %d", code, failure, status.HTTPStatus(), want)
		}
	}
}
