package workload

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"tokenmeter/internal/wire"
)

// withSystem opens messages with a system prompt. It joins one that they have, since some
// templates refuse a second.
func withSystem(prompt string, messages []wire.Message) []wire.Message {
	prompt = strings.TrimSpace(prompt)
	own := messages[0]
	if own.Role != wire.SystemRole || !strings.HasPrefix(own.Content, `"`) {
		return slices.Concat([]wire.Message{wire.TextMessage(wire.SystemRole, prompt)}, messages)
	}
	return withOpening(prompt, messages)
}

// withOpening puts text before that of the first message, or in a system prompt if that message has parts.
func withOpening(text string, messages []wire.Message) []wire.Message {
	own := messages[0]
	if !strings.HasPrefix(own.Content, `"`) || len(own.Parts) == 0 {
		return slices.Concat([]wire.Message{wire.TextMessage(wire.SystemRole, text)}, messages)
	}
	joined := wire.SetRaw([]byte(own.Raw), "content", wire.Quote(text+separator+own.Parts[0].PlainText()))
	return slices.Concat([]wire.Message{wire.ParseMessage(string(joined))}, messages[1:])
}

// withMark makes messages unlike any others from their system prompt on, which they may still share.
func withMark(mark string, messages []wire.Message) []wire.Message {
	own := messages[0]
	if own.Role != wire.SystemRole || !strings.HasPrefix(own.Content, `"`) {
		return withSystem(mark, messages)
	}
	joined := wire.SetRaw([]byte(own.Raw), "content", wire.Quote(own.Parts[0].PlainText()+separator+mark))
	return slices.Concat([]wire.Message{wire.ParseMessage(string(joined))}, messages[1:])
}

// toolCall returns a call with the given id, as JSON. Its arguments are valid JSON, which servers parse.
func toolCall(id string) string {
	return wire.Object("id", id, "type", `"function"`, "function", wire.Object("name", `"run"`, "arguments", wire.Quote(`{"command":"next"}`)))
}

// answerBefore returns the answer that called the tools whose results are among messages.
func answerBefore(answer string, messages []wire.Message) wire.Message {
	var calls []string
	for _, m := range messages {
		if m.Role == wire.ToolRole {
			calls = append(calls, toolCall(m.CallID))
		}
	}
	return wire.ParseMessage(wire.Object("role", `"assistant"`, "content", wire.Quote(answer), "tool_calls", wire.List(calls)))
}

// shells are messages with a hole for their text, by their place in a history and their role. All
// sessions share them.
type shells struct {
	mu    sync.Mutex
	built [][roles]wire.Message
}

// upTo returns those of so many places, at least.
func (s *shells) upTo(places int) [][roles]wire.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Mistral's templates take only ids of nine letters and digits.
	id := func(place int) string { return fmt.Sprintf(`"call%05d"`, place) }
	for n := len(s.built); n < places; n++ {
		shell := func(role string, members ...string) wire.Message {
			return wire.ParseMessage(wire.Object(append([]string{"role", wire.Quote(role), "content", wire.Hole(n)}, members...)...))
		}
		s.built = append(s.built, [roles]wire.Message{
			system: shell(wire.SystemRole), user: shell(wire.UserRole), assistant: shell(wire.AssistantRole),
			caller: shell(wire.AssistantRole, "tool_calls", wire.List([]string{toolCall(id(n))})),
			result: shell(wire.ToolRole, "tool_call_id", id(n-1)),
		})
	}
	return s.built
}
