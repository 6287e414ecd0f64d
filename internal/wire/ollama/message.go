package ollama

import (
	"errors"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

func addMessages(body []byte, req wire.Request) ([]byte, error) {
	if len(req.Conversation) == 0 {
		return wire.AddList(body, "messages", req.Messages()), nil
	}
	var messages []string
	err := req.EachMessage(func(m *wire.Message) error {
		message, err := convertMessage(m)
		messages = append(messages, message)
		return err
	})
	return wire.AddList(body, "messages", messages), err
}

// convertMessage returns a message with one text, its images beside that, and the arguments
// of its calls as objects.
func convertMessage(m *wire.Message) (string, error) {
	if m.Role == "" {
		return "", errors.New("it has no role")
	}
	if isNative(m) {
		return m.Raw, nil
	}
	var images, calls []string
	for _, image := range m.Members["images"].Array() {
		images = append(images, image.Raw)
	}
	for _, part := range m.Parts {
		switch _, data, inline := part.InlineImage(); {
		case inline:
			images = append(images, data)
		case part.ImageURL != "":
			return "", errors.New("an image is given by its address, and Ollama fetches none: give it as a file or a data URL in base64")
		case part.Text == "":
			return "", errors.New("it has a part that is neither a text nor an image_url, which are all that ollama-chat sends")
		}
	}
	for _, use := range m.Uses {
		input, err := use.Input()
		if err != nil {
			return "", err
		}
		calls = append(calls, wire.Object("id", use.ID, "function", wire.Object("name", use.Name, "arguments", input)))
	}
	members := []string{
		"role", m.Role, "content", wire.JoinTexts(m.Parts), "thinking", m.Reasoning, "images", wire.List(images), "tool_calls", wire.List(calls),
	}
	if m.Role == wire.ToolRole {
		members = append(members, "tool_name", m.ToolName, "tool_call_id", m.CallID)
	}
	return wire.Object(members...), nil
}

func isNative(m *wire.Message) bool {
	f := m.Members
	for _, use := range m.Uses {
		if !use.Arguments.IsObject() {
			return false
		}
	}
	return m.Role == f["role"].Raw && f["content"].Type != gjson.JSON && !f.Has("reasoning_content", "reasoning", "function_call") &&
		(m.Role != wire.ToolRole || m.ToolName == f["tool_name"].Raw)
}
