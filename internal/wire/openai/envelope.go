package openai

import (
	"bytes"
	"strings"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

// An envelope is an event with its text cut out. Most engines send event after
// event that differs only in that text, and such an event says nothing else new.
// Comparing it with the last costs a tenth of parsing it.
type envelope struct {
	before, after string // up to and from the text's quotes
	reasoning     bool
	// A running usage is cut out too. Then after ends at it, and closing follows it.
	closing string
}

// envelopeOf returns the envelope of a parsed event, or the zero envelope unless
// all its output is one string.
func envelopeOf(data string, c *chunk) envelope {
	text := c.lastText
	reasoning := c.delta == wire.Delta{Reasoning: text.Str}
	if text.Str == "" || (!reasoning && c.delta != wire.Delta{Text: text.Str}) {
		return envelope{}
	}
	textEnd := text.Index + len(text.Raw) - 1
	e := envelope{before: data[:text.Index+1], after: data[textEnd:], reasoning: reasoning}
	if usage := c.usage; usage.Index > textEnd && !c.timings.Exists() && strings.HasPrefix(data[usage.Index:], usage.Raw) {
		e.after, e.closing = data[textEnd:usage.Index], data[usage.Index+len(usage.Raw):]
	}
	return e
}

// open returns the output of an event that is the envelope around a text with no
// escapes, and its usage if the envelope has a place for one.
func (e *envelope) open(data []byte) (_ wire.Delta, usage string, ok bool) {
	const longestUsage = 512
	text, ok := cutPrefix(data, e.before)
	end := bytes.IndexByte(text, '"')
	if !ok || e.before == "" || end <= 0 {
		return wire.Delta{}, "", false
	}
	rest, ok := cutPrefix(text[end:], e.after)
	size := len(rest) - len(e.closing)
	if !ok || size < 0 || size > longestUsage || string(rest[size:]) != e.closing {
		return wire.Delta{}, "", false
	}
	usage = string(rest[:size])
	fits := usage == ""
	if e.closing != "" {
		fits = strings.HasPrefix(usage, "{") && gjson.Valid(usage)
	}
	if !fits {
		return wire.Delta{}, "", false
	}
	text = text[:end]
	for _, b := range text {
		if b < ' ' || b == '\\' {
			return wire.Delta{}, "", false
		}
	}
	if e.reasoning {
		return wire.Delta{Reasoning: string(text)}, usage, true
	}
	return wire.Delta{Text: string(text)}, usage, true
}

func cutPrefix(data []byte, prefix string) (rest []byte, ok bool) {
	if len(data) < len(prefix) || string(data[:len(prefix)]) != prefix {
		return nil, false
	}
	return data[len(prefix):], true
}
