package wiretest

import (
	"encoding/json"

	"tokenmeter/internal/wire"
)

// Conversation returns a request with a system prompt, an image, a tool, its call and its result.
func Conversation() wire.Request {
	return wire.Request{
		Model: "m", Prompt: "text", MaxTokens: 5,
		Tools: json.RawMessage(`[{"type":"function","function":{"name":"weather","description":"Looks outside",` +
			`"parameters":{"type":"object","properties":{"city":{"type":"string"}}}}}]`),
		Conversation: Messages(
			`{"role": "system", "content": "Be brief."}`,
			`{"role":"user","content":[{"type":"text","text":"Is it <wet> here?"},{"type":"image_url","image_url":{"url":"data:image/png;base64,QUJD"}}]}`,
			`{"role":"assistant","content":null,"tool_calls":[{"id":"c1","type":"function","function":{"name":"weather","arguments":"{\"city\": \"Oslo\"}"}}]}`,
			`{"role":"tool","tool_call_id":"c1","content":"rain"}`,
			`{"role":"user","content":"Well?"}`,
		),
	}
}

// Messages returns texts of JSON as a conversation.
func Messages(texts ...string) (messages []wire.Message) {
	for _, text := range texts {
		messages = append(messages, wire.ParseMessage(text))
	}
	return messages
}
