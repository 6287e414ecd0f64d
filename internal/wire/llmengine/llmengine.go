// Package llmengine speaks the completion protocol of Scale's LLM Engine.
package llmengine

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

// temperature is required. This is the default of the official client.
const temperature = 0.2

// Protocol is POST /v1/llm/completions-stream and /v1/llm/completions-sync.
type Protocol struct{}

type body struct {
	Prompt       string  `json:"prompt"`
	MaxNewTokens int     `json:"max_new_tokens"`
	Temperature  float64 `json:"temperature"`
}

func streamRoute() wire.Route { return wire.Route{Path: "/llm/completions-stream", Versioned: true} }
func wholeRoute() wire.Route  { return wire.Route{Path: "/llm/completions-sync", Versioned: true} }

// Traits implements wire.Protocol. The route alone chooses streaming.
func (Protocol) Traits() wire.Traits {
	return wire.Traits{
		Name:        "llm-engine",
		Routes:      []wire.Route{streamRoute(), wholeRoute()},
		LimitFields: []string{"max_new_tokens"},
		NamesModel:  true,
	}
}

// Encode implements wire.Protocol.
func (Protocol) Encode(req wire.Request) (wire.Call, error) {
	route := wholeRoute()
	if req.Stream {
		route = streamRoute()
	}
	data, err := json.Marshal(body{Prompt: req.Prompt, MaxNewTokens: req.MaxTokens, Temperature: temperature})
	return wire.Call{Route: route, Query: url.Values{"model_endpoint_name": {req.Model}}, Body: data}, err
}

// NewParser implements wire.Protocol.
func (Protocol) NewParser(_ http.Header, reply *wire.Reply) wire.Parser {
	return &parser{reply: reply}
}

// parser tells the engine behind the gateway by which counts its events carry.
type parser struct {
	reply *wire.Reply
	// uncounted says that text came with no count of the output, as only DeepSpeed's does.
	uncounted bool
}

func (p *parser) Event(_ string, data []byte) (wire.Delta, error) {
	output, err := p.read(string(data))
	if err != nil || !output.IsObject() {
		return wire.Delta{}, err
	}
	text := output.Get("text").Str
	if output.Get("finished").Type == gjson.True {
		p.reply.Complete, p.reply.Ended = true, true
		if p.uncounted {
			text = "" // DeepSpeed ends with the whole text again
		}
		return wire.Delta{Text: text}, nil
	}
	if text != "" {
		p.uncounted = output.Get("num_completion_tokens").Type == gjson.Null
	}
	// TensorRT-LLM never says finished, so its answer may end after any event. It alone
	// counts the prompt before the end, which keeps a cut stream of the others from passing.
	p.reply.Complete = output.Get("num_prompt_tokens").Num > 0
	return wire.Delta{Text: text}, nil
}

func (p *parser) Whole(body string) (wire.Delta, error) {
	output, err := p.read(body)
	if err != nil {
		return wire.Delta{}, err
	}
	text := output.Get("text")
	if text.Type != gjson.String {
		return wire.Delta{}, &wire.MalformedError{Problem: "a response with no output", Input: body}
	}
	p.reply.Complete = true
	return wire.Delta{Text: text.Str}, nil
}

// read returns the output object, which may be null.
func (p *parser) read(data string) (gjson.Result, error) {
	doc, err := wire.ParseAnswer(data)
	if err != nil {
		return gjson.Result{}, err
	}
	output := doc.Get("output")
	p.reply.ID = cmp.Or(p.reply.ID, doc.Get("request_id").Str)
	wire.SetPositiveCount(&p.reply.Usage.Input, output.Get("num_prompt_tokens"))
	wire.SetPositiveCount(&p.reply.Usage.Output, output.Get("num_completion_tokens"))
	return output, nil
}
