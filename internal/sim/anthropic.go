package sim

import "net/http"

const statusOverloaded = 529

// anthropic is the protocol of /v1/messages.
type anthropic struct{ *site }

type anthropicRequest struct {
	chatFields
	Model     string `json:"model"`
	MaxTokens *int   `json:"max_tokens"`
	System    any    `json:"system"`
	Stream    bool   `json:"stream"`
}

func (p anthropic) read(body []byte) (fields anthropicRequest, prompt []token, err *apiError) {
	if err = decodeJSON(body, &fields); err != nil {
		return fields, nil, err
	}
	if err = p.checkModel(fields.Model); err != nil {
		return fields, nil, err
	}
	d, err := fields.dialogue(fields.System)
	return fields, d.tokens(), err
}

func (p anthropic) parse(body []byte, id string) (request, renderer, *apiError) {
	fields, prompt, err := p.read(body)
	if err != nil {
		return request{}, nil, err
	}
	if fields.MaxTokens == nil {
		return request{}, nil, newError(errInvalid, "max_tokens is required")
	}
	req := request{
		stream: fields.Stream, canReason: true,
		framing: &framing{
			contentType: contentTypeEvents,
			malformed:   "event: content_block_delta\n" + malformedEvent,
			heartbeat:   "event: ping\ndata: {\"type\":\"ping\"}\n\n",
		},
	}
	p.setPrompt(&req, prompt)
	req.maxTokens, err = tokenLimit("max_tokens", fields.MaxTokens)
	return req, &anthropicRenderer{site: p.site, id: id}, err
}

func (p anthropic) countTokens(body []byte) (any, *apiError) {
	_, prompt, err := p.read(body)
	return object{"input_tokens": len(prompt)}, err
}

func (p anthropic) refuse(err *apiError, _ bool) refusal {
	if p.errors.onMessages {
		return jsonRefusal(p.errors.response(err))
	}
	return jsonRefusal(anthropicError(err))
}

func (p anthropic) appendError(buf []byte, err *apiError) []byte {
	_, body := anthropicError(err)
	if p.errors.onMessages {
		return appendEvent(append(buf, "event: error\n"...), p.errors.event(err)["error"])
	}
	return appendNamedEvent(buf, "error", body)
}

func anthropicError(err *apiError) (status int, body object) {
	status, errorType := err.status(), "api_error"
	switch err.kind {
	case errBadJSON, errInvalid, errContextLength:
		errorType = "invalid_request_error"
	case errTooLarge:
		errorType = "request_too_large"
	case errUnauthorized:
		errorType = "authentication_error"
	case errNoModel, errNoRoute:
		errorType = "not_found_error"
	case errRateLimited:
		errorType = "rate_limit_error"
	case errOverloaded:
		status, errorType = statusOverloaded, "overloaded_error"
	}
	return status, object{"type": "error", "error": object{"type": errorType, "message": err.message}}
}

// inputCounting is which events of a stream of messages count the input.
type inputCounting int

const (
	inputCountedTwice   inputCounting = iota
	inputCountedFirst                 // only in message_start
	inputGuessedAtFirst               // message_start leaves the template out
)

type anthropicRenderer struct {
	*site
	id string

	blocks int // how many are done
	// deltaHead opens each delta of the block in progress.
	deltaHead []byte
}

func (*anthropicRenderer) open(http.Header) []byte { return nil }

func (r *anthropicRenderer) appendStart(buf []byte, g *generation) []byte {
	usage := r.usage(g)
	usage["output_tokens"] = 1 // provisional, as Anthropic's is
	delete(usage, "output_tokens_details")
	if r.inputCounting == inputGuessedAtFirst {
		usage["input_tokens"] = max(g.inputTokens-templateTokens, 0)
	}
	return appendNamedEvent(buf, "message_start", object{"message": r.message([]object{}, nil, usage)})
}

func (r *anthropicRenderer) appendStep(buf []byte, g *generation, s step) []byte {
	kind := "text"
	if s.from < g.reasoning {
		kind = "thinking"
	}
	if r.deltaHead == nil {
		buf = appendNamedEvent(buf, "content_block_start", object{"index": r.blocks, "content_block": anthropicBlock(kind, "")})
		delta := appendNamedEvent(nil, "content_block_delta", object{"index": r.blocks})
		r.deltaHead = append(reopenEvent(delta), `"delta":{"type":"`+kind+`_delta",`...)
	}
	buf = append(appendTextField(append(buf, r.deltaHead...), kind, g, s), "}}\n\n"...)
	if s.to == g.reasoning || g.complete() {
		buf = appendNamedEvent(buf, "content_block_stop", object{"index": r.blocks})
		r.blocks, r.deltaHead = r.blocks+1, nil
	}
	if !g.complete() {
		return buf
	}
	usage := r.usage(g)
	if r.inputCounting == inputCountedFirst {
		usage = object{"output_tokens": g.tokens}
	}
	delta := object{"stop_reason": anthropicStopReason(g), "stop_sequence": nil}
	buf = appendNamedEvent(buf, "message_delta", object{"delta": delta, "usage": usage})
	return appendNamedEvent(buf, "message_stop", object{})
}

func (r *anthropicRenderer) whole(_ http.Header, g *generation) []byte {
	var content []object
	if g.showsReasoning() {
		content = append(content, anthropicBlock("thinking", g.text(0, g.reasoning)))
	}
	content = append(content, anthropicBlock("text", g.text(g.reasoning, g.tokens)))
	return encodeJSON(r.message(content, anthropicStopReason(g), r.usage(g)))
}

func anthropicBlock(kind, text string) object {
	block := object{"type": kind, kind: text}
	if kind == "thinking" {
		block["signature"] = ""
	}
	return block
}

func anthropicStopReason(g *generation) string { return g.ending("end_turn", "max_tokens") }

func (r *anthropicRenderer) message(content []object, stopReason any, usage object) object {
	return object{
		"id": r.id, "type": "message", "role": "assistant", "model": r.cfg.Model,
		"content": content, "stop_reason": stopReason, "stop_sequence": nil, "usage": usage,
	}
}

// usage leaves the cached tokens out of the input, unlike OpenAI's.
func (r *anthropicRenderer) usage(g *generation) object {
	usage := object{"input_tokens": g.inputTokens - r.admittedHits(g), "output_tokens": g.tokens}
	if !r.hidesCache {
		usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"] = g.cachedTokens, 0
	}
	if g.reasoning > 0 && r.countsReasoning {
		usage["output_tokens_details"] = object{"thinking_tokens": g.reasoning}
	}
	return usage
}
