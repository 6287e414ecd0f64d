package workload

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

func message(role, content string) json.RawMessage {
	encoded, _ := json.Marshal(struct { //nolint:errchkjson // strings always encode
		Role    string `json:"role"`
		Content string `json:"content"`
	}{role, content})
	return encoded
}

// withSystem opens messages with a system prompt. It joins one that they have, since some
// templates refuse a second.
func withSystem(system string, messages []json.RawMessage) []json.RawMessage {
	system = strings.TrimSpace(system)
	if own := gjson.GetManyBytes(messages[0], "role", "content"); own[0].Str == "system" && own[1].Type == gjson.String {
		system, messages = system+separator+own[1].Str, messages[1:]
	}
	return slices.Concat([]json.RawMessage{message("system", system)}, messages)
}

// An image stands at about that byte of a prompt's text.
type image struct {
	at  int
	url string
}

// appendImages finds the images of messages whose text lies between two bytes of a prompt.
func appendImages(images []image, messages []json.RawMessage, at, end int) []image {
	for _, raw := range messages {
		for _, part := range gjson.GetBytes(raw, "content").Array() {
			if part.Type == gjson.String {
				at += len(part.Str)
			} else if url := part.Get("image_url"); url.Exists() {
				images = append(images, image{min(at, end), url.Raw})
			} else {
				at += len(part.Get("text").Str)
			}
		}
	}
	return images
}
