// Package openai speaks OpenAI's protocols, which most engines serve: chat and text
// completions, responses and embeddings.
package openai

import (
	"encoding/json"
	"net/http"
	"strings"

	"tokenmeter/internal/wire"
)

// Chat is POST /v1/chat/completions.
type Chat struct {
	// newLimit sends max_completion_tokens. It is not the default because Ollama
	// and llama-cpp-python silently ignore it.
	newLimit bool
}

// Completions is POST /v1/completions.
type Completions struct{}

type body struct {
	Model               string         `json:"model"`
	Messages            []wire.Message `json:"messages,omitempty"`
	Prompt              string         `json:"prompt,omitempty"`
	MaxTokens           int            `json:"max_tokens,omitempty"`
	MaxCompletionTokens int            `json:"max_completion_tokens,omitempty"`
	IgnoreEOS           bool           `json:"ignore_eos,omitempty"`
	Stream              bool           `json:"stream"`
	StreamOptions       *streamOptions `json:"stream_options,omitempty"`
}

type streamOptions struct {
	IncludeUsage bool `json:"include_usage"`
}

func chatRoute() wire.Route        { return wire.Route{Path: "/chat/completions", Versioned: true} }
func completionsRoute() wire.Route { return wire.Route{Path: "/completions", Versioned: true} }

// Traits implements wire.Protocol.
func (Chat) Traits() wire.Traits {
	t := traits("openai-chat", chatRoute())
	t.Chat = true
	return t
}

// Traits implements wire.Protocol.
func (Completions) Traits() wire.Traits { return traits("openai-completions", completionsRoute()) }

func traits(name string, route wire.Route) wire.Traits {
	return wire.Traits{
		Name:        name,
		Routes:      []wire.Route{route},
		StreamField: "stream",
		LimitFields: []string{"max_tokens", "max_completion_tokens"},
		ForceField:  "ignore_eos",
		NamesModel:  true,
	}
}

// Encode implements wire.Protocol.
func (c Chat) Encode(req wire.Request) (wire.Call, error) {
	b := newBody(req)
	b.Messages = req.Messages()
	if c.newLimit {
		b.MaxTokens, b.MaxCompletionTokens = 0, req.MaxTokens
	}
	data, err := json.Marshal(b)
	return wire.Call{Route: chatRoute(), Body: data}, err
}

// Encode implements wire.Protocol.
func (Completions) Encode(req wire.Request) (wire.Call, error) {
	b := newBody(req)
	b.Prompt = req.Prompt
	data, err := json.Marshal(b)
	return wire.Call{Route: completionsRoute(), Body: data}, err
}

func newBody(req wire.Request) body {
	b := body{Model: req.Model, MaxTokens: req.MaxTokens, IgnoreEOS: req.ForceLength, Stream: req.Stream}
	if req.Stream {
		b.StreamOptions = &streamOptions{IncludeUsage: true}
	}
	return b
}

// Adapt implements wire.Adapter: OpenAI's reasoning models refuse max_tokens and
// name its successor.
func (c Chat) Adapt(status int, message string) (wire.Protocol, bool) {
	refused := status == http.StatusBadRequest && strings.Contains(message, "max_completion_tokens")
	return Chat{newLimit: true}, refused && !c.newLimit
}

// NewParser implements wire.Protocol.
func (Chat) NewParser(header http.Header, reply *wire.Reply) wire.Parser {
	return newParser(header, reply)
}

// NewParser implements wire.Protocol.
func (Completions) NewParser(header http.Header, reply *wire.Reply) wire.Parser {
	return newParser(header, reply)
}
