package dataset

import (
	"cmp"
	"strings"
)

func isRequestBody(v *value) bool { return v.get("messages", "prompt", "input") != nil }

// readBody reads a whole request, as in an OpenAI batch file.
func (l *loader) readBody(r *record, body *value, p *part) error {
	endpoint, _, _ := strings.Cut(r.object.get("url").word(), "?")
	endpoint = strings.TrimSuffix(endpoint, "/")
	if body.keyIn("body") {
		l.shape(formatBatch)
		if endpoint != "" && !strings.HasSuffix(endpoint, "completions") && !strings.HasSuffix(endpoint, "responses") {
			return skipEndpoint
		}
	}
	inner := record{object: body}
	inner.fields[fieldSystem] = body.get("system") // as in Anthropic's requests
	var err error
	p.Fields = l.otherFields(body)
	if messages := body.get("messages"); messages != nil {
		err = l.readMessages(&inner, messages, p)
	} else if prompt := body.get("prompt"); prompt != nil && body.get("input") == nil {
		inner.fields[fieldPrompt] = prompt
		err = l.readPrompt(&inner, p)
	} else {
		err = l.readResponsesBody(body, p)
	}
	if err != nil {
		return err
	}
	l.noteModel(body.get("model"))
	return cmp.Or(readTools(body.get("tools"), p),
		l.readLimit(body.get("max_completion_tokens", "max_tokens", "max_output_tokens"), p))
}

// readResponsesBody turns a request of the Responses API into one of chat.
func (l *loader) readResponsesBody(body *value, p *part) error {
	l.info.note("Requests for the Responses API are read as chat, less the settings that only it has.")
	p.Fields = fieldsWhere(body, func(v *value) bool {
		return v.keyIn("temperature", "top_p", "parallel_tool_calls") || v.keyIn("tool_choice") && v.kind == kindText
	})
	chat := listOf()
	if instructions := body.get("instructions"); !instructions.empty() {
		chat.items = append(chat.items, chatMessage(roleSystem, instructions))
	}
	for _, item := range body.get("input").all() {
		id := *cmp.Or(item.get("call_id"), new(textValue("")))
		switch kind := item.get("type").word(); {
		case item.kind == kindText:
			chat.items = append(chat.items, chatMessage(roleUser, &item))
		case kind == "" || kind == "message":
			if item.get("role") != nil {
				item = chatMessage(item.get("role").word(), item.get("content"))
			}
			chat.items = append(chat.items, item)
		case kind == "function_call" && item.get("name") != nil:
			// Calls made together are one message in chat.
			last := len(chat.items) - 1
			if last < 0 || chat.items[last].get("tool_calls") == nil {
				chat.items = append(chat.items, chatMessage(roleAssistant, nil, listOf().named("tool_calls")))
				last++
			}
			calls := chat.items[last].get("tool_calls")
			calls.items = append(calls.items, toolCall(id, item.get("name"), item.get("arguments")))
		case kind == "function_call_output":
			chat.items = append(chat.items, chatMessage(roleTool, item.get("output"), id.named("tool_call_id")))
		case kind != "reasoning":
			return skipItem
		}
	}
	return l.readMessages(&record{object: body}, &chat, p)
}

func chatMessage(role string, content *value, others ...value) value {
	return objectOf(append([]value{textValue(role).named("role"), cmp.Or(content, &value{}).named("content")}, others...)...)
}
