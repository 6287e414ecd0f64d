package sglang

import (
	"strconv"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

// Relay implements wire.Relayer.
func (Protocol) Relay(_ wire.Route, body gjson.Result) (wire.Ask, wire.Editor, bool) {
	f := wire.Pick(body, "model", "stream", "text", "input_ids", "input_embeds", "sampling_params",
		"image_data", "audio_data", "video_data", "session_params")
	ask := wire.Ask{Protocol: Protocol{}, Model: f["model"].Str, Stream: f["stream"].Bool(), Acts: f.Has("session_params")}
	prompt, prompts := f["input_ids"], 1
	if prompt.Type == gjson.Null {
		prompt = f["text"]
	}
	switch {
	case prompt.Type != gjson.Null:
		prompts = ask.AddPrompts(prompt)
	case f["input_embeds"].Get("0.0").IsArray():
		prompts = int(f["input_embeds"].Get("#").Int())
	case !f.Has("input_embeds"):
		return wire.Ask{}, nil, false
	}
	ask.Partial = ask.Partial || f.Has("input_embeds", "image_data", "audio_data", "video_data", "session_params")
	// A batch may have settings for each prompt, but they must agree on n.
	copies := wire.Copies(f["sampling_params"].Get("n"), f["sampling_params"].Get("0.n"))
	ask.Several = prompts*copies > 1
	// A list of one prompt is answered with a list too.
	if first := prompt.Get("0"); ask.Several || (prompt.IsArray() && first.Type != gjson.Number) {
		// Each answer has counts of its own, and a total belongs in none of them.
		ask.Protocol = wire.Batch(ask.Protocol, prompts, copies)
		return ask, wire.Unchanged{}, true
	}
	return ask, wire.NewEditor(wire.CountFields{Object: "meta_info", Input: "prompt_tokens", Output: "completion_tokens"}), true
}

// Failure implements wire.Relayer.
func (Protocol) Failure(status int, message string) []byte {
	return []byte(wire.Object("error", wire.Object("message", wire.Quote(message), "code", strconv.Itoa(status))))
}
