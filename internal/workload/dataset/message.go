package dataset

import (
	"cmp"
	"slices"
	"strings"

	"tokenmeter/internal/wire"
)

const (
	roleSystem    = "system"
	roleUser      = "user"
	roleAssistant = "assistant"
	roleTool      = "tool"
	// roleCall is ShareGPT's speaker for the assistant's call of a tool.
	roleCall = "function_call"
)

// A message is one of a chat, on its way into OpenAI's shape.
type message struct {
	role string
	// text is all the text in it.
	text string
	// reasoning is what the assistant thought before its text.
	reasoning string
	// content is nil if it is only the text.
	content *value
	// others are its members besides role and content.
	others    []value
	hasImages bool
	hasCalls  bool
	// imagePlaces counts the parts that stood for one of the row's images.
	imagePlaces int
}

func speakerOf(v *value) *value { return v.get("role", "from") }

// isMessage tells a message from a row, such as one of AIPerf's with a role and a text.
func isMessage(v *value) bool {
	return speakerOf(v).is(kindText) && (v.get("content", "value", "tool_calls") != nil || v.get("from") != nil && v.get("text") != nil)
}

// roleOf returns OpenAI's name for a speaker, or nothing.
func roleOf(speaker string) string {
	switch speaker {
	case "user", "human", "prompter":
		return roleUser
	case "assistant", "gpt", "chatgpt", "bing", "bard", "bot", "model", "ai":
		return roleAssistant
	case "tool", "observation", "function_response", "ipython":
		return roleTool
	case roleSystem, "developer", "function", roleCall:
		return speaker
	}
	return ""
}

func (l *loader) readMessageList(r *record, list *value) ([]message, error) {
	if list.empty() {
		return nil, skipNoUser
	}
	if list.kind != kindList {
		return nil, list.mustBe("a list of messages in JSON")
	}
	messages, err := l.readEachMessage(list)
	if err != nil {
		return nil, err
	}
	return l.withRowContext(r, messages)
}

func (l *loader) readEachMessage(list *value) ([]message, error) {
	messages := make([]message, len(list.items))
	for i := range list.items {
		var err error
		if messages[i], err = l.readMessage(&list.items[i]); err != nil {
			return nil, err
		}
	}
	return messages, nil
}

func (l *loader) readMessage(v *value) (message, error) {
	speaker := speakerOf(v)
	if !speaker.is(kindText) {
		return message{}, v.mustBe(`a message with a "role" or a "from"`)
	}
	m := message{role: roleOf(speaker.word())}
	if m.role == "" {
		return m, skipRole
	}
	content, reasoning := v.get("content", "value", "text"), v.get("reasoning_content", "reasoning", "thinking")
	if reasoning.is(kindText) {
		m.reasoning = string(reasoning.data)
	}
	for i := range v.items {
		if member := &v.items[i]; member != speaker && member != content && !member.keyIn("content") {
			m.others = append(m.others, *member)
			// ShareGPT repeats some messages as "text" or "markdown".
			if member != reasoning && !member.keyIn("tool_calls", "function_call", "text", "markdown") {
				l.unsent.add(member.key, member)
			}
		}
	}
	var err error
	switch {
	case content == nil:
		m.content = &value{}
	case content.kind == kindText, content.kind == kindNumber:
		m.text = string(content.data)
	case content.kind == kindList:
		err = l.readContent(content, &m)
	default:
		err = content.mustBe("text or a list of parts")
	}
	if calls := v.get("tool_calls", "function_call").all(); len(calls) > 0 {
		m.content = cmp.Or(m.content, new(textValue(m.text)))
		m.text, m.hasCalls = joinText(m.text, callText(calls)), true
	}
	return m, err
}

// callText returns the names and arguments of calls of tools.
func callText(calls []value) string {
	var texts []string
	for i := range calls {
		function := cmp.Or(calls[i].get("function"), &calls[i])
		for _, piece := range []*value{function.get("name"), function.get("arguments")} {
			if piece != nil {
				texts = append(texts, textOrJSON(piece))
			}
		}
	}
	return joinText(texts...)
}

func textOrJSON(v *value) string {
	if v.kind == kindText {
		return string(v.data)
	}
	return string(v.appendJSON(nil))
}

func joinText(pieces ...string) string {
	return strings.Join(slices.DeleteFunc(pieces, func(s string) bool { return s == "" }), "\n")
}

// readContent reads a list of parts, in the spelling of chat or of the Responses API.
func (l *loader) readContent(content *value, m *message) error {
	m.content = new(listOf())
	var texts []string
	for _, part := range content.items {
		switch kind := part.get("type").word(); {
		case part.kind == kindText:
			texts = append(texts, string(part.data))
			part = textPart(string(part.data))
		case part.kind != kindObject:
			return part.mustBe("a part of a message")
		case part.get("text").is(kindText):
			texts = append(texts, string(part.get("text").data))
			if kind != "text" {
				part = textPart(texts[len(texts)-1])
			}
		case kind == "text":
			text := part.get("value", "content")
			if !text.is(kindText) {
				return skipPart
			}
			texts = append(texts, string(text.data))
			part = textPart(string(text.data))
		case strings.Contains(kind, "image"):
			source := part.get("image_url", "image", "url", "path", "value")
			if source == nil && kind == "image" && part.get("source") == nil {
				m.imagePlaces++
				continue
			}
			if source == nil {
				return skipMedia
			}
			var err error
			if part, err = l.imagePart(source, cmp.Or(source.get("detail"), part.get("detail"))); err != nil {
				return err
			}
			m.hasImages = true
		case strings.Contains(kind, "audio"), strings.Contains(kind, "video"), strings.Contains(kind, "file"):
			return skipMedia
		case l.firstOf(fieldMessages):
			l.info.note("Messages have parts of an unknown type, such as " + quote(kind) + ". Their text is not measured, and a server may refuse them.")
		}
		m.content.items = append(m.content.items, part)
	}
	m.text = joinText(texts...)
	return nil
}

func textPart(text string) value {
	return objectOf(textValue("text").named("type"), textValue(text).named("text"))
}

// parts returns the content as a list.
func (m *message) parts() []value {
	if m.content.is(kindList) {
		return m.content.items
	}
	if m.blank() {
		return nil
	}
	return []value{textPart(m.text)}
}

func (m *message) blank() bool { return !m.hasImages && !m.hasCalls && strings.TrimSpace(m.text) == "" }

// encode returns the message for the spool. It is parsed when its row is read, with its images in it.
func (m *message) encode() wire.Message {
	content := m.content
	if content == nil {
		content = new(textValue(m.text))
	}
	object := objectOf(append([]value{textValue(m.role).named("role"), content.named("content")}, m.others...)...)
	return wire.Message{Raw: string(object.appendJSON(nil))}
}
