package wire

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"
)

// Messages returns the request as a chat in OpenAI's shape.
func (r Request) Messages() []json.RawMessage {
	if len(r.Conversation) > 0 {
		return r.Conversation
	}
	return []json.RawMessage{json.RawMessage(Object("role", UserRole, "content", Quote(r.Prompt)))}
}

// AddMember appends a member to a body, unless the value is empty. Unlike json.Marshal
// and sjson it reads neither, so a long conversation costs only a copy.
func AddMember(object []byte, key, value string) []byte {
	if value == "" {
		return object
	}
	return append(append(reopen(object, key, len(value)), value...), '}')
}

// AddList is AddMember for a list of values.
func AddList[T json.RawMessage | string](object []byte, key string, values []T) []byte {
	if len(values) == 0 {
		return object
	}
	size := 1
	for _, value := range values {
		size += len(value) + 1
	}
	object, separator := reopen(object, key, size), byte('[')
	for _, value := range values {
		object, separator = append(append(object, separator), value...), ','
	}
	return append(object, "]}"...)
}

func reopen(object []byte, key string, valueSize int) []byte {
	// The few members that follow a long one should not cause another copy.
	const spare = 256
	head := "," + Quote(key) + ":"
	return append(slices.Grow(object[:len(object)-1], len(head)+valueSize+spare), head...)
}

// StartBody returns an object that holds the request's model, to which a conversation is added.
func (r Request) StartBody() []byte { return []byte(Object("model", Quote(r.Model))) }

// AddMembers appends to an object the members of a struct, which must encode some.
func AddMembers(object []byte, members any) ([]byte, error) {
	data, err := json.Marshal(members)
	if err != nil {
		return nil, err
	}
	return append(append(object[:len(object)-1], ','), data[1:]...), nil
}

// ToolList returns the request's tools, each as JSON.
func (r Request) ToolList() (tools []string) {
	for _, tool := range gjson.ParseBytes(r.Tools).Array() {
		tools = append(tools, tool.Raw)
	}
	return tools
}
