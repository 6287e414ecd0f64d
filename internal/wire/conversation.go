package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A Message is one of a Request's, taken apart for a protocol that has a shape of its own.
// As in a Turn, its values stay JSON. They are empty if absent or null.
type Message struct {
	Raw string // as it was given
	// Role is SystemRole for a developer too, and ToolRole for a function.
	Role, Content, Reasoning string
	// Bare says that Raw holds nothing but that Role and Content, in which every part has a Raw
	// unless Content is a string.
	Bare  bool
	Parts []Part // the Content, of which a string is one part
	Uses  []ToolUse
	// CallID and ToolName are those of the call whose result this is.
	CallID, ToolName string
	// Members holds every key. A content that is a string may lack its Str.
	Members Fields
}

// A Part is a text, an image by its URL, or else something that OpenAI's chat does not have,
// which may be in the protocol's own shape.
type Part struct {
	Text, ImageURL, Detail string
	// Raw is the part as it was given. It is empty for a text that was not a part of type text.
	Raw string
}

// EachMessage visits the request's messages, and says in an error which was at fault.
func (r Request) EachMessage(visit func(*Message) error) error {
	var calls openCalls
	for i, raw := range r.Messages() {
		message, err := readMessage(string(raw))
		if err == nil {
			calls.link(message)
			err = visit(message)
		}
		if err != nil {
			return fmt.Errorf("message %d of the conversation: %w", i+1, err)
		}
	}
	return nil
}

func readMessage(raw string) (*Message, error) {
	rest, text := liftText(raw)
	object := gjson.Parse(rest)
	if !object.IsObject() {
		return nil, errors.New("it is not a JSON object")
	}
	f := Fields{}
	for key, value := range object.ForEach {
		f[key.Str] = value
	}
	if text != "" {
		f["content"] = gjson.Result{Type: gjson.String, Raw: text}
	}
	m := &Message{
		Raw: raw, Members: f, Role: role(f["role"].Str), Content: f.value("content"),
		Reasoning: cmp.Or(f.text("reasoning_content"), f.text("reasoning"), f.text("thinking")),
		CallID:    f.text("tool_call_id"), ToolName: cmp.Or(f.text("tool_name"), f.text("name")),
	}
	m.Bare = len(f) == 2 && m.Content != "" && m.Role != ""
	if err := m.readParts(f["content"]); err != nil {
		return nil, err
	}
	for _, call := range slices.Concat(f["tool_calls"].Array(), f["function_call"].Array()) {
		given := Pick(call, "id", "function")
		function := Pick(gjson.Parse(cmp.Or(given["function"].Raw, call.Raw)), "name", "arguments")
		if function.text("name") == "" {
			return nil, errors.New("a tool call names no function; only openai-chat sends other calls")
		}
		m.Uses = append(m.Uses, ToolUse{given.text("id"), function.text("name"), function["arguments"]})
	}
	return m, nil
}

// liftText takes the usual content, one string, out of a message and leaves null. That string
// is nearly all of a conversation, and gjson would spend milliseconds on decoding it.
func liftText(message string) (rest, text string) {
	const space = " \t\r\n"
	head, tail, _ := strings.Cut(message, `"content":`)
	tail = strings.TrimLeft(tail, space)
	nested := strings.ContainsAny(strings.TrimPrefix(head, "{"), `{[\`)
	if nested || !strings.HasPrefix(tail, `"`) {
		return message, ""
	}
	for end := 1; ; {
		next := strings.IndexByte(tail[end:], '"')
		if next < 0 {
			return message, ""
		}
		end += next
		backslashes := end - len(strings.TrimRight(tail[:end], `\`))
		end++
		if backslashes%2 == 0 {
			return head + `"content":null` + tail[end:], tail[:end]
		}
	}
}

func role(name string) string {
	switch name {
	case "":
		return ""
	case "developer":
		return SystemRole
	case "function":
		return ToolRole
	default:
		return Quote(name)
	}
}

func (m *Message) readParts(content gjson.Result) error {
	switch {
	case content.Type == gjson.Null:
	case content.Type == gjson.String:
		m.Parts = []Part{{Text: content.Raw}}
	case !content.IsArray():
		return errors.New("its content is neither a text nor a list of parts")
	default:
		for _, element := range content.ForEach {
			part, err := readPart(element)
			if err != nil {
				return err
			}
			m.Parts, m.Bare = append(m.Parts, part), m.Bare && part.Raw != ""
		}
	}
	return nil
}

func readPart(part gjson.Result) (Part, error) {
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
