package anthropic_test

import (
	"os"
	"testing"

	"tokenmeter/internal/wire/anthropic"
	"tokenmeter/internal/wire/wiretest"
	"tokenmeter/tokenizer/chat"
)

func asks() []wiretest.AskCase {
	const (
		plain      = `{"model":"m","stream":true,"system":[{"type":"text","text":"s"}],"messages":[{"role":"user","content":"a"}]}`
		serverTool = `{"messages":[{"role":"user","content":"a"}],"tools":[{"type":"web_search_20250305","name":"web_search"}]}`
	)
	return []wiretest.AskCase{
		{Name: "plain", Request: plain, Want: wiretest.Ask{Model: "m", Stream: true, Chat: plain}},
		{Name: "the server's tool", Request: serverTool, Want: wiretest.Ask{Chat: serverTool, Partial: true}},
		{
			Name: "thinking, a call and its result",
			Request: `{"system":"s","tools":[{"name":"f","input_schema":{}}],"messages":[{"role":"user","content":"a"},` +
				`{"role":"assistant","content":[{"type":"thinking","thinking":"t"},{"type":"text","text":"b"},{"type":"tool_use","id":"c","name":"f","input":{"k":1}}]},` +
				`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"r"}]}]}`,
			Want: wiretest.Ask{Chat: `{"messages":[{"role":"system","content":"s"},{"role":"user","content":"a"},` +
				`{"role":"assistant","content":[{"type":"text","text":"b"}],"reasoning_content":"t",` +
				`"tool_calls":[{"id":"c","type":"function","function":{"name":"f","arguments":{"k":1}}}]},` +
				`{"role":"tool","content":"r","tool_call_id":"c"}],"tools":[{"name":"f","input_schema":{}}]}`},
		},
	}
}

func relays() []wiretest.RelayCase {
	const (
		start = `{"type":"message_start","message":{"usage":{"input_tokens":7}}}`
		end   = `{"type":"message_delta","delta":{"stop_reason":"end_turn"}`
		stop  = `{"type":"message_stop"}`
		whole = `{"content":[],"stop_reason":"end_turn","usage":{"cache_read_input_tokens":20,"output_tokens":0`
	)
	return []wiretest.RelayCase{
		{
			Name: "the input came first", Request: `{}`, Response: wiretest.Events(start, end+`}`, stop),
			Want: wiretest.Events(start, end+`,"usage":{"output_tokens":30,`+wiretest.Label+`}}`, stop),
		},
		{Name: "no stop reason", Request: `{}`, Response: wiretest.Events(start, `{"type":"message_delta","delta":{}}`, stop)},
		{Name: "cached tokens are apart", Request: `{}`, Response: whole + `}}`, Want: whole + `,"input_tokens":50,` + wiretest.Label + `}}`},
	}
}

func TestRelay(t *testing.T) {
	p := anthropic.Messages{}
	wiretest.RunAsks(t, p, asks())
	wiretest.RunRelays(t, p, relays())
	wiretest.RunCaptures(t, p, `{}`, os.DirFS("testdata"), "*/*", "usage", "message.usage")
	wiretest.CheckMiddle(t, p, `{}`, `{"type":"content_block_delta","delta":{"text":"a"}}`)
	wiretest.CheckFailure(t, p, `{"type":"error","error":{"type":"api_error","message":"down"}}`)
	for _, c := range asks() {
		if got, err := chat.ParseConversation([]byte(c.Want.Chat)); err != nil || got.LeftOut != nil {
			t.Errorf("%s: left out %q, %v", c.Name, got.LeftOut, err)
		}
	}
}

func FuzzRelay(f *testing.F) { wiretest.FuzzRelay(f, anthropic.Messages{}, asks(), relays()) }
