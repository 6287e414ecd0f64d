package dataset

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// readConversation makes a turn of what comes before each answer. The answers are measured
// and dropped, since the model's own take their place.
func (l *loader) readConversation(r *record, list *value, p *part) error {
	messages, err := l.readMessageList(r, list)
	if err != nil {
		return err
	}
	messages = l.tidy(pairCalls(messages))
	for len(messages) > 0 && (l.o.MaxTurns == 0 || len(p.Turns) < l.o.MaxTurns) {
		asked := 0
		for asked < len(messages) && !isAnswer(messages[asked:]) {
			asked++
		}
		end, outputTokens := asked, 0
		for ; end < len(messages) && isAnswer(messages[end:]); end++ {
			outputTokens = min(outputTokens+l.measureAnswer(&messages[end]), maxTokens)
		}
		if slices.ContainsFunc(messages[:asked], func(m message) bool { return m.role == roleUser }) {
			l.addTurn(p, mergeRepeats(messages[:asked]), outputTokens)
		}
		messages = messages[end:]
	}
	if len(p.Turns) == 0 {
		return skipNoUser
	}
	// Preference data keeps the last answer beside the conversation.
	if answer, last := answerText(r.fields[fieldAnswer]), &p.Turns[len(p.Turns)-1]; !answer.empty() {
		if r.take(fieldAnswer); last.OutputTokens == 0 {
			last.OutputTokens = l.measure(string(answer.data))
		}
	}
	return nil
}

// isAnswer reports whether the first of the messages is a reference answer. A call whose
// result follows is not: the model may not make that call, so both are sent as they are.
func isAnswer(messages []message) bool {
	m := &messages[0]
	return m.role == roleAssistant && (!m.hasCalls || len(messages) == 1 || !isResult(messages[1].role))
}

func isResult(role string) bool { return role == roleTool || role == "function" }

// tidy drops empty messages, answers to no question, and the notes that datasets keep beside
// a message.
func (l *loader) tidy(messages []message) []message {
	kept, asked := messages[:0], false
	for _, m := range messages {
		if isResult(m.role) && (len(kept) == 0 || !kept[len(kept)-1].hasCalls && !isResult(kept[len(kept)-1].role)) {
			// Its call was written into an answer's text, and servers refuse a result with no call.
			m.role, m.others = roleUser, nil
		}
		switch {
		case m.blank() && !isResult(m.role):
		case !asked && m.role == roleAssistant:
			l.info.note("Some conversations open with the assistant. They start at the user's first message.")
		default:
			asked = asked || m.role == roleUser
			m.others = slices.DeleteFunc(m.others, func(v value) bool {
				return v.empty() || !v.keyIn("tool_calls", "function_call", "tool_call_id") && (!v.keyIn("name") || !isResult(m.role))
			})
			kept = append(kept, m)
		}
	}
	return kept
}

// mergeRepeats joins messages in a row from the user or the system, which many chat
// templates refuse.
func mergeRepeats(messages []message) []message {
	merged := messages[:0]
	for len(messages) > 0 {
		m, n := messages[0], 1
		for n < len(messages) && messages[n].role == m.role && (m.role == roleUser || m.role == roleSystem) {
			n++
		}
		if n > 1 {
			m = merge(messages[:n])
		}
		merged, messages = append(merged, m), messages[n:]
	}
	return merged
}

func merge(messages []message) message {
	merged := message{role: messages[0].role}
	var texts []string
	var parts []value
	for _, m := range messages {
		texts, parts = append(texts, m.text), append(parts, m.parts()...)
		merged.hasImages = merged.hasImages || m.hasImages
	}
	if merged.text = strings.Join(texts, "\n\n"); merged.hasImages {
		merged.content = new(listOf(parts...))
	}
	return merged
}

// pairCalls puts ShareGPT's function_call messages into OpenAI's shape, and gives the results
// that follow them their ids.
func pairCalls(messages []message) []message {
	id := ""
	for i := range messages {
		switch m := &messages[i]; {
		case m.role == roleCall:
			m.role, id = roleAssistant, ""
			if call := new(textValue(m.text)).unpacked(); call.get("name") != nil {
				id = callID(i)
				calls := listOf(toolCall(textValue(id), call.get("name"), call.get("arguments")))
				m.content, m.others, m.hasCalls = &value{}, []value{calls.named("tool_calls")}, true
			}
		case m.role == roleTool && id != "":
			m.others, id = []value{textValue(id).named("tool_call_id")}, ""
		}
	}
	return messages
}

// callID makes an id of nine letters and digits, the only kind that Mistral's templates take.
func callID(n int) string { return "call" + strconv.Itoa(100000 + n%100000)[1:] }

func toolCall(id value, name, arguments *value) value {
	spelled := textValue(textOrJSON(cmp.Or(arguments, new(objectOf()))))
	return objectOf(id.named("id"), textValue("function").named("type"),
		objectOf(name.named("name"), spelled.named("arguments")).named("function"))
}
