package sim

import (
	"fmt"
	"net/http"
	"strings"
)

// errorKind is a cause of failure, which each protocol words in its own way.
type errorKind int

const (
	errBadJSON errorKind = iota
	errInvalid
	errContextLength
	errTooLarge
	errUnauthorized
	errNoModel
	errNoRoute
	errOverloaded
	errRateLimited
	errUnavailable
	errInternal
	errGeneration
	errNotSupported
)

// apiError is a failure to report to the client.
type apiError struct {
	kind    errorKind
	message string
}

func newError(kind errorKind, format string, args ...any) *apiError {
	return &apiError{kind: kind, message: fmt.Sprintf(format, args...)}
}

// status is the usual HTTP status of the error.
func (e *apiError) status() int {
	switch e.kind {
	case errBadJSON, errInvalid, errContextLength:
		return http.StatusBadRequest
	case errTooLarge:
		return http.StatusRequestEntityTooLarge
	case errUnauthorized:
		return http.StatusUnauthorized
	case errNoModel, errNoRoute:
		return http.StatusNotFound
	case errRateLimited:
		return http.StatusTooManyRequests
	case errNotSupported:
		return http.StatusNotImplemented
	case errOverloaded, errUnavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// fromEngine reports whether the request got as far as the engine, by which time
// some servers have begun their stream.
func (e *apiError) fromEngine() bool {
	return e.kind == errInvalid || e.kind == errContextLength || e.kind == errOverloaded
}

// errorStyle is how an engine words errors on its OpenAI routes and its pages.
type errorStyle struct {
	// response returns the status and body of an HTTP error.
	response func(*apiError) (int, object)
	// event returns the data of a stream's error event. If it is nil, a stream that
	// fails just ends.
	event func(*apiError) object
	// thenDone follows the event with [DONE].
	thenDone bool
	// refusesInStream answers a stream with status 200 even when the request is
	// invalid or the queue is full.
	refusesInStream bool
	// onMessages words the errors of /v1/messages this way too, not as Anthropic does.
	onMessages bool
}

func (s errorStyle) refuse(err *apiError, stream bool) refusal {
	if stream && s.refusesInStream && err.fromEngine() {
		return refusal{http.StatusOK, contentTypeEvents, s.appendError(nil, err)}
	}
	return jsonRefusal(s.response(err))
}

func (s errorStyle) appendError(buf []byte, err *apiError) []byte {
	if s.event != nil {
		buf = appendEvent(buf, s.event(err))
	}
	if s.thenDone {
		buf = append(buf, openAIDone...)
	}
	return buf
}

func jsonRefusal(status int, body object) refusal {
	return refusal{status, contentTypeJSON, encodeJSON(body)}
}

// asEvent puts the body of an HTTP error in an event.
func asEvent(response func(*apiError) (int, object)) func(*apiError) object {
	return func(err *apiError) object {
		_, body := response(err)
		return body
	}
}

func openAIError(err *apiError) (int, object) {
	fields := object{"message": err.message, "type": "invalid_request_error", "param": nil, "code": nil}
	switch err.kind {
	case errContextLength:
		fields["code"] = "context_length_exceeded"
	case errUnauthorized:
		fields["code"] = "invalid_api_key"
	case errNoModel:
		fields["code"], fields["param"] = "model_not_found", "model"
	case errRateLimited:
		fields["type"], fields["code"] = "rate_limit_error", "rate_limit_exceeded"
	case errOverloaded, errUnavailable, errInternal, errGeneration:
		fields["type"] = "server_error"
	}
	return err.status(), object{"error": fields}
}

// numberedError is the error of the engines written in Python, whose code is the status.
func numberedError(err *apiError) object {
	name := strings.TrimSuffix(strings.ReplaceAll(http.StatusText(err.status()), " ", ""), "Error") + "Error"
	return object{"message": err.message, "type": name, "param": nil, "code": err.status()}
}

func nestedError(err *apiError) object { return object{"error": numberedError(err)} }

func vllmError(err *apiError) (int, object) {
	if err.kind == errUnauthorized {
		return err.status(), object{"error": "Unauthorized"}
	}
	return err.status(), nestedError(err)
}

func flatError(err *apiError) (int, object) {
	body := numberedError(err)
	body["object"] = "error"
	return err.status(), body
}

func bareError(err *apiError) (int, object) { return err.status(), object{"error": err.message} }

// tgiChatEvent says 422 whatever the cause, overload included.
func tgiChatEvent(err *apiError) object {
	return object{"error": object{"message": err.message, "http_status_code": http.StatusUnprocessableEntity}}
}

func groqEvent(err *apiError) object {
	return object{"object": "chat.completion.chunk", "choices": []object{}, "x_groq": object{"error": err.message}}
}
