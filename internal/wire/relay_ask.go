package wire

import (
	"unsafe"

	"github.com/tidwall/gjson"
)

// maxAnswers bounds what a request can make us keep for each of its answers.
const maxAnswers = 1 << 12

// Copies returns the most answers to a prompt that any of values asks for.
func Copies(values ...gjson.Result) int {
	copies := 1
	for _, value := range values {
		copies = max(copies, int(min(value.Int(), maxAnswers)))
	}
	return copies
}

// AddPrompts adds a text, a list of token ids or a batch of either, and returns the number
// of prompts. A list with an id in it is one prompt, even with texts among the ids.
func (a *Ask) AddPrompts(value gjson.Result) (prompts int) {
	if !value.IsArray() {
		a.addPiece(value)
		return 1
	}
	single := false
	for _, element := range value.ForEach {
		prompts++
		single = single || element.Type == gjson.Number
		if !element.IsArray() {
			a.addPiece(element)
			continue
		}
		for _, piece := range element.ForEach {
			a.addPiece(piece)
		}
	}
	if single {
		return 1
	}
	return max(prompts, 1)
}

func (a *Ask) addPiece(piece gjson.Result) {
	switch piece.Type {
	case gjson.String:
		a.Texts = append(a.Texts, piece.Str)
	case gjson.Number:
		a.TokenIDs++
	default:
		// llama.cpp's form for a prompt with media.
		if text := piece.Get("prompt_string"); text.Type == gjson.String {
			a.Texts = append(a.Texts, text.Str)
		}
		a.Partial = true
	}
}

// ShareChat makes a request's own body the conversation, without a copy.
func (a *Ask) ShareChat(body gjson.Result) {
	a.Chat = unsafe.Slice(unsafe.StringData(body.Raw), len(body.Raw)) //nolint:gosec // Chat is only read
}

// SetChat makes a conversation of messages. The tools and the options of the template are
// JSON, or empty.
func (a *Ask) SetChat(messages []Message, tools, options string) {
	a.ShareChat(gjson.Result{Raw: Object("messages", List(EncodeMessages(messages)), "tools", tools, "chat_template_kwargs", options)})
}
