// Package openai speaks OpenAI's protocols, which most engines serve: chat and text
// completions, responses and embeddings.
package openai

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

// Chat is POST /v1/chat/completions.
type Chat struct {
	failures
	choices int // that a relayed request asks for
	// newLimit sends max_completion_tokens. It is not the default because Ollama
	// and llama-cpp-python silently ignore it.
	newLimit bool
}

// Completions is POST /v1/completions.
type Completions struct {
	failures
	choices int
}

type settings struct {
	MaxTokens           int            `json:"max_tokens,omitempty"`
	MaxCompletionTokens int            `json:"max_completion_tokens,omitempty"`
	IgnoreEOS           bool           `json:"ignore_eos,omitempty"`
	Stream              bool           `json:"stream"`
	StreamOptions       *streamOptions `json:"stream_options,omitempty"`
	// Logprobs is a switch in a chat, and the number of alternatives in a completion.
	Logprobs    any `json:"logprobs,omitempty"`
	TopLogprobs int `json:"top_logprobs,omitempty"`
}

type streamOptions struct {
	IncludeUsage bool `json:"include_usage"`
	Continuous   bool `json:"continuous_usage_stats,omitempty"`
}

func chatRoute() wire.Route        { return wire.Route{Path: "/chat/completions", Versioned: true} }
func completionsRoute() wire.Route { return wire.Route{Path: "/completions", Versioned: true} }

// Traits implements wire.Protocol.
func (Chat) Traits() wire.Traits {
	t := chatTraits
	t.Chat, t.Converses = true, true
	return t
}

// Traits implements wire.Protocol.
func (Completions) Traits() wire.Traits { return completionsTraits }

// They are made once, since every request asks several times.
var chatTraits, completionsTraits = traits("openai-chat", chatRoute()), traits("openai-completions", completionsRoute())

func traits(name string, route wire.Route) wire.Traits {
	return wire.Traits{
		Name:        name,
		Routes:      []wire.Route{route},
		StreamField: "stream",
		LimitFields: []string{"max_tokens", "max_completion_tokens"},
		ForceField:  "ignore_eos",
		NamesModel:  true,

		TakesSchema:   true,
		GivesLogprobs: true,
	}
}

// Encode implements wire.Protocol.
func (c Chat) Encode(req wire.Request) (wire.Call, error) {
	s := newSettings(req)
	if c.newLimit {
		s.MaxTokens, s.MaxCompletionTokens = 0, req.MaxTokens
	}
	if req.TopLogprobs > 0 {
		s.Logprobs, s.TopLogprobs = true, req.TopLogprobs
	}
	body := wire.AddList(req.StartBody(), "messages", wire.EncodeMessages(req.Messages()))
	data, err := finishBody(addResponseFormat(body, req), &req, req.ToolList(), s)
	return wire.Call{Route: chatRoute(), Body: data}, err
}

// Encode implements wire.Protocol.
func (Completions) Encode(req wire.Request) (wire.Call, error) {
	s := newSettings(req)
	if req.TopLogprobs > 0 {
		s.Logprobs = req.TopLogprobs
	}
	body := wire.AddText(addResponseFormat(req.StartBody(), req), "prompt", req.Prompt)
	data, err := finishBody(body, &req, nil, s)
	return wire.Call{Route: completionsRoute(), Body: data}, err
}

func addResponseFormat(body []byte, req wire.Request) []byte {
	if req.Schema == nil {
		return body
	}
	return wire.AddMember(body, "response_format", wire.Object("type", `"json_schema"`, "json_schema", wire.Object(namedSchema(req)...)))
}

// namedSchema returns the members that a schema has in a chat and in a response alike.
func namedSchema(req wire.Request) []string {
	return []string{"name", `"answer"`, "strict", strconv.FormatBool(!req.LooseSchema), "schema", string(req.Schema)}
}

func newSettings(req wire.Request) settings {
	s := settings{MaxTokens: req.MaxTokens, IgnoreEOS: req.ForceLength, Stream: req.Stream}
	if req.Stream {
		s.StreamOptions = &streamOptions{IncludeUsage: true, Continuous: req.RunningUsage}
	}
	return s
}

// finishBody adds to a body its tools, our settings, and those of the request's Fields that
// do not contend with them.
func finishBody(body []byte, req *wire.Request, tools []string, settings any) ([]byte, error) {
	body = wire.AddList(body, "tools", tools)
	ownFrom := len(body)
	body, err := wire.AddMembers(body, settings)
	if err != nil || len(req.Fields) == 0 {
		return body, err
	}
	return addFields(body, req, "{"+string(body[ownFrom:]), len(tools) > 0), nil
}

func addFields(body []byte, req *wire.Request, settings string, hasTools bool) []byte {
	own := gjson.Parse(settings).Map()
	for key, value := range gjson.ParseBytes(req.Fields).ForEach {
		_, taken := own[key.Str]
		switch key.Str {
		case "model", "messages", "prompt", "input", "stream_options":
			taken = true
		case "max_tokens", "max_completion_tokens", "max_output_tokens":
			taken = req.MaxTokens > 0
		case "tools":
			taken = hasTools
		case "response_format", "text":
			taken = req.Schema != nil
		}
		if !taken {
			body = wire.AddMember(body, key.Str, value.Raw)
		}
	}
	return body
}

// Adapt implements wire.Adapter: OpenAI's reasoning models refuse max_tokens and
// name its successor.
func (c Chat) Adapt(status int, message string) (wire.Protocol, bool) {
	refused := status == http.StatusBadRequest && strings.Contains(message, "max_completion_tokens")
	return Chat{newLimit: true}, refused && !c.newLimit
}

// NewParser implements wire.Protocol.
func (c Chat) NewParser(header http.Header, reply *wire.Reply) wire.Parser {
	return newParser(header, reply, c.choices)
}

// NewParser implements wire.Protocol.
func (c Completions) NewParser(header http.Header, reply *wire.Reply) wire.Parser {
	return newParser(header, reply, c.choices)
}
