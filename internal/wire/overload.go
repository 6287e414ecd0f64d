package wire

import (
	"net/http"
	"slices"
	"strings"
)

// IsOverload reports whether a failure was for lack of room. The status is that of the
// response, so it is a success for an error in a stream.
//
// A 503 alone does not tell: a server that is loading and a gateway with no upstream give it too.
func IsOverload(status int, body string) bool {
	const groqOutOfCapacity, anthropicOverloaded = 498, 529
	switch {
	case status == http.StatusTooManyRequests, status == groqOutOfCapacity, status == anthropicOverloaded:
		return true
	case status >= http.StatusMultipleChoices && status < http.StatusInternalServerError:
		return false // its message may quote the prompt
	}
	message, codes := " "+strings.ToLower(ErrorMessage(body)), errorCodes(body)
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
	}
	switch {
	case says("has faulted", " loading"):
		return false // on Anthropic's route, vLLM and SGLang call every 503 an overloaded_error
	case slices.ContainsFunc(codes, isOverloadCode), says("overloaded", "queue is full", "maximum queue size", "over_capacity"):
		return true
	}
	unavailable := status == http.StatusServiceUnavailable || slices.Contains(codes, "503")
	return unavailable && says("busy", "backlog", "capacity", "high demand", "too many requests", "rate limit",
		"waiting timeout", "higher priority", "memory pressure", "pool exhausted")
}

func isOverloadCode(code string) bool {
	switch code {
	case "429", "529", "rate_limit_error", "rate_limit_exceeded", "too_many_requests", "resource_exhausted":
		return true
	}
	return strings.Contains(code, "overloaded")
}

// errorCodes returns, in lower case, whatever an error body has for a code or a type.
func errorCodes(body string) (codes []string) {
	doc, err := ParseJSON(body)
	if err != nil {
		return nil
	}
	for _, prefix := range []string{"", "error.", "0.error.", "response.error.", "choices.0.error."} {
		for _, key := range []string{"code", "type", "error_type", "status", "status_code"} {
			if code := doc.Get(prefix + key); code.Exists() {
				codes = append(codes, strings.ToLower(code.String()))
			}
		}
	}
	return codes
}
