package ui

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"unicode"
	"unicode/utf8"
)

// maxBody bounds a request, which may hold a whole conversation.
const maxBody = 16 << 20

// A statusError is answered with its status. Any other error is the request's fault.
type statusError struct {
	status int
	error
}

func failure(status int, format string, args ...any) error {
	return &statusError{status, fmt.Errorf(format, args...)}
}

// reply makes a handler of a function whose result goes out as JSON.
func reply[T any](handle func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := handle(r)
		if err != nil {
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, result)
	})
}

// writeError sends an error as a sentence for the user.
func writeError(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	if known, ok := errors.AsType[*statusError](err); ok {
		status = known.status
	}
	first, size := utf8.DecodeRuneInString(err.Error())
	writeJSON(w, status, map[string]string{"error": string(unicode.ToUpper(first)) + err.Error()[size:]})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		writeError(w, failure(http.StatusInternalServerError, "cannot encode the reply: %w", err))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // the page has gone
}

// readJSON reads the whole body, since only then does net/http notice that the page has gone.
func readJSON[T any](r *http.Request) (value T, err error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	switch {
	case err != nil:
		return value, fmt.Errorf("cannot read the request: %w", err)
	case len(body) > maxBody:
		return value, failure(http.StatusRequestEntityTooLarge, "the request is larger than the limit of %d MiB: shorten the conversation", maxBody>>20)
	}
	if err := json.Unmarshal(body, &value); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return value, fmt.Errorf("%s cannot be %.40s: correct it", wrong.Field, wrong.Value)
		}
		return value, errors.New("the request is not JSON: reload the page")
	}
	return value, nil
}
