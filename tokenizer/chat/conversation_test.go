package chat

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const fullRequest = `{"model":"m","system":[{"type":"text","text":"Be brief.","cache_control":{}}],
	"messages":[
		{"content":[{"type":"image_url"},{"type":"text","text":"What?"},{"type":"image"},{"type":"file"}],"role":"user"},
		{"role":"assistant","tool_calls":[{"function":{"name":"look","arguments":"{}"}}]}],
	"tools":[{"name":"look","description":"Looks.","input_schema":{"z":1.0,"a":2}}],
	"chat_template_kwargs":{"enable_thinking":false}}`

func TestParseConversation(t *testing.T) {
	const tools = `[{"type":"function","function":{"name":"look","description":"Looks.","parameters":{"z":1.0,"a":2}}}]`
	want := Conversation{
		Messages: []byte(`[{"role":"system","content":[{"type":"text","text":"Be brief."}]},` +
			`{"content":[{"type":"text","text":"What?"}],"role":"user"},` +
			`{"role":"assistant","tool_calls":[{"function":{"name":"look","arguments":"{}"}}]}]`),
		Tools:   []byte(tools),
		Options: []byte(`{"enable_thinking":false}`),
		LeftOut: []string{"1 file", "2 images"},
	}
	got := mustParse(t, fullRequest)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(tools+"\nBe brief.\nWhat?\nlook\n{}", got.PlainText()); diff != "" {
		t.Error(diff)
	}
}

func TestParseConversationNamesTheFault(t *testing.T) {
	for request, want := range map[string]string{
		`{"messages":`:                     "invalid JSON",
		"{\"a\":\"\xff\"}":                 "not UTF-8",
		`[]`:                               `"messages"`,
		`{"messages":[{"role":"user"},1]}`: `messages[1]: want an object with a "role"`,
		`{"messages":[{"role":"user","content":1}]}`:                 `messages[0]: "content"`,
		`{"messages":[{"role":"user","content":[{"type":"text"}]}]}`: "messages[0]: content[0]",
		`{"messages":[{"role":"user","tool_calls":[{}]}]}`:           "messages[0]: tool_calls[0]",
		`{"messages":[{"role":"user"}],"system":1}`:                  "system:",
		`{"messages":[{"role":"user"}],"tools":[1]}`:                 "tools[0]",
		`{"messages":[{"role":"user"}],"chat_template_kwargs":1}`:    "chat_template_kwargs",
		strings.Repeat("[", 500) + strings.Repeat("]", 500):          "nested",
	} {
		if _, err := ParseConversation([]byte(request)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", request, err, want)
		}
	}
}

func TestUserMessageKeepsAnyText(t *testing.T) {
	got, err := render("{{ messages[0].content }}", UserMessage("\"\\\n\x00é\xff"))
	if want := "\"\\\n\x00é\ufffd"; got.Text != want {
		t.Errorf("got %q, %v; want %q", got.Text, err, want)
	}
}

func FuzzParseConversation(f *testing.F) {
	f.Add([]byte(fullRequest))
	f.Fuzz(func(t *testing.T, request []byte) {
		c, err := ParseConversation(request)
		if err != nil {
			return
		}
		if !json.Valid(c.Messages) || c.Tools != nil && !json.Valid(c.Tools) {
			t.Fatalf("not JSON: %s, %s", c.Messages, c.Tools)
		}
		c.PlainText()
		_, _ = render("{{ messages | tojson }}{{ tools }}", c) // any outcome but a crash will do
	})
}
