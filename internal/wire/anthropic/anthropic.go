// Package anthropic speaks Anthropic's Messages protocol, which most engines also serve.
package anthropic

import (
	"encoding/json"
	"net/http"

	"tokenmeter/internal/wire"
)

// Messages is POST /v1/messages.
type Messages struct{}

type body struct {
	Model     string         `json:"model"`
	Messages  []wire.Message `json:"messages"`
	MaxTokens int            `json:"max_tokens"`
	Stream    bool           `json:"stream"`
}

func route() wire.Route { return wire.Route{Path: "/messages", Versioned: true} }

// Traits implements wire.Protocol.
func (Messages) Traits() wire.Traits {
	return wire.Traits{
		Name:        "anthropic",
		Routes:      []wire.Route{route()},
		Header:      http.Header{"Anthropic-Version": {"2023-06-01"}},
		KeyHeader:   "x-api-key",
		KeyVariable: "ANTHROPIC_API_KEY",
		StreamField: "stream",
		LimitFields: []string{"max_tokens"},
		NamesModel:  true,
		Chat:        true,
	}
}

// Encode implements wire.Protocol.
func (Messages) Encode(req wire.Request) (wire.Call, error) {
	data, err := json.Marshal(body{Model: req.Model, Messages: req.Messages(), MaxTokens: req.MaxTokens, Stream: req.Stream})
	return wire.Call{Route: route(), Body: data}, err
}

// NewParser implements wire.Protocol.
func (Messages) NewParser(_ http.Header, reply *wire.Reply) wire.Parser {
	return &parser{reply: reply}
}
