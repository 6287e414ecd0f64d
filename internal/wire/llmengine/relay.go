package llmengine

import (
	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

// Relay implements wire.Relayer. The model is named in the query.
func (Protocol) Relay(route wire.Route, body gjson.Result) (wire.Ask, wire.Editor, bool) {
	ask := wire.Ask{Protocol: Protocol{}, Stream: route.Path == streamRoute().Path}
	ask.Several = ask.AddPrompts(body.Get("prompt")) > 1
	return ask, editor{}, true
}

// Failure implements wire.Relayer.
func (Protocol) Failure(_ int, message string) []byte {
	return []byte(wire.Object("detail", wire.Quote(message)))
}

type editor struct {
	wire.Unchanged
}

func (e editor) Event(data []byte, reply *wire.Reply, count wire.Counter) (events [][]byte, changed bool) {
	switch {
	case data != nil && reply.Ended:
		return wire.Replace(e.Whole(data, count))
	case data == nil && !reply.Ended && (reply.Usage.Input == nil || reply.Usage.Output == nil):
		// Over TensorRT-LLM no event says that it is the last.
		last := wire.Object("request_id", wire.Quote(reply.ID), "output", `{"text":"","finished":true}`, "error", "null")
		return wire.Replace(e.Whole([]byte(last), count))
	}
	return nil, false
}

func (editor) Whole(body []byte, count wire.Counter) []byte {
	return wire.CountFields{Object: "output", Input: wire.PromptTokensKey, Output: wire.CompletionTokensKey, ZeroIsUnknown: true}.Fill(body, count)
}
