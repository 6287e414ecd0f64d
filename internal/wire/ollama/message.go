package ollama

import (
	"errors"
	"slices"

	"tokenmeter/internal/wire"
)

// convertMessage returns a message with one text, its images beside that, and the arguments
// of its calls as objects.
func convertMessage(m wire.Message) (string, error) {
	images := slices.Clone(m.Images)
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
	var calls []string
	for _, call := range m.Calls {
		input, err := call.Input()
		if err != nil {
			return "", err
		}
		calls = append(calls, wire.Object("id", call.ID, "function", wire.Object("name", call.Name, "arguments", input)))
	}
	if m.Role == wire.DeveloperRole {
		m.Role = wire.SystemRole
	}
	members := []string{
		"role", wire.Quote(m.Role), "content", wire.JoinTexts(m.Parts), "thinking", m.Reasoning, "images", wire.List(images), "tool_calls", wire.List(calls),
	}
	if m.Role == wire.ToolRole {
		members = append(members, "tool_name", m.ToolName, "tool_call_id", m.CallID)
	}
	return wire.Object(members...), nil
}
