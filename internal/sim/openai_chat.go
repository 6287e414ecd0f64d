package sim

import "net/http"

// openAIChat is the protocol of /v1/chat/completions.
type openAIChat struct{ openAI }

func (p openAIChat) parse(body []byte, id string) (request, renderer, *apiError) {
	var fields struct {
		openAIOptions
		MaxCompletionTokens *int `json:"max_completion_tokens"`
		Messages            []struct {
			Content any `json:"content"`
		} `json:"messages"`
	}
	if err := decodeJSON(body, &fields); err != nil {
		return request{}, nil, err
	}
	req, err := p.request(&fields.openAIOptions)
	if err == nil && fields.MaxCompletionTokens != nil {
		req.maxTokens, err = tokenLimit("max_completion_tokens", fields.MaxCompletionTokens)
	}
	if err != nil {
		return req, nil, err
	}
	if len(fields.Messages) == 0 {
		return req, nil, newError(errInvalid, "messages must hold at least one message")
	}

	var texts []string
	for i, message := range fields.Messages {
		var ok bool
		if texts, ok = appendContent(texts, message.Content); !ok {
			return req, nil, newError(errInvalid, "messages[%d].content must be a string or a list of parts", i)
		}
	}
	req.prompt, req.canReason = chatTokens(texts), true

	objectName := "chat.completion"
	if req.stream {
		objectName = "chat.completion.chunk"
	}
	return req, chatRenderer{p.envelope(&fields.openAIOptions, id, objectName)}, nil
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
	return r.endChunk(append(r.beginChunk(nil), `"delta":{"role":"assistant","content":""}`...))
}

func (r chatRenderer) appendStep(buf []byte, g *generation, s step) []byte {
	field := `"delta":{"content":"`
	if s.from < g.reasoning {
		field = `"delta":{"reasoning_content":"`
	}
	buf = append(r.beginChunk(buf), field...)
	buf = g.appendText(buf, s.from, s.to)
	buf = r.endChunk(append(buf, `"}`...))
	if g.complete() {
		buf = r.appendEnd(buf, g, `"delta":{}`)
	}
	return buf
}

func (r chatRenderer) whole(_ http.Header, g *generation) []byte {
	message := object{"role": "assistant", "content": g.text(g.reasoning, g.tokens)}
	if g.reasoning > g.hidden {
		message["reasoning_content"] = g.text(0, g.reasoning)
	}
	return r.body(g, "message", message)
}
