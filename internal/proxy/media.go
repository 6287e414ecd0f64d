package proxy

import (
	"bytes"
	"slices"

	"tokenmeter/internal/wire"
)

// A lean body is a request without its images and other media, which no count can use. Only that
// is parsed and kept, so an image costs little time, and no memory once it has been sent.
type lean struct {
	text []byte
	cuts []cut
}

// A cut is a number of bytes that were left out at a place in the lean text.
type cut struct{ at, size int }

// cutMedia returns body itself if it has none. The start of each value stays.
func cutMedia(body []byte) (l lean) {
	const smallestMedia, keptStart = 2 << 10, 64
	var key []byte
	copied := 0
	for at := 0; len(body) > smallBody; {
		start, end, found := wire.NextString(asString(body), at)
		if !found {
			break
		}
		at = end + 1
		text := body[start:end]
		switch {
		case bytes.HasPrefix(bytes.TrimLeft(body[at:], " \t\r\n"), []byte(":")):
			key = text
		case len(text) >= smallestMedia && holdsMedia(key) && !bytes.Contains(text[:smallestMedia], []byte(" ")):
			kept, _, _ := bytes.Cut(text[:keptStart], []byte(`\`))
			l.text = append(l.text, body[copied:start+len(kept)]...)
			l.cuts, copied = append(l.cuts, cut{len(l.text), len(text) - len(kept)}), end
		}
	}
	if l.cuts == nil {
		return lean{text: body}
	}
	l.text = append(l.text, body[copied:]...)
	return l
}

func holdsMedia(key []byte) bool {
	switch string(key) {
	case "url", "data", "image", "images", "image_url", "audio_url", "video_url", "file_data",
		"image_data", "audio_data", "video_data", "multimodal_data", "prompt_embeds":
		return true
	}
	return false
}

// An edit puts text in place of a range of a body. Its zero value changes nothing.
type edit struct {
	from, to int
	text     []byte
}

// editTo returns what makes the same change to the whole body as turned the lean text into
// changed. That must be one change, outside any media.
func (l lean) editTo(changed []byte) edit {
	shorter, head, tail := min(len(l.text), len(changed)), 0, 0
	for head < shorter && l.text[head] == changed[head] {
		head++
	}
	for head+tail < shorter && l.text[len(l.text)-1-tail] == changed[len(changed)-1-tail] {
		tail++
	}
	shift := 0
	for _, c := range l.cuts {
		if c.at <= head {
			shift += c.size
		}
	}
	return edit{head + shift, len(l.text) - tail + shift, slices.Clone(changed[head : len(changed)-tail])}
}
