package playground

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tokenmeter/internal/client"
	"tokenmeter/internal/wire"
)

// An Ask is a conversation that wants its next answer.
type Ask struct {
	Model string `json:"model"`
	// Protocol is empty for the endpoint's best.
	Protocol string    `json:"protocol"`
	System   string    `json:"system"`
	Messages []Message `json:"messages"`

	MaxTokens   *int     `json:"max_tokens"`
	Temperature *float64 `json:"temperature"`
	TopP        *float64 `json:"top_p"`
	TopK        *int     `json:"top_k"`
	Seed        *int     `json:"seed"`

	// Repeat says that the server has had this prompt before, as far as the page knows.
	Repeat bool `json:"repeat"`
	// Earlier holds the fingerprints that the page was given, by this process or one before it.
	Earlier []Fingerprint `json:"earlier"`
	// Fresh asks for a measure of prefill, on a prompt that no cache has seen, and not for an answer.
	Fresh bool `json:"fresh"`
}

// A Message is a turn of the user or the assistant.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

func (a *Ask) validate() error {
	switch {
	case len(a.Messages) == 0 || a.Messages[len(a.Messages)-1].Role != wire.UserRole:
		return errors.New("the conversation must end with a message of the user's")
	case slices.ContainsFunc(a.Messages, func(m Message) bool { return m.Role != wire.UserRole && m.Role != wire.AssistantRole }):
		return errors.New("a message's role must be user or assistant")
	case a.MaxTokens != nil && (*a.MaxTokens < 1 || *a.MaxTokens > client.MaxEvents):
		return fmt.Errorf("the limit of output tokens must be from 1 to %d", client.MaxEvents)
	case a.Temperature != nil && *a.Temperature < 0:
		return errors.New("the temperature cannot be negative")
	case a.TopP != nil && (*a.TopP < 0 || *a.TopP > 1):
		return errors.New("top p must be from 0 to 1")
	}
	return nil
}

func (a *Ask) turns() []Message {
	if a.System == "" {
		return a.Messages
	}
	return slices.Concat([]Message{{wire.SystemRole, a.System}}, a.Messages)
}

func (a *Ask) conversation() (messages []wire.Message) {
	for _, turn := range a.turns() {
		messages = append(messages, wire.TextMessage(turn.Role, turn.Content))
	}
	return messages
}

// request holds the conversation in both forms: a protocol with no messages sends its text.
func (a *Ask) request() wire.Request {
	return wire.Request{Model: a.Model, Prompt: a.text(), Conversation: a.conversation(), Stream: true}
}

// text is a lone message as it is, and anything more as a transcript.
func (a *Ask) text() string {
	turns := a.turns()
	if len(turns) == 1 {
		return turns[0].Content
	}
	speakers := map[string]string{wire.UserRole: "User: ", wire.AssistantRole: "Assistant: "}
	var text strings.Builder
	for _, turn := range turns {
		text.WriteString(speakers[turn.Role] + turn.Content + "\n\n")
	}
	return text.String() + "Assistant:"
}

// sampling returns the settings that were given, where the protocol takes them.
func (a *Ask) sampling(traits wire.Traits) (extra wire.Extra) {
	add := func(name, value string) {
		extra = append(extra, wire.Field{Key: traits.SamplingField(name), Value: json.RawMessage(value)})
	}
	if a.Temperature != nil {
		add("temperature", strconv.FormatFloat(*a.Temperature, 'g', -1, 64))
	}
	if a.TopP != nil {
		add("top_p", strconv.FormatFloat(*a.TopP, 'g', -1, 64))
	}
	if a.TopK != nil {
		add("top_k", strconv.Itoa(*a.TopK))
	}
	if a.Seed != nil {
		add("seed", strconv.Itoa(*a.Seed))
	}
	return extra
}
