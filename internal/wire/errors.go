package wire

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// ErrTruncated reports a response that stopped before its answer was finished.
var ErrTruncated = errors.New("the response ended before the server said that the answer was finished")

// A ServerError is a failure that a server reported under a successful status.
type ServerError struct {
	Message    string
	Overloaded bool // the server refused the work for lack of room
}

func (e *ServerError) Error() string { return e.Message }

// A MalformedError reports bytes that the protocol does not allow.
type MalformedError struct {
	Problem string
	// Input is not clipped: a secret in it must be masked before it is cut in two.
	Input string
}

func (e *MalformedError) Error() string {
	if e.Input == "" {
		return e.Problem
	}
	return fmt.Sprintf("%s: %s", e.Problem, e.Input)
}

// NewServerError reads a failure from an event or body in any engine's shape.
func NewServerError(body string) *ServerError {
	return &ServerError{
		Message:    cmp.Or(ErrorMessage(body), "the server reported an error without a message"),
		Overloaded: IsOverload(http.StatusOK, body),
	}
}

// ErrorMessage finds the server's own words in an error body. It returns the
// whole body when it knows no better.
func ErrorMessage(body string) string {
	// Triton frames an error as an event even under a status of failure.
	if doc, err := ParseJSON(strings.TrimPrefix(body, "data:")); err == nil {
		for _, path := range []string{
			"error.message", "error", "message", "detail", "0.error.message", "x_groq.error", "error.content.error",
			"response.error.message", "choices.0.error.message",
		} {
			if found := doc.Get(path); found.Type == gjson.String && found.Str != "" {
				return found.Str
			}
		}
	}
	return strings.TrimSpace(body)
}
