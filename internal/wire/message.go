package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// The roles of a Message.
const (
	SystemRole    = "system"
	DeveloperRole = "developer"
	UserRole      = "user"
	AssistantRole = "assistant"
	ToolRole      = "tool"
)

// A Message is one of a conversation, in the terms of OpenAI's chat. It is parsed once, and every
// later turn shares it. All but its Role stay JSON, and are empty if absent, so that a text is
// never unescaped on its way from one protocol's shape to another.
type Message struct {
	// Raw is the message as it was given, with any members that have no field here.
	Raw                string
	Role               string
	Content, Reasoning string
	Parts              []Part   // the Content, of which a string is one part
	Images             []string // those beside the Content, where Ollama has them
	Calls              []ToolCall
	// CallID and ToolName are those of the call whose result this is.
	CallID, ToolName string

	// chatOnly says why it can be sent only as it was given.
	chatOnly error
}

// A Part is a text, an image by its URL, or else something that OpenAI's chat does not have,
// which may be in the protocol's own shape.
type Part struct {
	Text, ImageURL, Detail string
	// Raw is the part as it was given. It is empty for a text that was not a part of type text.
	Raw string
}

// TextMessage returns a message that is only a text.
func TextMessage(role, text string) Message {
	content := Quote(text)
	raw := Object("role", Quote(role), "content", content)
	content = raw[len(raw)-len(content)-1 : len(raw)-1] // so that memory holds it once
	return Message{Raw: raw, Role: role, Content: content, Parts: []Part{{Text: content}}}
}

// ParseMessage reads a message from valid JSON. What it cannot make out is left for the server
// to judge, or for a protocol that has to convert it.
func ParseMessage(raw string) Message {
	rest, text := liftText(raw)
	f := Pick(gjson.Parse(rest), "role", "content", "reasoning_content", "reasoning", "thinking",
		"images", "tool_calls", "function_call", "tool_call_id", "tool_name", "name")
	if text != "" {
		f["content"] = gjson.Result{Type: gjson.String, Raw: text}
	}
	m := Message{
		Raw: raw, Role: f["role"].Str, Content: f.value("content"), Images: elements(f["images"]),
		Reasoning: cmp.Or(f.text("reasoning_content"), f.text("reasoning"), f.text("thinking")),
		CallID:    f.text("tool_call_id"), ToolName: cmp.Or(f.text("tool_name"), f.text("name")),
	}
	if m.Role == "" {
		m.chatOnly = errors.New("it is not a JSON object with a role")
	}
	for _, element := range f["content"].Array() {
		part, err := parsePart(element)
		m.Parts, m.chatOnly = append(m.Parts, part), cmp.Or(m.chatOnly, err)
	}
	for _, element := range slices.Concat(f["tool_calls"].Array(), f["function_call"].Array()) {
		call, err := parseCall(element)
		m.Calls, m.chatOnly = append(m.Calls, call), cmp.Or(m.chatOnly, err)
	}
	return m
}

// liftText takes the usual content, one string, out of a message and leaves null. That string
// is nearly all of a conversation, and gjson would spend milliseconds on decoding it.
func liftText(message string) (rest, text string) {
	head, tail, _ := strings.Cut(message, `"content":`)
	nested := strings.ContainsAny(strings.TrimPrefix(head, "{"), `{[\`)
	start, end, found := NextString(tail, 0)
	if nested || !found || start != 1 {
		return message, ""
	}
	return head + `"content":null` + tail[end+1:], tail[:end+1]
}

func parsePart(part gjson.Result) (Part, error) {
	if part.Type == gjson.String {
		return Part{Text: part.Raw}, nil
	}
	f := Pick(part, "type", "text", "refusal", "image_url")
	switch kind := f["type"].Str; kind {
	case "text":
		if text := f.text("text"); text != "" {
			return Part{Text: text, Raw: part.Raw}, nil
		}
		return Part{Text: `""`}, nil
	case "refusal":
		return Part{Text: cmp.Or(f.text("refusal"), `""`)}, nil
	case "image_url":
		image := Fields{"url": f["image_url"]}
		if f["image_url"].IsObject() {
			image = Pick(f["image_url"], "url", "detail")
		}
		if image.text("url") == "" {
			return Part{}, errors.New("an image has no URL")
		}
		return Part{ImageURL: image.text("url"), Detail: image.text("detail"), Raw: part.Raw}, nil
	case "", "input_audio", "audio_url", "video_url", "file":
		return Part{}, fmt.Errorf("it has a part of type %q, which only openai-chat sends", kind)
	default:
		return Part{Raw: part.Raw}, nil
	}
}

// JSON returns the message as it was given. One that was put together from another protocol's
// request has the shape of OpenAI's chat.
func (m Message) JSON() string {
	if m.Raw != "" {
		return m.Raw
	}
	var calls []string
	for _, c := range m.Calls {
		calls = append(calls, Object("id", c.ID, "type", `"function"`, "function", Object("name", c.Name, "arguments", c.Arguments)))
	}
	return Object("role", Quote(m.Role), "content", m.Content, "reasoning_content", m.Reasoning, "tool_calls", List(calls), "tool_call_id", m.CallID)
}

// MarshalBinary lets a message travel as its JSON alone, of which the other fields are pieces.
func (m Message) MarshalBinary() ([]byte, error) { return []byte(m.JSON()), nil }

// UnmarshalBinary reads what MarshalBinary wrote.
func (m *Message) UnmarshalBinary(data []byte) error {
	*m = ParseMessage(string(data))
	return nil
}

// EncodeMessages returns the JSON of each message.
func EncodeMessages(messages []Message) []string {
	encoded := make([]string, len(messages))
	for i := range messages {
		encoded[i] = messages[i].JSON()
	}
	return encoded
}

// JoinTexts returns the texts among parts as one JSON string, with a line break between them.
func JoinTexts(parts []Part) string {
	if len(parts) == 1 && parts[0].Text != "" {
		return parts[0].Text
	}
	var texts []string
	for _, part := range parts {
		if part.Text != "" {
			texts = append(texts, part.Text[1:len(part.Text)-1])
		}
	}
	return `"` + strings.Join(texts, `\n`) + `"`
}

// PlainText returns the part's text, unescaped.
func (p Part) PlainText() string { return gjson.Parse(p.Text).Str }

// InlineImage returns the media type and the base64 of an image in a data URL, both as JSON.
func (p Part) InlineImage() (mediaType, data string, ok bool) {
	url, isData := strings.CutPrefix(p.ImageURL, `"data:`)
	head, data, ok := strings.Cut(url, ";base64,")
	if !isData || !ok {
		return "", "", false
	}
	mediaType, _, _ = strings.Cut(head, ";")
	return `"` + mediaType + `"`, `"` + data, true
}
