package sim

import (
	"math"
	"net/http"
)

// openAICompletions is the protocol of /v1/completions.
type openAICompletions struct{ openAI }

func (p openAICompletions) parse(body []byte, id string) (request, renderer, *apiError) {
	var fields struct {
		openAIOptions
		Prompt any `json:"prompt"`
	}
	if err := p.decode(body, &fields); err != nil {
		return request{}, nil, err
	}
	req, err := p.request(&fields.openAIOptions)
	if err != nil {
		return req, nil, err
	}
	prompt, ok := promptTokens(fields.Prompt)
	if text, isText := fields.Prompt.(string); p.templatesCompletions {
		prompt, ok = dialogue{{text}}.tokens(), isText
	}
	if !ok {
		return req, nil, badPrompt("prompt")
	}
	p.setPrompt(&req, prompt)
	return req, completionRenderer{p.envelope(&fields.openAIOptions, id, "text_completion", p.completionUsage)}, nil
}

func badPrompt(field string) *apiError {
	return newError(errInvalid, "%s must be one text or one list of token ids", field)
}

// promptTokens takes a text or a list of ids, bare or as a batch of one.
func promptTokens(prompt any) (_ []token, ok bool) {
	if batch, ok := prompt.([]any); ok && len(batch) == 1 {
		if _, isID := batch[0].(float64); !isID {
			prompt = batch[0]
		}
	}
	switch prompt := prompt.(type) {
	case string:
		return appendTokens(nil, prompt), true
	case []any:
		tokens := make([]token, len(prompt))
		for i, item := range prompt {
			id, ok := item.(float64)
			if !ok || id < 0 || id > math.MaxUint32 || id != math.Trunc(id) {
				return nil, false
			}
			tokens[i] = token(id)
		}
		return tokens, true
	default:
		return nil, false
	}
}

type completionRenderer struct{ openAIEnvelope }

func (completionRenderer) open(http.Header) []byte { return nil }

func (r completionRenderer) appendStep(buf []byte, g *generation, s step) []byte {
	buf = r.endChunk(appendTextField(r.beginChunk(buf), "text", g, s), g)
	if g.complete() {
		buf = r.appendEnd(buf, g, `"text":""`)
	}
	return buf
}

func (r completionRenderer) whole(_ http.Header, g *generation) []byte {
	return r.body(g, "text", g.text(0, g.tokens))
}
