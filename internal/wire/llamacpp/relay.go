package llamacpp

import (
	"net/http"
	"strconv"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

// Relay implements wire.Relayer.
func (Protocol) Relay(_ wire.Route, body gjson.Result) (wire.Ask, wire.Editor, bool) {
	f := wire.Pick(body, "model", "stream", "prompt", "n", "n_cmpl", "image_data", "response_fields")
	ask := wire.Ask{Protocol: Protocol{}, Model: f["model"].Str, Stream: f["stream"].Bool(), Partial: f.Has("image_data")}
	if f.Has("response_fields") {
		ask.Protocol = filtered{}
	}
	prompts, copies := ask.AddPrompts(f["prompt"]), wire.Copies(f["n"], f["n_cmpl"])
	ask.Several = prompts*copies > 1
	if ask.Several {
		// Each answer has counts of its own, and a total belongs in none of them.
		ask.Protocol = wire.Batch(ask.Protocol, prompts, copies)
		return ask, wire.Unchanged{}, true
	}
	return ask, wire.NewEditor(wire.CountFields{Input: "tokens_evaluated", Output: "tokens_predicted"}), true
}

// Failure implements wire.Relayer.
func (Protocol) Failure(status int, message string) []byte {
	kind := "invalid_request_error"
	switch {
	case status == http.StatusServiceUnavailable:
		kind = "unavailable_error"
	case status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return []byte(wire.Object("error", wire.Object("code", strconv.Itoa(status), "message", wire.Quote(message), "type", wire.Quote(kind))))
}

// filtered reads the answer to a caller who chose the fields of its last event, which may
// then lack "stop". The events before it always have that key.
type filtered struct {
	Protocol
}

func (filtered) NewParser(_ http.Header, reply *wire.Reply) wire.Parser {
	return filteredParser{parser{reply}}
}

type filteredParser struct {
	parser
}

func (p filteredParser) Event(name string, data []byte) (wire.Delta, error) {
	delta, err := p.parser.Event(name, data)
	if err == nil && !gjson.GetBytes(data, "stop").Exists() {
		p.reply.Complete, p.reply.Ended = true, true
	}
	return delta, err
}

func (p filteredParser) Whole(body string) (wire.Delta, error) {
	delta, err := p.parser.Whole(body)
	p.reply.Complete = err == nil
	return delta, err
}
