package sim

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// sglang is the protocol of SGLang's /generate, as served with --enable-metrics.
type sglang struct{}

// sglangOrTGI settles /generate, which both engines have, by the request's fields.
func sglangOrTGI(_ *http.Request, body []byte) protocol {
	var given struct {
		Inputs   *skipped `json:"inputs"`
		Text     *skipped `json:"text"`
		InputIDs *skipped `json:"input_ids"`
		Sampling *skipped `json:"sampling_params"`
	}
	if json.Unmarshal(body, &given) == nil && given.Inputs == nil &&
		(given.Text != nil || given.InputIDs != nil || given.Sampling != nil) {
		return sglang{}
	}
	return tgiGenerate
}

func (sglang) parse(body []byte, id string) (request, renderer, *apiError) {
	var fields struct {
		Text     any  `json:"text"`
		InputIDs any  `json:"input_ids"`
		Stream   bool `json:"stream"`
		Sampling struct {
			MaxNewTokens *int `json:"max_new_tokens"`
			MinNewTokens int  `json:"min_new_tokens"`
			IgnoreEOS    bool `json:"ignore_eos"`
		} `json:"sampling_params"`
	}
	if err := decodeJSON(body, &fields); err != nil {
		return request{}, nil, err
	}
	req := request{stream: fields.Stream, minTokens: fields.Sampling.MinNewTokens, ignoreEOS: fields.Sampling.IgnoreEOS}
	if fields.Text == nil {
		fields.Text = fields.InputIDs
	}
	var ok bool
	if req.prompt, ok = promptTokens(fields.Text); !ok {
		return req, nil, badPrompt("text or input_ids")
	}
	var err *apiError
	req.maxTokens, err = tokenLimit("max_new_tokens", fields.Sampling.MaxNewTokens)
	return req, &sglangRenderer{id: id}, err
}

// refuse follows SGLang in answering a stream with status 200: an invalid request
// gets an error event, and one that finds the queue full is aborted.
func (p sglang) refuse(err *apiError, stream bool) refusal {
	switch {
	case !stream || !err.fromEngine():
		return jsonRefusal(err.status(), sglangError(err))
	case err.kind == errOverloaded:
		return refusal{http.StatusOK, contentTypeEvents, new(sglangRenderer).appendFailure(nil, &generation{}, err)}
	default:
		return refusal{http.StatusOK, contentTypeEvents, p.appendError(nil, err)}
	}
}

func (sglang) appendError(buf []byte, err *apiError) []byte {
	return append(appendEvent(buf, sglangError(err)), openAIDone...)
}

func sglangError(err *apiError) object { return object{"error": object{"message": err.message}} }

// sglangRenderer keeps the output so far, because every event repeats it.
type sglangRenderer struct {
	id        string
	text, ids []byte
	tokens    int
}

func (*sglangRenderer) open(http.Header) []byte { return nil }

func (r *sglangRenderer) appendStep(buf []byte, g *generation, s step) []byte {
	r.extend(g, s.to)
	buf = r.appendObject(append(buf, "data: "...), g)
	if !g.complete() {
		return append(buf, `"finish_reason":null}}`+"\n\n"...)
	}
	return append(appendSGLangEnd(buf, g), "\n\n"+openAIDone...)
}

// appendFailure aborts the request. Nothing but the finish reason says that it failed.
func (r *sglangRenderer) appendFailure(buf []byte, g *generation, err *apiError) []byte {
	reason := object{"type": "abort", "message": err.message, "status_code": err.status(), "err_type": nil}
	buf = r.appendObject(append(buf, "data: "...), g)
	return fmt.Appendf(buf, `"finish_reason":%s}}`+"\n\n"+openAIDone, encodeJSON(reason))
}

func (r *sglangRenderer) whole(_ http.Header, g *generation) []byte {
	r.extend(g, g.tokens)
	return appendSGLangEnd(r.appendObject(nil, g), g)
}

func (r *sglangRenderer) extend(g *generation, tokens int) {
	if 0 < r.tokens && r.tokens < tokens {
		r.ids = append(r.ids, ',')
	}
	r.text, r.ids = g.appendText(r.text, r.tokens, tokens), g.appendIDs(r.ids, r.tokens, tokens)
	r.tokens = tokens
}

// appendObject leaves meta_info open, for the finish reason.
func (r *sglangRenderer) appendObject(buf []byte, g *generation) []byte {
	buf = append(append(buf, `{"text":"`...), r.text...)
	buf = append(append(buf, `","output_ids":[`...), r.ids...)
	buf = append(append(buf, `],"meta_info":{"id":"`...), r.id...)
	buf = appendInt(append(buf, `","prompt_tokens":`...), g.inputTokens)
	buf = appendInt(append(buf, `,"completion_tokens":`...), r.tokens)
	buf = appendInt(append(buf, `,"cached_tokens":`...), g.cachedTokens)
	return append(buf, `,"reasoning_tokens":0,"num_retractions":0,`...)
}

func appendSGLangEnd(buf []byte, g *generation) []byte {
	reason := object{"type": "length", "length": g.tokens}
	if g.stopped {
		reason = object{"type": "stop", "matched": nil}
	}
	end := object{
		"finish_reason":         reason,
		"e2e_latency":           g.totalTime().Seconds(),
		"queue_time":            g.queued.Seconds(),
		"request_received_ts":   unixSeconds(g.arrived),
		"forward_entry_time":    unixSeconds(g.arrived.Add(g.queued)),
		"prefill_finished_time": unixSeconds(g.firstToken),
		"request_finished_ts":   unixSeconds(g.lastToken),
	}
	if rate := perSecond(g.tokens-1, g.decodeTime()); rate != nil {
		end["decode_throughput"] = rate
	}
	return append(appendMembers(buf, end), '}')
}
