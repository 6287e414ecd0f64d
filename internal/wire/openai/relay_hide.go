package openai

import (
	"bytes"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

// A usageHider asks for the usage of a stream whose caller did not, and takes out of that
// stream what the asking put in.
type usageHider struct {
	wholeEditor
	asked bool

	// held is llama.cpp's finish chunk, which has no text. Asking moves that chunk's timings
	// to the usage event, which follows in the same write, so it waits to get them back.
	held []byte
	// The memory of the last result.
	stripped []byte
	events   [2][]byte
}

func (e *usageHider) Request(body []byte) []byte {
	body = wire.SetRaw(body, "stream_options.include_usage", "true")
	e.asked = body != nil
	return body
}

func (e *usageHider) Event(data []byte, reply *wire.Reply, _ wire.Counter) (events [][]byte, changed bool) {
	if !e.asked {
		return nil, false
	}
	shown, changed := e.hide(data)
	events = e.events[:0]
	switch {
	case e.held != nil:
		if shown == nil {
			e.held = withTimings(e.held, data)
		}
		events, changed, e.held = append(events, e.held), true, nil
	case reply.FinishReason != "" && awaitsTimings(shown):
		e.held = bytes.Clone(shown)
		return nil, true
	case !changed:
		return nil, false
	}
	if shown != nil {
		events = append(events, shown)
	}
	return events, changed
}

// hide returns an event as it would have been, or nil if it would not have been sent.
func (e *usageHider) hide(data []byte) (shown []byte, changed bool) {
	if !bytes.Contains(data, []byte(usageKey)) {
		return data, false
	}
	start, end, found := findPlaceholder(data)
	if !found {
		c, ok := readChunk(data)
		if start, end, found = findUsage(data); !ok || !found {
			return data, false
		}
		switch {
		case c.usage.IsObject() && !c.hasChoice:
			return nil, true
		case c.finish != "" && gjson.GetBytes(data, "usage").IsObject() && !c.hasPlaceholderUsage():
			return data, false // some engines put it there unasked
		}
	}
	e.stripped = append(append(e.stripped[:0], data[:start]...), data[end:]...)
	return e.stripped, true
}

// findUsage finds an object's usage, with the comma that joins it to another key.
func findUsage(data []byte) (start, end int, found bool) {
	previousEnd := 0
	for key, value := range gjson.ParseBytes(data).ForEach {
		switch valueEnd := value.Index + len(value.Raw); {
		case found:
			return start, key.Index, true
		case key.Str != "usage":
			previousEnd = valueEnd
		case previousEnd > 0:
			return previousEnd, valueEnd, true
		default:
			start, end, found = key.Index, valueEnd, true
		}
	}
	return start, end, found
}

// awaitsTimings knows llama.cpp by the order of its keys and by its fingerprint, which is
// a build number.
func awaitsTimings(data []byte) bool {
	return bytes.HasPrefix(data, []byte(`{"choices":[{"finish_reason":"`)) &&
		bytes.Contains(data, []byte(`"delta":{}`)) &&
		bytes.Contains(data, []byte(`"system_fingerprint":"b`)) &&
		!bytes.Contains(data, []byte(`"`+llamaCppTimings+`"`))
}

func withTimings(finish, usageEvent []byte) []byte {
	if timings := gjson.GetBytes(usageEvent, llamaCppTimings); timings.IsObject() {
		if restored := wire.SetRaw(finish, llamaCppTimings, timings.Raw); restored != nil {
			return restored
		}
	}
	return finish
}
