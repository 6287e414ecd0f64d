package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// A ToolCall is a call that the model made. Its values are JSON.
type ToolCall struct{ ID, Name, Arguments string }

func parseCall(call gjson.Result) (ToolCall, error) {
	given := Pick(call, "id", "function")
	function := Pick(gjson.Parse(cmp.Or(given["function"].Raw, call.Raw)), "name", "arguments")
	if function.text("name") == "" {
		return ToolCall{}, errors.New("a tool call names no function; only openai-chat sends other calls")
	}
	return ToolCall{given.text("id"), function.text("name"), function["arguments"].Raw}, nil
}

// Text returns the arguments as the model wrote them, whether they are an object or a text.
func (c ToolCall) Text() string { return cmp.Or(gjson.Parse(c.Arguments).String(), "{}") }

// Input returns the arguments as an object.
func (c ToolCall) Input() (string, error) {
	text := cmp.Or(strings.TrimSpace(c.Text()), "{}")
	if _, err := ParseObject(text); err != nil {
		return "", fmt.Errorf("the arguments of its call to %.100s are not a JSON object; only OpenAI's protocols send other text", c.Name)
	}
	return text, nil
}

// A Function is a tool that the caller runs. Its values are JSON.
type Function struct{ Name, Description, Parameters, Strict string }

// ConvertTools rewrites the request's tools that are in the shape of OpenAI's chat, and
// leaves the others as they are.
func (r Request) ConvertTools(convert func(Function) string) []string {
	tools := r.ToolList()
	for i, tool := range tools {
		if function := gjson.Get(tool, "function"); function.IsObject() {
			f := Pick(function, "name", "description", "parameters", "strict")
			parameters := `{"type":"object","properties":{}}`
			if f.Has("parameters") {
				parameters = f["parameters"].Raw
			}
			tools[i] = convert(Function{f.value("name"), f.value("description"), parameters, f.value("strict")})
		}
	}
	return tools
}

// openCalls are the latest calls that have no result yet. Datasets often leave out the ids
// and names that tie the two together, and each protocol needs one or the other.
type openCalls struct {
	calls []ToolCall
	count int
}

func (o *openCalls) link(m Message) Message {
	if len(m.Calls) > 0 {
		m.Calls = slices.Clone(m.Calls) // other requests share them
		for i := range m.Calls {
			o.count++
			m.Calls[i].ID = cmp.Or(m.Calls[i].ID, `"call_`+strconv.Itoa(o.count)+`"`)
		}
		o.calls = slices.Clone(m.Calls)
	}
	if m.Role != ToolRole && m.Role != "function" {
		return m
	}
	m.Role = ToolRole
	if i := slices.IndexFunc(o.calls, func(call ToolCall) bool { return m.CallID == "" || m.CallID == call.ID }); i >= 0 {
		m.CallID, m.ToolName = o.calls[i].ID, o.calls[i].Name
		o.calls = slices.Delete(o.calls, i, i+1)
	}
	return m
}

// ErrNoCall is a tool's result that cannot be tied to a call.
var ErrNoCall = errors.New("it is a tool's result with no tool_call_id, and no call awaits one")

// ToolList returns the request's tools, each as JSON.
func (r Request) ToolList() []string { return elements(gjson.ParseBytes(r.Tools)) }
