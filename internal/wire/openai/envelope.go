package openai

import "tokenmeter/internal/wire"

// An envelope is an event with its text cut out. Most engines send event after
// event that differs only in that text, and such an event says nothing else new.
// Comparing it with the last costs a tenth of parsing it.
type envelope struct {
	before, after string // up to and from the text's quotes
	reasoning     bool
}

// envelopeOf returns the envelope of a parsed event, or the zero envelope unless
// all its output is one string.
func envelopeOf(data string, c *chunk) envelope {
	text := c.lastText
	reasoning := c.delta == wire.Delta{Reasoning: text.Str}
	if text.Str == "" || (!reasoning && c.delta != wire.Delta{Text: text.Str}) {
		return envelope{}
	}
	return envelope{before: data[:text.Index+1], after: data[text.Index+len(text.Raw)-1:], reasoning: reasoning}
}

// open returns the output of an event that is the envelope around a text with no
// escapes.
func (e *envelope) open(data []byte) (wire.Delta, bool) {
	start, end := len(e.before), len(data)-len(e.after)
	if start == 0 || start >= end || string(data[:start]) != e.before || string(data[end:]) != e.after {
		return wire.Delta{}, false
	}
	text := data[start:end]
	for _, b := range text {
		if b < ' ' || b == '"' || b == '\\' {
			return wire.Delta{}, false
		}
	}
	if e.reasoning {
		return wire.Delta{Reasoning: string(text)}, true
	}
	return wire.Delta{Text: string(text)}, true
}
