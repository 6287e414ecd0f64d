package sim

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
)

// imageTokens is the cost of an image, whatever its size.
const imageTokens = 256

// chatFields holds the fields of a conversation, in any protocol.
type chatFields struct {
	Messages []message `json:"messages"`
	Tools    []object  `json:"tools"`
}

// message is one turn of a conversation, or one input item of a response.
type message struct {
	Role      string   `json:"role"`
	Content   any      `json:"content"`
	Images    []string `json:"images"`
	ToolCalls []struct {
		Function call `json:"function"`
	} `json:"tool_calls"`

	call       // an item may be one
	Output any `json:"output"`
}

type call struct {
	Name      string `json:"name"`
	Arguments any    `json:"arguments"`
}

// dialogue is the texts of a conversation, in runs that are in turn the caller's and the
// model's. The same conversation gives the same dialogue in every protocol.
type dialogue [][]string

// dialogue takes a system prompt that is given apart from the messages, or nil.
func (f chatFields) dialogue(system any) (dialogue, *apiError) {
	if len(f.Messages) == 0 {
		return nil, newError(errInvalid, "messages must hold at least one message")
	}
	opening, ok := appendContent(toolTexts(f.Tools), system)
	if !ok {
		return nil, newError(errInvalid, "system must be a string or a list of parts")
	}
	d := dialogue{opening}
	for i, m := range f.Messages {
		if byModel := m.Role == "assistant" || m.Arguments != nil; byModel != d.endsWithModel() {
			d = append(d, nil)
		}
		if d[len(d)-1], ok = m.appendTexts(d[len(d)-1]); !ok {
			return nil, newError(errInvalid, "messages[%d].content must be a string or a list of parts", i)
		}
	}
	return d, nil
}

func (d dialogue) endsWithModel() bool { return len(d)%2 == 0 }

func toolTexts(tools []object) (texts []string) {
	for _, tool := range tools {
		if function, ok := tool["function"].(object); ok {
			tool = function
		}
		for _, key := range []string{"name", "description", "parameters", "input_schema"} {
			texts = append(texts, asText(tool[key]))
		}
	}
	return texts
}

func (m message) appendTexts(texts []string) (_ []string, ok bool) {
	if texts, ok = appendContent(texts, m.Content); !ok {
		return nil, false
	}
	for _, image := range m.Images {
		texts = append(texts, imageText(image))
	}
	for _, c := range m.ToolCalls {
		texts = append(texts, c.Function.Name, asText(c.Function.Arguments))
	}
	if m.Arguments != nil {
		texts = append(texts, m.Name, asText(m.Arguments))
	}
	return appendContent(texts, m.Output)
}

// appendContent leaves out the parts that templates do, such as earlier reasoning.
func appendContent(texts []string, content any) (_ []string, ok bool) {
	switch content := content.(type) {
	case nil:
		return texts, true
	case string:
		return append(texts, content), true
	case []any:
		for _, item := range content {
			part, ok := item.(object)
			if ok {
				texts, ok = appendPart(texts, part)
			}
			if !ok {
				return nil, false
			}
		}
		return texts, true
	default:
		return nil, false
	}
}

func appendPart(texts []string, part object) (_ []string, ok bool) {
	switch part["type"] {
	case "image_url", "input_image", "image":
		return append(texts, imageText(asText(part))), true
	case "tool_use":
		return append(texts, asText(part["name"]), asText(part["input"])), true
	case "tool_result":
		return appendContent(texts, part["content"])
	default:
		return append(texts, asText(part["text"])), true
	}
}

func asText(value any) string {
	if text, ok := value.(string); ok || value == nil {
		return text
	}
	return string(encodeJSON(value))
}

// imageText stands for an image, which is never fetched or decoded. Only the same image has
// the same text, and so hits the cache.
func imageText(image string) string {
	hash := fnv.New64a()
	hash.Write([]byte(image))
	return strings.Repeat(fmt.Sprintf("image%x ", hash.Sum64()), imageTokens)
}

// tokens puts the dialogue in the chat template. A header opens each run, and the answer
// that is asked for, so a prompt and its answer are a prefix of the next turn's prompt.
func (d dialogue) tokens() (tokens []token) {
	header := slices.Repeat([]token{templateToken}, templateTokens/2)
	for _, run := range d.opened() {
		tokens = append(tokens, header...)
		for _, text := range run {
			tokens = appendTokens(tokens, text)
		}
	}
	return tokens
}

// text writes the template out, as a text of as many tokens as tokens gives.
func (d dialogue) text() string {
	var text strings.Builder
	for i, run := range d.opened() {
		text.WriteString([...]string{"<user/>", "<assistant/>"}[i%2])
		text.WriteString(strings.Join(run, "\n"))
	}
	return text.String()
}

// opened ends the dialogue with the model's run. One that the caller began is continued.
func (d dialogue) opened() dialogue {
	if d.endsWithModel() {
		return d
	}
	return append(slices.Clip(d), nil)
}
