package sim

import "net/http"

// openAIChat is the protocol of /v1/chat/completions.
type openAIChat struct{ openAI }

func (p openAIChat) parse(body []byte, id string) (request, renderer, *apiError) {
	var fields struct {
		openAIOptions
		MaxCompletionTokens *int      `json:"max_completion_tokens"`
		Messages            []message `json:"messages"`
	}
	if err := p.decode(body, &fields); err != nil {
		return request{}, nil, err
	}
	req, err := p.request(&fields.openAIOptions)
	if err == nil && fields.MaxCompletionTokens != nil && !p.onlyMaxTokens {
		req.maxTokens, err = tokenLimit("max_completion_tokens", fields.MaxCompletionTokens)
	}
	if err != nil {
		return req, nil, err
	}
	texts, err := conversation(nil, fields.Messages)
	if err != nil {
		return req, nil, err
	}
	p.setPrompt(&req, chatTokens(texts))
	req.canReason = p.reasoningKey != ""

	objectName := "chat.completion"
	if req.stream {
		objectName = "chat.completion.chunk"
	}
	return req, chatRenderer{p.envelope(&fields.openAIOptions, id, objectName, p.chatUsage)}, nil
}

// message is one turn of a conversation, in any protocol.
type message struct {
	Content any `json:"content"`
}

// conversation returns the texts of a system prompt, which may be nil, and the messages.
func conversation(system any, messages []message) ([]string, *apiError) {
	if len(messages) == 0 {
		return nil, newError(errInvalid, "messages must hold at least one message")
	}
	texts, ok := appendContent(nil, system)
	if !ok {
		return nil, newError(errInvalid, "system must be a string or a list of parts")
	}
	for i, message := range messages {
		if texts, ok = appendContent(texts, message.Content); !ok {
			return nil, newError(errInvalid, "messages[%d].content must be a string or a list of parts", i)
		}
	}
	return texts, nil
}

// appendContent adds the texts of a message. Other parts, such as images, are free.
func appendContent(texts []string, content any) (_ []string, ok bool) {
	switch content := content.(type) {
	case nil:
		return texts, true
	case string:
		return append(texts, content), true
	case []any:
		for _, item := range content {
			part, ok := item.(object)
			if !ok {
				return nil, false
			}
			if text, ok := part["text"].(string); ok {
				texts = append(texts, text)
			}
		}
		return texts, true
	default:
		return nil, false
	}
}

type chatRenderer struct{ openAIEnvelope }

// open sends the role long before the first token, so that a client which takes it
// for output is plainly wrong.
func (r chatRenderer) open(http.Header) []byte {
	if r.roleDelta == "" {
		return nil
	}
	return r.endChunk(append(append(r.beginChunk(nil), `"delta":`...), r.roleDelta...), nil)
}

func (r chatRenderer) appendStep(buf []byte, g *generation, s step) []byte {
	key := "content"
	if s.from < g.reasoning {
		key = r.reasoningKey
	}
	buf = append(r.beginChunk(buf), `"delta":{`...)
	if r.roleDelta == "" {
		buf = append(buf, `"role":"assistant",`...)
	}
	buf = appendTextField(buf, key, g, s)
	buf = r.endChunk(append(buf, '}'), g)
	if g.complete() {
		buf = r.appendEnd(buf, g, `"delta":{}`)
	}
	return buf
}

func (r chatRenderer) whole(_ http.Header, g *generation) []byte {
	message := object{"role": "assistant", "content": g.text(g.reasoning, g.tokens)}
	if g.showsReasoning() {
		message[r.reasoningKey] = g.text(0, g.reasoning)
	}
	return r.body(g, "message", message)
}
