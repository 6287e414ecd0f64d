package wire_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/anthropic"
	"tokenmeter/internal/wire/ollama"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/wiretest"
)

func conversers() []wire.Protocol {
	return []wire.Protocol{openai.Chat{}, openai.Responses{}, anthropic.Messages{}, ollama.Chat{}}
}

func TestAWholeConversation(t *testing.T) {
	const schema = `{"type":"object","properties":{"city":{"type":"string"}}}`
	req := wiretest.Conversation()
	req.Fields = json.RawMessage(`{"seed":1}`)
	given := wire.EncodeMessages(req.Conversation)
	wiretest.CheckEncode(t, openai.Chat{}, req, "/chat/completions",
		`{"model":"m","messages":`+wire.List(given)+`,"tools":`+string(req.Tools)+`,"max_tokens":5,"stream":false,"seed":1}`)
	wiretest.CheckEncode(t, openai.Responses{}, req, "/responses", `{"model":"m","input":[{"type":"message","role":"system","content":"Be brief."},`+
		`{"type":"message","role":"user","content":[{"type":"input_text","text":"Is it <wet> here?"},{"type":"input_image","image_url":"data:image/png;base64,QUJD","detail":"auto"}]},`+
		`{"type":"function_call","call_id":"c1","name":"weather","arguments":"{\"city\": \"Oslo\"}"},`+
		`{"type":"function_call_output","call_id":"c1","output":"rain"},{"type":"message","role":"user","content":"Well?"}],`+
		`"tools":[{"type":"function","name":"weather","description":"Looks outside","parameters":`+schema+`,"strict":false}],`+
		`"max_output_tokens":5,"stream":false,"store":false,"seed":1}`)
	wiretest.CheckEncode(t, anthropic.Messages{}, req, "/messages", `{"model":"m","system":"Be brief.","messages":[`+
		`{"role":"user","content":[{"type":"text","text":"Is it <wet> here?"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"QUJD"}}]},`+
		`{"role":"assistant","content":[{"type":"tool_use","id":"c1","name":"weather","input":{"city": "Oslo"}}]},`+
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":"rain"},{"type":"text","text":"Well?"}]}],`+
		`"tools":[{"name":"weather","description":"Looks outside","input_schema":`+schema+`}],"max_tokens":5,"stream":false}`)
	wiretest.CheckEncode(t, ollama.Chat{}, req, "/api/chat", `{"model":"m","messages":[{"role":"system","content":"Be brief."},`+
		`{"role":"user","content":"Is it <wet> here?","images":["QUJD"]},`+
		`{"role":"assistant","content":"","tool_calls":[{"id":"c1","function":{"name":"weather","arguments":{"city": "Oslo"}}}]},`+
		`{"role":"tool","content":"rain","tool_name":"weather","tool_call_id":"c1"},`+given[4]+`],`+
		`"tools":`+string(req.Tools)+`,"options":{"num_predict":5},"stream":false}`)

	wiretest.CheckEncode(t, openai.Completions{}, req, "/completions", `{"model":"m","prompt":"text","max_tokens":5,"stream":false,"seed":1}`)
	wiretest.CheckEncode(t, ollama.Generate{}, req, "/api/generate", `{"model":"m","prompt":"text","options":{"num_predict":5},"stream":false}`)
	for _, p := range append(conversers(), openai.Completions{}, openai.Embeddings{}, ollama.Generate{}) {
		if call, _ := p.Encode(req); strings.Contains(string(call.Body), "Oslo") != p.Traits().Converses {
			t.Errorf("%s is wrong about whether it converses", p.Traits().Name)
		}
	}
}

// A conversion has messages without their brackets. If it wants neither others nor an
// error, they must pass unchanged.
type conversion struct {
	name                string
	protocol            wire.Protocol
	messages, want, err string
}

