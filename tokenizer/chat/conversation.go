package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
	"github.com/tidwall/gjson"
)

// Conversation is the part of a chat request that becomes the prompt.
type Conversation struct {
	// Messages and Tools are arrays in OpenAI's shape, with keys in the
	// request's order. Tools is nil if there are none.
	Messages, Tools json.RawMessage
	// Options is the request's chat_template_kwargs, or nil.
	Options json.RawMessage
	// LeftOut names what was dropped for not being text, as in "2 images".
	LeftOut []string
}

// UserMessage returns a conversation of one message from the user.
func UserMessage(text string) Conversation {
	messages := appendJSONString([]byte(`[{"role":"user","content":`), text, false)
	return Conversation{Messages: append(messages, "}]"...)}
}

// ParseConversation reads a JSON object with "messages", and optionally
// "system", "tools" and "chat_template_kwargs". It ignores other keys.
func ParseConversation(request []byte) (Conversation, error) {
	root, err := decodeJSON(request)
	if err != nil {
		return Conversation{}, err
	}
	given := elements(field(root, "messages"))
	if len(given) == 0 {
		return Conversation{}, errors.New(`want a JSON object whose "messages" is an array of at least one message`)
	}
	dropped := droppedParts{}
	var messages []value
	if system := field(root, "system"); !absent(system) {
		message := jinja.NewDict()
		message.AsDict().Set("role", jinja.NewString("system"))
		message.AsDict().Set("content", system)
		if err := normaliseMessage(message, dropped); err != nil {
			return Conversation{}, fmt.Errorf("system: %w", err)
		}
		if field(message, "content").IsTruthy() {
			messages = append(messages, message)
		}
	}
	for i, message := range given {
		if err := normaliseMessage(message, dropped); err != nil {
			return Conversation{}, fmt.Errorf("messages[%d]: %w", i, err)
		}
	}
	c := Conversation{LeftOut: append(dropped.describe(), unusedFields(root)...)}
	if c.Messages, err = compactJSON(jinja.NewList(append(messages, given...))); err != nil {
		return Conversation{}, err
	}
	if c.Tools, err = normaliseTools(field(root, "tools")); err != nil {
		return Conversation{}, err
	}
	if options := field(root, "chat_template_kwargs"); !absent(options) {
		if !options.IsDict() {
			return Conversation{}, errors.New(`"chat_template_kwargs" must be an object`)
		}
		c.Options, err = compactJSON(options)
	}
	return c, err
}

// unusedFields names the fields of a request that change the prompt on some engines,
// and that a Conversation does not carry.
func unusedFields(request value) (names []string) {
	for _, name := range []string{"functions", "documents", "chat_template", "continue_final_message", "reasoning_effort"} {
		if given := field(request, name); !absent(given) && given.IsTruthy() {
			names = append(names, "the field "+name)
		}
	}
	if given := field(request, "add_generation_prompt"); !absent(given) && !given.IsTruthy() {
		names = append(names, "the field add_generation_prompt")
	}
	return names
}

func normaliseMessage(message value, dropped droppedParts) error {
	if stringField(message, "role") == "" {
		return errors.New(`want an object with a "role"`)
	}
	calls := field(message, "tool_calls")
	if !absent(calls) && !calls.IsList() {
		return errors.New(`"tool_calls" must be an array`)
	}
	for i, call := range elements(calls) {
		if stringField(field(call, "function"), "name") == "" {
			return fmt.Errorf(`tool_calls[%d]: want an object whose "function" has a "name"`, i)
		}
	}
	content := field(message, "content")
	if absent(content) || content.IsString() {
		return nil
	}
	if !content.IsList() {
		return errors.New(`"content" must be a string, an array of parts or null`)
	}
	var parts []value
	for i, part := range elements(content) {
		kind, text := stringField(part, "type"), field(part, "text")
		if part.IsString() {
			kind, text = "text", part
		}
		switch kind {
		case "":
			return fmt.Errorf(`content[%d]: want an object with a "type"`, i)
		case "text", "input_text", "output_text":
			if !text.IsString() {
				return fmt.Errorf(`content[%d]: "text" must be a string`, i)
			}
			parts = append(parts, typed("text", text))
		default:
			dropped.add(kind)
		}
	}
	if content = jinja.NewList(parts); len(parts) == 0 {
		content = jinja.NewString("")
	}
	message.AsDict().Set("content", content)
	return nil
}

// typed returns {"type": kind, kind: payload}, the shape of OpenAI's parts and tools.
func typed(kind string, payload value) value {
	object := jinja.NewDict()
	object.AsDict().Set("type", jinja.NewString(kind))
	object.AsDict().Set(kind, payload)
	return object
}

// functionTool returns a tool in OpenAI's shape, with the name and description that described has.
func functionTool(described, parameters value) value {
	function := jinja.NewDict()
	function.AsDict().Set("name", jinja.NewString(stringField(described, "name")))
	function.AsDict().Set("description", jinja.NewString(stringField(described, "description")))
	function.AsDict().Set("parameters", parameters)
	return typed("function", function)
}

func normaliseTools(tools value) (json.RawMessage, error) {
	if !absent(tools) && !tools.IsList() {
		return nil, errors.New(`"tools" must be an array`)
	}
	list := elements(tools)
	if len(list) == 0 {
		return nil, nil
	}
	for i, tool := range list {
		if !tool.IsDict() {
			return nil, fmt.Errorf("tools[%d]: want an object", i)
		}
		// Engines turn Anthropic's tools into OpenAI's before the template sees them.
		if schema := field(tool, "input_schema"); schema.IsDict() {
			list[i] = functionTool(tool, schema)
		}
	}
	return compactJSON(tools)
}

// droppedParts counts the parts that are not text, by a noun for their kind.
type droppedParts map[string]int

func (d droppedParts) add(kind string) {
	switch kind {
	case "image", "image_url", "input_image":
		d["image"]++
	case "audio", "audio_url", "input_audio":
		d["audio clip"]++
	case "video", "video_url", "input_video":
		d["video"]++
	case "file", "input_file", "document":
		d["file"]++
	case "tool_use", "tool_result", "thinking", "refusal":
		d[kind+" part"]++
	default:
		d["unknown part"]++
	}
}

func (d droppedParts) describe() []string {
	var phrases []string
	for _, noun := range slices.Sorted(maps.Keys(d)) {
		phrase := fmt.Sprintf("%d %s", d[noun], noun)
		if d[noun] > 1 {
			phrase += "s"
		}
		phrases = append(phrases, phrase)
	}
	return phrases
}

// PlainText returns the conversation's text, tool calls and tools, a line
// each, for an estimate when there is no template.
func (c Conversation) PlainText() string {
	var lines []string
	add := func(text string) {
		if text != "" {
			lines = append(lines, text)
		}
	}
	add(string(c.Tools))
	for _, message := range gjson.ParseBytes(c.Messages).Array() {
		add(message.Get("reasoning_content").Str)
		add(message.Get("content").Str)
		for _, text := range message.Get("content.#.text").Array() {
			add(text.Str)
		}
		for _, call := range message.Get("tool_calls").Array() {
			add(call.Get("function.name").Str)
			add(call.Get("function.arguments").String())
		}
	}
	return strings.Join(lines, "\n")
}
