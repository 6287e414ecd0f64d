package sim

import (
	"fmt"
	"time"
)

const openAIDone = "data: [DONE]\n\n"

// openAI is what the OpenAI routes have in common.
type openAI struct{ cfg *Config }

// openAIOptions holds the fields that chat and completion requests share.
type openAIOptions struct {
	Model         string `json:"model"`
	MaxTokens     *int   `json:"max_tokens"`
	Choices       *int   `json:"n"`
	IgnoreEOS     bool   `json:"ignore_eos"`
	Stream        bool   `json:"stream"`
	StreamOptions *struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

func (p openAI) request(options *openAIOptions) (request, *apiError) {
	switch {
	case options.Model != "" && options.Model != p.cfg.Model:
		return request{}, newError(errNoModel, "the model %.100q does not exist; this server has %q", options.Model, p.cfg.Model)
	case options.Choices != nil && *options.Choices != 1:
		return request{}, newError(errInvalid, "n is %d; only 1 is supported", *options.Choices)
	case options.StreamOptions != nil && !options.Stream:
		return request{}, newError(errInvalid, "stream_options needs stream to be true")
	}
	limit, err := tokenLimit("max_tokens", options.MaxTokens)
	return request{maxTokens: limit, ignoreEOS: options.IgnoreEOS, stream: options.Stream}, err
}

func (openAI) refuse(err *apiError, _ bool) refusal {
	return refusal{err.status(), contentTypeJSON, encodeJSON(openAIError(err))}
}

// appendError ends with [DONE], as vLLM and SGLang do after an error.
func (openAI) appendError(buf []byte, err *apiError) []byte {
	return append(appendEvent(buf, openAIError(err)), openAIDone...)
}

func openAIError(err *apiError) object {
	fields := object{"message": err.message, "type": "invalid_request_error", "param": nil, "code": nil}
	switch err.kind {
	case errContextLength:
		fields["code"] = "context_length_exceeded"
	case errUnauthorized:
		fields["code"] = "invalid_api_key"
	case errNoModel:
		fields["code"], fields["param"] = "model_not_found", "model"
	case errRateLimited:
		fields["type"], fields["code"] = "rate_limit_error", "rate_limit_exceeded"
	case errOverloaded, errUnavailable, errInternal, errGeneration:
		fields["type"] = "server_error"
	}
	return object{"error": fields}
}

func (p openAI) models(created time.Time) []byte {
	model := object{"id": p.cfg.Model, "object": "model", "created": created.Unix(), "owned_by": "tokenmeter-sim"}
	if p.cfg.ContextTokens > 0 {
		model["max_model_len"] = p.cfg.ContextTokens
	}
	return encodeJSON(object{"object": "list", "data": []object{model}})
}

// openAIEnvelope is the part of a response that surrounds its one choice.
type openAIEnvelope struct {
	// head is rendered once, and runs up to the value of "choices".
	head      []byte
	withUsage bool
}

func (p openAI) envelope(options *openAIOptions, id, objectName string) openAIEnvelope {
	usageDue := !options.Stream || options.StreamOptions != nil && options.StreamOptions.IncludeUsage
	return openAIEnvelope{
		head: fmt.Appendf(nil, `{"id":%q,"object":%q,"created":%d,"model":%s,"choices":`,
			id, objectName, time.Now().Unix(), encodeJSON(p.cfg.Model)),
		withUsage: usageDue && !p.cfg.OmitUsage,
	}
}

// beginChunk starts an event, up to where the choice's own fields go.
func (e openAIEnvelope) beginChunk(buf []byte) []byte {
	buf = append(buf, "data: "...)
	buf = append(buf, e.head...)
	return append(buf, `[{"index":0,`...)
}

func (openAIEnvelope) endChunk(buf []byte) []byte {
	return append(buf, `,"logprobs":null,"finish_reason":null}]}`+"\n\n"...)
}

// appendEnd adds the finish reason, beside the given empty output, then the usage
// and [DONE].
func (e openAIEnvelope) appendEnd(buf []byte, g *generation, noOutput string) []byte {
	buf = fmt.Appendf(e.beginChunk(buf), `%s,"logprobs":null,"finish_reason":%q}]}`+"\n\n", noOutput, openAIFinishReason(g))
	if e.withUsage {
		buf = fmt.Appendf(buf, `data: %s[],"usage":%s}`+"\n\n", e.head, openAIUsage(g))
	}
	return append(buf, openAIDone...)
}

// body renders a response that is not streamed. Its choice has output under key.
func (e openAIEnvelope) body(g *generation, key string, output any) []byte {
	choice := object{"index": 0, key: output, "logprobs": nil, "finish_reason": openAIFinishReason(g)}
	body := fmt.Appendf(nil, "%s[%s]", e.head, encodeJSON(choice))
	if e.withUsage {
		body = fmt.Appendf(body, `,"usage":%s`, openAIUsage(g))
	}
	return append(body, '}')
}

func openAIFinishReason(g *generation) string {
	if g.stopped {
		return "stop"
	}
	return "length"
}

func openAIUsage(g *generation) []byte {
	usage := object{
		"prompt_tokens":         g.inputTokens,
		"completion_tokens":     g.tokens,
		"total_tokens":          g.inputTokens + g.tokens,
		"prompt_tokens_details": object{"cached_tokens": g.cachedTokens},
	}
	if g.reasoning > 0 {
		usage["completion_tokens_details"] = object{"reasoning_tokens": g.reasoning}
	}
	return encodeJSON(usage)
}