func conversions() []conversion {
	const (
		user     = `{"role":"user","content":"a"}`
		linked   = `{"role":"user","content":[{"type":"image_url","image_url":"https://example.com/a.png"}]}`
		idless   = `{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":{"a":1}}},{"function":{"name":"g"}}]},{"role":"tool","content":"1"},{"role":"function","content":""}`
		cutCall  = `{"role":"assistant","tool_calls":[{"function":{"name":"f","arguments":"{\"a"}}]}`
		twoTexts = `"content":[{"type":"text","text":"a"},"b"]}`
	)
	responses, claude, native := openai.Responses{}, anthropic.Messages{}, ollama.Chat{}
	return []conversion{
		{"what only a server knows", openai.Chat{}, `{"role":"critic", "x":[1],"content":[{"type":"input_audio"}],"tool_calls":[{"custom":{}}]}`, "", ""},

		{"own parts", responses, `{"type":"message","role":"developer","content":[{"type":"input_text","text":"a"}]}`, "", ""},
		{"a refusal", responses, `{"role":"assistant","content":[{"type":"refusal","refusal":"no"}]}`, `{"type":"message","role":"assistant","content":"no"}`, ""},
		{"the model's parts", responses, `{"role":"assistant","name":"n",` + twoTexts, `{"type":"message","role":"assistant","content":"a\nb"}`, ""},
		{"an answer", responses, `{"role":"assistant","content":"a"}`, `{"type":"message","role":"assistant","content":"a"}`, ""},
		{"a linked image", responses, linked, `{"type":"message","role":"user","content":[{"type":"input_image","image_url":"https://example.com/a.png","detail":"auto"}]}`, ""},
		{"no ids", responses, idless, `{"type":"function_call","call_id":"call_1","name":"f","arguments":"{\"a\":1}"},{"type":"function_call","call_id":"call_2","name":"g","arguments":"{}"},` +
			`{"type":"function_call_output","call_id":"call_1","output":"1"},{"type":"function_call_output","call_id":"call_2","output":""}`, ""},
		{"a stray result", responses, user + `,{"role":"tool","content":"1"}`, "", "message 2 of the conversation: it is a tool's result"},
		{"audio", responses, `{"role":"user","content":[{"type":"input_audio"}]}`, "", `"input_audio", which only openai-chat sends`},

		{"own blocks", claude, `{"role":"user","content":[{"type":"text","text":"a","cache_control":{"type":"ephemeral"}},{"type":"image","source":{}}]},` +
			`{"role":"assistant","content":[{"type":"thinking","thinking":"h"},{"type":"tool_use"}]},{"role":"user","content":[{"type":"tool_result"}]}`, "", ""},
		{"empty answers", claude, user + `,{"role":"assistant","content":""},{"role":"developer","content":"s"},{"role":"assistant","content":" \n"},` + user,
			`{"role":"user","content":[{"type":"text","text":"a"},{"type":"text","text":"a"}]}`, ""},
		{"a name", claude, `{"role":"user","name":"n","content":"a"}`, user, ""},
		{"a text among parts", claude, `{"role":"user",` + twoTexts, `{"role":"user","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}`, ""},
		{"a linked image", claude, linked, `{"role":"user","content":[{"type":"image","source":{"type":"url","url":"https://example.com/a.png"}}]}`, ""},
		{"no ids", claude, idless, `{"role":"assistant","content":[{"type":"tool_use","id":"call_1","name":"f","input":{"a":1}},{"type":"tool_use","id":"call_2","name":"g","input":{}}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"call_1","content":"1"},{"type":"tool_result","tool_use_id":"call_2"}]}`, ""},
		{"a file's URL", claude, strings.Replace(linked, "https", "file", 1), "", "neither http nor data"},
		{"only a system prompt", claude, `{"role":"system","content":"s"}`, "", "no message from the user"},
		{"an empty question", claude, `{"role":"user","content":""}`, "", "it is empty"},
		{"another role", claude, `{"role":"critic","content":"a"}`, "", `its role is "critic"`},
		{"cut arguments", claude, cutCall, "", `call to "f" are not a JSON object`},

		{"own messages", native, `{"role":"user","content":"a","images":["QUJD"]},` +
			`{"role":"assistant","content":"","thinking":"h","tool_calls":[{"id":"c","function":{"name":"f","arguments":{}}}]},` +
			`{"role":"tool","content":"1","tool_name":"f","tool_call_id":"c"}`, "", ""},
		{"parts", native, `{"role":"developer",` + twoTexts, `{"role":"system","content":"a\nb"}`, ""},
		{"escapes", native, `{"content":"\"a\\","role":"developer","x":{"content":"b"}}`, `{"role":"system","content":"\"a\\"}`, ""},
		{"reasoning", native, `{"role":"assistant","content":"a","reasoning_content":"h"}`, `{"role":"assistant","content":"a","thinking":"h"}`, ""},
		{"a linked image", native, linked, "", "Ollama fetches none"},
		{"another protocol's part", native, `{"role":"user","content":[{"type":"document"}]}`, "", "neither a text nor an image_url"},
		{"cut arguments", native, cutCall, "", "not a JSON object"},
		{"no message", native, `3`, "", "not a JSON object"},
	}
}

func split(list string) (messages []wire.Message) {
	var texts []json.RawMessage
	_ = json.Unmarshal([]byte("["+list+"]"), &texts) // what is invalid gives none
	for _, text := range texts {
		messages = append(messages, wire.ParseMessage(string(text)))
	}
	return messages
}

