package sim

import (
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
