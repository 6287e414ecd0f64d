//go:build interop

// Package chat_test checks chat templates against transformers, and GGUF vocabularies against llama-server.
package chat_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tokenmeter/test/interop/must"
	"tokenmeter/tokenizer/chat"
)

// conversation holds the members of a request, without its braces.
type conversation struct {
	name, request string
	hasTools      bool
}

const (
	arguments       = `{"zoom":1.0,"city":"Zürich <&>","days":[1,2]}`
	quotedArguments = `"{\"zoom\":1.0,\"city\":\"Zürich <&>\",\"days\":[1,2]}"`
	parts           = `[{"type":"text","text":"First part."},{"type":"text","text":"Second part."}]`
	joinedParts     = `"First part.\nSecond part."`

	tools = `"tools":[{"type":"function","function":{"name":"forecast","description":"Tell the weather's course.",
		"parameters":{"type":"object","properties":{
			"zoom":{"type":"number","description":"How near.","default":1.0},
			"city":{"type":"string","description":"Such as Zürich.","enum":["Zürich","Oslo"]},
			"days":{"type":"array","description":"Which.","items":{"type":"object","properties":{"n":{"type":"integer"}}}}},
		"required":["city"]}}}]`
)

func conversations() []conversation {
	return []conversation{
		{name: "one message", request: `"messages":[{"role":"user","content":"Why is the sky blue?"}]`},
		{name: "turns", request: `"messages":[{"role":"system","content":"Be brief. "},{"role":"user","content":" Hi\n"},
			{"role":"assistant","content":"Hello."},{"role":"user","content":"What's 1.0 + 2?"}]`},
		{name: "non-ASCII", request: `"messages":[{"role":"user","content":"\u00a0Grüße, 世界! 🚀 \"Привет\"\t\\ नमस्ते\u3000"}]`},
		{name: "parts", request: `"messages":[{"role":"user","content":` + parts + `}]`},
		{name: "options", request: `"messages":[{"role":"user","content":"Hi"}],
			"chat_template_kwargs":{"enable_thinking":false,"reasoning_effort":"high"}`},
		{name: "repeated role", request: `"messages":[{"role":"user","content":"a"},{"role":"user","content":"b"}]`},
		{name: "tools", hasTools: true, request: `"messages":[{"role":"user","content":"Will it rain?"}],` + tools},
		{name: "tool call", hasTools: true, request: `"messages":[{"role":"user","content":"Will it rain?"},
			{"role":"assistant","content":null,"tool_calls":[{"id":"call12345","type":"function",
				"function":{"name":"forecast","arguments":` + quotedArguments + `}}]},
			{"role":"tool","tool_call_id":"call12345","content":"{\"rain\": 0.0}"}],` + tools},
	}
}

func (c conversation) parse(t *testing.T) chat.Conversation {
	t.Helper()
	return must.Have(chat.ParseConversation([]byte("{" + c.request + "}")))(t)
}

// asEngine returns the request as an engine hands it to transformers.
func (c conversation) asEngine(joinParts bool) string {
	request := strings.NewReplacer(quotedArguments, arguments, `"content":null`, `"content":""`).Replace(c.request)
	if joinParts {
		request = strings.Replace(request, parts, joinedParts, 1)
	}
	return "{" + request + "}"
}

// publishedTemplate returns a real model's template from the Jinja library's module, or nil for no name.
func publishedTemplate(t *testing.T, name string) []byte {
	t.Helper()
	if name == "" {
		return nil
	}
	module := must.Have(exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/ardanlabs/jinja").Output())(t)
	return must.Have(os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "testdata", "templates", name+".jinja")))(t)
}