func TestConversions(t *testing.T) {
	for _, c := range conversions() {
		t.Run(c.protocol.Traits().Name+"/"+c.name, func(t *testing.T) {
			call, err := c.protocol.Encode(wire.Request{Conversation: split(c.messages)})
			if c.err != "" {
				if err == nil || !strings.Contains(err.Error(), c.err) {
					t.Errorf("got %v, want an error with %q", err, c.err)
				}
				return
			}
			if c.want == "" {
				c.want = c.messages
			}
			got := gjson.GetBytes(call.Body, "messages").Raw + gjson.GetBytes(call.Body, "input").Raw
			if err != nil || got != "["+c.want+"]" {
				t.Errorf("got %s, %v\nwant [%s]", got, err, c.want)
			}
		})
	}
}

// Every later turn sends the same messages again, perhaps while they are being counted.
func TestEncodingLeavesMessagesAsTheyWere(t *testing.T) {
	for _, c := range conversions() {
		messages := split(c.messages)
		_, _ = c.protocol.Encode(wire.Request{Conversation: messages}) // TestConversions checks the result
		if !reflect.DeepEqual(messages, split(c.messages)) {
			t.Errorf("%s, %s: the messages became %+v", c.protocol.Traits().Name, c.name, messages)
		}
	}
}

func TestAMessageIsTheSameHoweverItWasMade(t *testing.T) {
	made := wire.TextMessage(wire.UserRole, "a \"b\" \\\n<é>\\")
	var travelled wire.Message
	data, err := made.MarshalBinary()
	if err = errors.Join(err, travelled.UnmarshalBinary(data)); err != nil || !reflect.DeepEqual(made, travelled) {
		t.Errorf("%+v became %+v, %v", made, travelled, err)
	}
}

func TestToolsGoWithAPlainPrompt(t *testing.T) {
	req := wire.Request{Prompt: "a", Tools: json.RawMessage(`[{"type":"function","function":{"name":"f"}},{"type": "own"}]`)}
	for _, p := range conversers() {
		call, err := p.Encode(req)
		if tools := gjson.GetBytes(call.Body, "tools").Array(); err != nil || len(tools) != 2 || tools[1].Raw != `{"type": "own"}` {
			t.Errorf("%s sent %s, %v", p.Traits().Name, call.Body, err)
		}
	}
}

func TestFieldsYieldToOurKeysAndToExtra(t *testing.T) {
	req := wire.Request{Model: "m", Prompt: "a", MaxTokens: 5, ForceLength: true, Fields: json.RawMessage(
		`{"model":"x","max_completion_tokens":9,"stream":true,"stream_options":{},"ignore_eos":false,"top_p":1,"a.b":[1]}`)}
	call, err := wire.Build(openai.Completions{}, req, wire.Extra{{Key: "top_p", Value: json.RawMessage("0.5")}})
	const want = `{"model":"m","prompt":"a","max_tokens":5,"ignore_eos":true,"stream":false,"top_p":0.5,"a.b":[1]}`
	if err != nil || string(call.Body) != want {
		t.Errorf("got %s, %v\nwant %s", call.Body, err, want)
	}
}

// FuzzConversations checks that valid JSON stays valid, and that what a protocol has
// converted is in its own shape.
func FuzzConversations(f *testing.F) {
	for _, c := range conversions() {
		f.Add(c.messages, string(wiretest.Conversation().Tools), `{"seed":1}`)
	}
	f.Fuzz(func(t *testing.T, messages, tools, fields string) {
		req := wire.Request{Prompt: "a", Conversation: split(messages)}
		if json.Valid([]byte(tools)) && json.Valid([]byte(fields)) {
			req.Tools, req.Fields = json.RawMessage(tools), json.RawMessage(fields)
		}
		for _, p := range conversers() {
			call, err := p.Encode(req)
			if err != nil {
				continue
			}
			if !json.Valid(call.Body) {
				t.Fatalf("%s sent %s", p.Traits().Name, call.Body)
			}
			if p != (anthropic.Messages{}) {
				continue
			}
			want := gjson.GetBytes(call.Body, "messages").Raw
			again, err := p.Encode(wire.Request{Conversation: split(want[1 : len(want)-1])})
			if got := gjson.GetBytes(again.Body, "messages").Raw; got != want {
				t.Fatalf("%s became %s, %v", want, got, err)
			}
		}
	})
}

func BenchmarkEncodeConversation(b *testing.B) {
	req := wiretest.Conversation()
	text := wire.Quote(strings.Repeat("a line of some fifty bytes, as prose has them.\n", 100))
	for range 50 {
		req.Conversation = append(req.Conversation, wiretest.Messages(`{"role":"assistant","content":`+text+`}`, `{"role":"user","content":`+text+`}`)...)
	}
	for _, p := range conversers() {
		b.Run(p.Traits().Name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := p.Encode(req); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
