package workload

import (
	"slices"
	"strings"

	"tokenmeter/internal/wire"
)

// withSystem opens messages with a system prompt. It joins one that they have, since some
// templates refuse a second.
func withSystem(system string, messages []wire.Message) []wire.Message {
	system = strings.TrimSpace(system)
	own := messages[0]
	if own.Role != wire.SystemRole || !strings.HasPrefix(own.Content, `"`) {
		return slices.Concat([]wire.Message{wire.TextMessage(wire.SystemRole, system)}, messages)
	}
	joined := wire.SetRaw([]byte(own.Raw), "content", wire.Quote(system+separator+own.Parts[0].PlainText()))
	return slices.Concat([]wire.Message{wire.ParseMessage(string(joined))}, messages[1:])
}

// An image stands at about that byte of a prompt's text.
type image struct {
	at  int
	url string
}

// appendImages finds the images of messages whose text lies between two bytes of a prompt.
func appendImages(images []image, messages []wire.Message, at, end int) []image {
	for _, message := range messages {
		for _, part := range message.Parts {
			if part.ImageURL != "" {
				images = append(images, image{min(at, end), part.ImageURL + part.Detail})
			}
			at += len(part.PlainText())
		}
	}
	return images
}
