package llmengine_test

import (
	"testing"

	"tokenmeter/internal/wire/llmengine"
	"tokenmeter/internal/wire/wiretest"
)

func asks() []wiretest.AskCase {
	return []wiretest.AskCase{
		{Name: "stream", Request: `{"prompt":"a"}`, Want: wiretest.Ask{Texts: []string{"a"}, Stream: true}},
		{Name: "whole", Path: "/llm/completions-sync", Request: `{"prompt":"a"}`, Want: wiretest.Ask{Texts: []string{"a"}}},
	}
}

func relays() []wiretest.RelayCase {
	const (
		ours     = `"num_prompt_tokens":70,"num_completion_tokens":30,` + wiretest.Label + `}`
		piece    = `{"output":{"text":"a","num_prompt_tokens":null,"num_completion_tokens":1}}`
		last     = `{"output":{"text":"","finished":true,`
		tensorRT = `{"request_id":"r","output":{"text":"a","num_prompt_tokens":4`
	)
	events := wiretest.Events
	return []wiretest.RelayCase{
		{
			Name: "null and zero are unknown", Request: `{}`, Response: events(piece, last+`"num_prompt_tokens":null,"num_completion_tokens":0}}`),
			Want: events(piece, last+ours+`}`),
		},
		{Name: "counted", Request: `{}`, Response: events(piece, last+`"num_prompt_tokens":4,"num_completion_tokens":1}}`)},
		{Name: "cut", Request: `{}`, Response: events(piece)},
		{Name: "counted with no last event", Request: `{}`, Response: events(tensorRT + `,"num_completion_tokens":1}}`)},
		{
			Name: "a last event is added", Request: `{}`, Response: events(tensorRT + `}}`),
			Want: events(tensorRT+`}}`, `{"request_id":"r","output":{"text":"","finished":true,`+ours+`,"error":null}`),
		},
		{Name: "whole", Request: `{}`, Response: `{"output":{"text":"a"}}`, Want: `{"output":{"text":"a",` + ours + `}`},
	}
}

func TestRelay(t *testing.T) {
	p := llmengine.Protocol{}
	wiretest.RunAsks(t, p, asks())
	wiretest.RunRelays(t, p, relays())
	wiretest.CheckMiddle(t, p, `{}`, `{"output":{"text":"a"}}`)
	wiretest.CheckFailure(t, p, `{"detail":"down"}`)
}

func FuzzRelay(f *testing.F) { wiretest.FuzzRelay(f, llmengine.Protocol{}, asks(), relays()) }
