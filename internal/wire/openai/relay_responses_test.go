package openai_test

import (
	"os"
	"testing"

	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/wiretest"
	"tokenmeter/tokenizer/chat"
)

func responsesAsks() []wiretest.AskCase {
	const hello = `{"messages":[{"role":"user","content":"a"}]}`
	return []wiretest.AskCase{
		{Name: "text", Request: `{"model":"m","stream":true,"instructions":"s","input":"a"}`, Want: wiretest.Ask{
			Model: "m", Stream: true, Chat: `{"messages":[{"role":"system","content":"s"},{"role":"user","content":"a"}]}`,
		}},
		{
			Name: "items and tools",
			Request: `{"input":[{"role":"user","content":[{"type":"input_text","text":"a"}]},{"type":"function_call","call_id":"c","name":"f","arguments":"{}"},` +
				`{"type":"function_call_output","call_id":"c","output":"b"}],"tools":[{"type":"function","name":"f","parameters":{}}]}`,
			Want: wiretest.Ask{Chat: `{"messages":[{"role":"user","content":[{"type":"input_text","text":"a"}]},{"role":"assistant","content":"",` +
				`"tool_calls":[{"id":"c","type":"function","function":{"name":"f","arguments":"{}"}}]},{"role":"tool","content":"b","tool_call_id":"c"}],` +
				`"tools":[{"type":"function","function":{"name":"f","parameters":{}}}]}`},
		},
		{Name: "a stored conversation", Request: `{"input":"a","previous_response_id":"r"}`, Want: wiretest.Ask{Chat: hello, Partial: true}},
		{Name: "the server's tool", Request: `{"input":"a","tools":[{"type":"web_search"}]}`, Want: wiretest.Ask{Chat: hello, Partial: true}},
		{Name: "only a stored item", Request: `{"input":[{"type":"item_reference","id":"i"}]}`, Want: wiretest.Ask{Partial: true}},
		{Name: "background", Request: `{"input":"a","background":true}`, Want: wiretest.Ask{Chat: hello, Partial: true}},
	}
}

func responsesRelays() []wiretest.RelayCase {
	const (
		usage = `{"input_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"output_tokens_details":{"reasoning_tokens":0},` +
			`"input_tokens":70,"output_tokens":30,"total_tokens":100,` + wiretest.Label + `}`
		created = `{"type":"response.created","response":{"usage":null}}`
	)
	return []wiretest.RelayCase{
		{
			Name: "the terminal event", Request: noUsage,
			Response: wiretest.Events(created, `{"type":"response.incomplete","response":{"usage":null}}`, "[DONE]"),
			Want:     wiretest.Events(created, `{"type":"response.incomplete","response":{"usage":`+usage+`}}`, "[DONE]"),
		},
		{Name: "failed", Request: noUsage, Response: wiretest.Events(created, `{"type":"response.failed","response":{}}`)},
		{
			Name: "a receipt", Request: `{"background":true}`, Response: `{"status":"queued","output":[],"usage":null}`,
			Meter: &wiretest.Result{Whole: true, Finish: "queued"},
		},
	}
}

func TestRelayResponses(t *testing.T) {
	p, dir := openai.Responses{}, os.DirFS("testdata")
	wiretest.RunAsks(t, p, responsesAsks())
	wiretest.RunRelays(t, p, responsesRelays())
	wiretest.RunCaptures(t, p, noUsage, dir, "*/responses-*", "usage", "response.usage")
	wiretest.CheckMiddle(t, p, noUsage, `{"type":"response.output_text.delta","delta":"a"}`)
	for _, c := range responsesAsks() {
		if got, err := chat.ParseConversation([]byte(c.Want.Chat)); c.Want.Chat != "" && (err != nil || got.LeftOut != nil) {
			t.Errorf("%s: left out %q, %v", c.Name, got.LeftOut, err)
		}
	}
}

func FuzzRelayResponses(f *testing.F) {
	wiretest.FuzzRelay(f, openai.Responses{}, responsesAsks(), responsesRelays())
}
