package triton_test

import (
	"testing"

	"tokenmeter/internal/wire/triton"
	"tokenmeter/internal/wire/wiretest"
)

func asks() []wiretest.AskCase {
	a := []string{"a"}
	return []wiretest.AskCase{
		{Name: "the route alone", Request: `{"text_input":"a"}`, Want: wiretest.Ask{Texts: a}},
		{Name: "the tensor alone", Path: "/v2/models/{model}/generate", Request: `{"text_input":"a","stream":true}`, Want: wiretest.Ask{Texts: a}},
		{Name: "under parameters", Request: `{"text_input":"a","parameters":{"stream":true,"n":2}}`, Want: wiretest.Ask{Texts: a, Stream: true, Several: true}},
		{Name: "tensors as lists", Request: `{"text_input":["a"],"streaming":[true]}`, Want: wiretest.Ask{Texts: a, Stream: true}},
		{Name: "settings in a string", Request: `{"text_input":"a","sampling_parameters":"{\"n\":2}"}`, Want: wiretest.Ask{Texts: a, Several: true}},
		{Name: "a prompt of another name", Request: `{"query":"a"}`, Want: wiretest.Ask{Partial: true}},
	}
}

func relays() (cases []wiretest.RelayCase) {
	const (
		prompt = `{"text_input":"p "}`
		head   = `{"model_name":"m","model_version":"1","text_output":`
		output = `,"num_completion_tokens":30,` + wiretest.Label + `}`
		ours   = `,"num_prompt_tokens":70` + output
	)
	events := wiretest.Events
	stream := func(name, request, text string, pieces ...string) {
		for i, piece := range pieces {
			pieces[i] = head + piece + `}`
		}
		cases = append(cases, wiretest.RelayCase{
			Name: name, Request: request, Response: events(pieces...), Want: events(append(pieces, head+`""`+ours)...),
			Meter: &wiretest.Result{Text: text, Outputs: len(pieces)},
		})
	}
	stream("no echo", prompt, "a p p ", `"a p "`, `"p "`)
	stream("an echo", prompt, "ap ", `"p a"`, `"p "`)
	stream("an echo after a start token", prompt, "a", `"<s> p a"`)
	stream("an echo turned off", `{"text_input":"p ","exclude_input_in_output":true}`, "p a", `"p a"`)
	stream("an echo in each beam", `{"text_input":"p ","beam_width":2}`, "ab", `["p a","p b"]`)
	stream("the LLM API", `{"text_input":"p ","streaming":true}`, "abc", `"p a"`, `"p ab"`, `"p abc"`)
	const withInput = head + `"a","num_input_tokens":4`
	return append(cases,
		wiretest.RelayCase{Name: "counted", Request: prompt, Response: events(withInput + `,"num_output_tokens":0}`)},
		wiretest.RelayCase{Name: "one count", Request: prompt, Response: events(withInput + `}`), Want: events(withInput+`}`, head+`""`+output)},
		wiretest.RelayCase{Name: "an error", Request: prompt, Response: events(head+`"a"}`, `{"error":"a"}`)},
		wiretest.RelayCase{Name: "whole", Request: prompt, Response: head + `"a"}`, Want: head + `"a"` + ours},
		wiretest.RelayCase{Name: "whole with one count", Request: prompt, Response: withInput + `}`, Want: withInput + output},
		wiretest.RelayCase{Name: "whole and counted", Request: prompt, Response: withInput + `,"num_output_tokens":0}`},
	)
}

func TestRelay(t *testing.T) {
	p := triton.HTTP{}
	wiretest.RunAsks(t, p, asks())
	wiretest.RunRelays(t, p, relays())
	wiretest.CheckMiddle(t, p, `{}`, `{"text_output":"a"}`)
	wiretest.CheckFailure(t, p, `{"error":"down"}`)
}

func FuzzRelay(f *testing.F) { wiretest.FuzzRelay(f, triton.HTTP{}, asks(), relays()) }
