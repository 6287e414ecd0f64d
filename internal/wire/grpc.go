package wire

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"google.golang.org/grpc/codes"

	"tokenmeter/internal/wire/sse"
)

// A gRPC message comes after a byte that flags compression, and its length in four.
const messagePrefix = 5

// FrameMessage returns a gRPC message as it goes in a body.
func FrameMessage(message []byte) []byte {
	framed := make([]byte, messagePrefix, messagePrefix+len(message))
	binary.BigEndian.PutUint32(framed[1:], uint32(len(message)))
	return append(framed, message...)
}

// OnlyMessage returns the message in the response to a unary gRPC call.
func OnlyMessage(body []byte) ([]byte, error) {
	message, rest, err := cutMessage(body)
	if err == nil && (message == nil || len(rest) > 0) {
		err = &MalformedError{Problem: "the response is not one gRPC message"}
	}
	return message, err
}

// cutMessage returns a nil message if p does not hold a whole one.
func cutMessage(p []byte) (message, rest []byte, err error) {
	if len(p) < messagePrefix {
		return nil, p, nil
	}
	size := binary.BigEndian.Uint32(p[1:])
	switch {
	case p[0] != 0:
		return nil, p, &MalformedError{Problem: "the response is not gRPC, or is compressed though we did not offer that"}
	case size > MaxBodySize:
		return nil, p, &MalformedError{Problem: fmt.Sprintf("a gRPC message is larger than the limit of %d MiB", MaxBodySize>>20)}
	case len(p)-messagePrefix < int(size):
		return nil, p, nil
	}
	return p[messagePrefix : messagePrefix+size], p[messagePrefix+size:], nil
}

// A messageScanner cuts a stream of gRPC messages.
type messageScanner struct {
	held []byte // a message whose end has not arrived
}

func (s *messageScanner) Write(p []byte, emit func(sse.Event) error) error {
	if len(s.held) > 0 {
		s.held = append(s.held, p...)
		p = s.held
	}
	for {
		message, rest, err := cutMessage(p)
		if err != nil {
			return err
		}
		if message == nil {
			if len(rest) != len(s.held) {
				s.held = append(s.held[:0], rest...)
			}
			return nil
		}
		s.held, p = s.held[:0], rest
		if err := emit(sse.Event{Data: message}); err != nil {
			return err
		}
	}
}

func (s *messageScanner) Flush(func(sse.Event) error) error {
	if s.Trailing() {
		return ErrTruncated
	}
	return nil
}

func (s *messageScanner) Trailing() bool { return len(s.held) > 0 }

// A GRPCStatus is how a gRPC call ended.
type GRPCStatus struct {
	Code    codes.Code
	Message string
}

// ReadGRPCStatus finds the status in a response's trailer or, if the call failed at
// once, in its header.
func ReadGRPCStatus(header, trailer http.Header) (_ GRPCStatus, found bool) {
	for _, fields := range []http.Header{trailer, header} {
		status := fields["Grpc-Status"]
		if len(status) == 0 {
			continue
		}
		code, err := strconv.ParseUint(status[0], 10, 32)
		if err != nil {
			continue
		}
		message := fields.Get("Grpc-Message")
		if decoded, err := url.PathUnescape(message); err == nil {
			message = decoded
		}
		return GRPCStatus{codes.Code(code), message}, true
	}
	return GRPCStatus{}, false
}

// Err returns the failure that the status reports, if any.
func (s GRPCStatus) Err() error {
	if s.Code == codes.OK {
		return nil
	}
	overloaded := s.Code == codes.ResourceExhausted || s.Code == codes.Unavailable && IsOverload(http.StatusServiceUnavailable, s.Message)
	return &ServerError{Message: fmt.Sprintf("gRPC %s: %s", s.Code, s.Message), Overloaded: overloaded}
}

// HTTPStatus returns the HTTP status that means the same.
func (s GRPCStatus) HTTPStatus() int {
	switch s.Code {
	case codes.OK:
		return http.StatusOK
	case codes.InvalidArgument:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound, codes.Unimplemented:
		return http.StatusNotFound
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}
