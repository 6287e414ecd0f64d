package wire_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
)

func TestAnEventIsEmittedByThePushThatEndsIt(t *testing.T) {
	for _, end := range []string{"\n\n", "\r\r", "\r\n\r"} {
		var text string
		decoder := wire.NewDecoder(openai.Completions{}, nil, func(d wire.Delta) { text += d.Text })
		if err := decoder.Push([]byte(`data: {"choices":[{"text":"x"}]}` + end)); err != nil || text != "x" {
			t.Errorf("after %q: text %q, %v; want x without waiting for more", end, text, err)
		}
	}
}

func TestAWholeBodyIsBounded(t *testing.T) {
	decoder := wire.NewDecoder(openai.Chat{}, nil, func(wire.Delta) {})
	err := decoder.Push(bytes.Repeat([]byte("["), wire.MaxBodySize+1))
	if _, ok := errors.AsType[*wire.MalformedError](err); !ok || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("got %v, want a malformed response and the limit", err)
	}
}

// A secret must reach the caller whole, to be masked, even in a page of mostly space.
func TestAPageIsQuotedFarEnough(t *testing.T) {
	page := "<p>" + strings.Repeat(" ", 2040) + "CANARY-123</p>"
	decoder := wire.NewDecoder(openai.Chat{}, nil, func(wire.Delta) {})
	if err := errors.Join(decoder.Push([]byte(page)), decoder.Close()); err == nil || !strings.HasSuffix(err.Error(), page) {
		t.Errorf("got %v, want the whole page", err)
	}
}
