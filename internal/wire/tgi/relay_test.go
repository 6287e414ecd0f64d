package tgi_test

import (
	"testing"

	"tokenmeter/internal/wire/tgi"
	"tokenmeter/internal/wire/wiretest"
)

func asks() []wiretest.AskCase {
	a := []string{"a"}
	return []wiretest.AskCase{
		{Name: "stream", Request: `{"inputs":"a"}`, Want: wiretest.Ask{Texts: a, Stream: true, Sent: `{"inputs":"a","parameters":{"details":true}}`}},
		{Name: "details wanted", Request: `{"inputs":"a","parameters":{"details":true}}`, Want: wiretest.Ask{Texts: a, Stream: true}},
		{Name: "bad parameters", Request: `{"inputs":"a","parameters":7}`, Want: wiretest.Ask{Texts: a, Stream: true}},
		{Name: "the route decides", Path: "/generate", Request: `{"inputs":"a","stream":true}`, Want: wiretest.Ask{Texts: a}},
		{Name: "the root", Path: "/", Request: `{"inputs":"a","stream":true,"parameters":{"details":true}}`, Want: wiretest.Ask{Texts: a, Stream: true}},
		{
			Name: "parameters", Path: "/generate", Request: `{"inputs":"a","parameters":{"best_of":2,"truncate":9,"adapter_id":"m"}}`,
			Want: wiretest.Ask{Model: "m", Texts: a, Several: true, Partial: true},
		},
		{Name: "SGLang's", Path: "/generate", Request: `{"text":"a"}`, Want: wiretest.Ask{Foreign: true}},
	}
}

func relays() []wiretest.RelayCase {
	const (
		request = `{"inputs":"p "}`
		token   = `{"token":{"text":"a"},"generated_text":null,"details":null}`
		last    = `{"token":{"text":"b"},"generated_text":"ab","details":`
		counts  = `"input_length":70,"generated_tokens":30,` + wiretest.Label + `}}`
		input   = `,"num_prompt_tokens":70,` + wiretest.Label + `}`
		details = `,"details":{"finish_reason":"eos_token","seed":null,"prefill":[],"tokens":[],"generated_tokens":30,` + wiretest.Label + `}`
	)
	stream := func(details string) string { return wiretest.Events(token, last+details) }
	return []wiretest.RelayCase{
		{Name: "counted", Request: request, Response: stream(`{"generated_tokens":2,"input_length":0}}`)},
		{Name: "one count", Request: request, Response: stream(`{"generated_tokens":2}}`), Want: stream(`{"generated_tokens":2,"input_length":70,` + wiretest.Label + `}}`)},
		{
			Name: "at the limit", Request: `{"parameters":{"max_new_tokens":30}}`, Response: stream(`null}`),
			Want: stream(`{"finish_reason":"length","seed":null,` + counts),
		},
		{
			Name: "at a stop string", Request: `{"parameters":{"stop":["b"]}}`, Response: stream(`null}`),
			Want: stream(`{"finish_reason":"stop_sequence","seed":null,` + counts),
		},
		{Name: "an error", Request: request, Response: wiretest.Events(token, `{"error":"a"}`)},
		{
			Name: "whole with details", Path: "/generate", Request: request, Response: `{"generated_text":"a","details":{"generated_tokens":1}}`,
			Want: `{"generated_text":"a","details":{"generated_tokens":1}` + input,
		},
		{
			Name: "an echo in an array", Path: "/", Request: `{"inputs":"p ","parameters":{"return_full_text":true}}`, Response: `[{"generated_text":"p a"}]`,
			Want: `[{"generated_text":"p a"` + details + input + `]`, Meter: &wiretest.Result{Text: "a", Outputs: 1, Whole: true},
		},
	}
}

func TestRelay(t *testing.T) {
	p := tgi.Protocol{}
	wiretest.RunAsks(t, p, asks())
	wiretest.RunRelays(t, p, relays())
	wiretest.CheckMiddle(t, p, `{}`, `{"token":{"text":"a"}}`)
	wiretest.CheckFailure(t, p, `{"error":"down","error_type":"generation"}`)
}

func FuzzRelay(f *testing.F) { wiretest.FuzzRelay(f, tgi.Protocol{}, asks(), relays()) }
