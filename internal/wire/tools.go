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

// A ToolUse is a call that the model made.
type ToolUse struct {
	ID, Name  string
	Arguments gjson.Result
}

// Input returns the arguments as an object, whether they are one or a text that holds one.
func (u ToolUse) Input() (string, error) {
	if u.Arguments.IsObject() {
		return u.Arguments.Raw, nil
	}
	text := cmp.Or(strings.TrimSpace(u.Arguments.String()), "{}")
	if _, err := ParseObject(text); err != nil {
		return "", fmt.Errorf("the arguments of its call to %.100s are not a JSON object; only OpenAI's protocols send other text", u.Name)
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
	uses  []ToolUse
	count int
}

func (c *openCalls) link(m *Message) {
	for i := range m.Uses {
		c.count++
		m.Uses[i].ID = cmp.Or(m.Uses[i].ID, `"call_`+strconv.Itoa(c.count)+`"`)
	}
	if len(m.Uses) > 0 {
		c.uses = slices.Clone(m.Uses)
	}
	if m.Role != ToolRole {
		return
	}
	if i := slices.IndexFunc(c.uses, func(use ToolUse) bool { return m.CallID == "" || m.CallID == use.ID }); i >= 0 {
		m.CallID, m.ToolName = c.uses[i].ID, c.uses[i].Name
		c.uses = slices.Delete(c.uses, i, i+1)
	}
}

// ErrNoCall is a tool's result that cannot be tied to a call.
var ErrNoCall = errors.New("it is a tool's result with no tool_call_id, and no call awaits one")

// ToolList returns the request's tools, each as JSON.
func (r Request) ToolList() (tools []string) {
	for _, tool := range gjson.ParseBytes(r.Tools).Array() {
		tools = append(tools, tool.Raw)
	}
	return tools
}
