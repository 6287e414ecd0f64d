package dataset

import (
	"slices"
	"strings"
)

// withRowContext adds the system prompt and the images that a row gives beside its messages.
func (l *loader) withRowContext(r *record, messages []message) ([]message, error) {
	if system := r.fields[fieldSystem]; system.is(kindText) && !system.empty() && messages[0].role != roleSystem {
		messages = slices.Insert(messages, 0, message{role: roleSystem, text: string(system.data)})
		if l.firstOf(fieldSystem) {
			l.info.note("System prompts are read from " + quote(system.key) + ".")
		}
	}
	images := contentsOf(r.fields[fieldImages].unpacked())
	first := slices.IndexFunc(messages, func(m message) bool { return m.role == roleUser })
	if len(images) == 0 || first < 0 {
		return messages, nil
	}
	m := &messages[first]
	if m.content == nil { // LLaVA's files mark an image's place, which is the template's job
		m.text = strings.TrimSpace(strings.ReplaceAll(m.text, "<image>", ""))
	}
	parts := m.parts()
	for i := range images {
		part, err := l.imagePart(&images[i], nil)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	m.content, m.hasImages = new(listOf(parts...)), true
	return messages, nil
}

// addTurn adds a turn that sends the messages.
func (l *loader) addTurn(p *part, messages []message, outputTokens int) {
	turn := Turn{Text: messages[0].text, OutputTokens: outputTokens}
	if m := &messages[0]; len(messages) > 1 || m.role != roleUser || m.content != nil || len(m.others) > 0 {
		texts := make([]string, len(messages))
		for i := range messages {
			m := &messages[i]
			texts[i], turn.Messages = m.text, append(turn.Messages, m.encode())
			if m.hasImages || m.hasCalls || m.role == roleTool {
				p.traits |= traitNeedsChat
			}
		}
		turn.Text = joinText(texts...)
	}
	if turn.Text != "" {
		turn.InputTokens = l.measure(turn.Text)
	}
	p.Turns = append(p.Turns, turn)
}

// readMessages reads one request with its history.
func (l *loader) readMessages(r *record, list *value, p *part) error {
	messages, err := l.readMessageList(r, list)
	if err != nil {
		return err
	}
	return l.addRequest(p, pairCalls(messages))
}

// addRequest adds a turn with all the messages but a last one from the assistant, which it measures.
func (l *loader) addRequest(p *part, messages []message) error {
	outputTokens := 0
	if last := len(messages) - 1; last >= 0 && messages[last].role == roleAssistant {
		if !messages[last].blank() {
			outputTokens = l.measure(messages[last].text)
		}
		messages = messages[:last]
	}
	switch {
	case !slices.ContainsFunc(messages, func(m message) bool { return m.role == roleUser || m.role == roleTool }):
		return skipNoUser
	case !slices.ContainsFunc(messages, func(m message) bool { return !m.blank() || m.content.is(kindList) && !m.content.empty() }):
		return skipEmpty
	}
	l.addTurn(p, messages, outputTokens)
	return nil
}
