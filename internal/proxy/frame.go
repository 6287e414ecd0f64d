package proxy

import (
	"bytes"

	"tokenmeter/internal/wire"
)

// A framer finds where the events of a stream begin and end, without changing a byte, so
// that one can be replaced and the rest forwarded as they came.
type framer struct {
	lines bool // JSON lines, or else server-sent events
	// scanned is how much of an unfinished frame holds no end.
	scanned int
	// ending is what closed the latest event.
	ending string
}

func newFramer(framing wire.Framing) framer {
	if framing == wire.JSONLines {
		return framer{lines: true, ending: "\n"}
	}
	return framer{ending: "\n\n"}
}

// cut returns the length of the frame that p opens with, or zero if p holds only part of it.
// A comment is a frame of its own, since a keep-alive must not wait for the next event.
func (f *framer) cut(p []byte) int {
	for {
		i := bytes.IndexByte(p[f.scanned:], '\n')
		if i < 0 {
			f.scanned = len(p)
			return 0
		}
		end := f.scanned + i + 1
		switch frame := p[:end]; {
		case f.lines, p[0] == ':', len(bytes.TrimLeft(frame[:min(end, len("\r\n."))], "\r\n")) == 0:
		case bytes.HasSuffix(frame, []byte("\n\n")):
			f.ending = "\n\n"
		case bytes.HasSuffix(frame, []byte("\n\r\n")):
			f.ending = "\r\n\r\n"
		default:
			f.scanned = end
			continue
		}
		f.scanned = 0
		return end
	}
}

// mayHold reports whether the start of a frame is worth waiting on. It is not if it could
// be something else than an event whose end we would find.
func (f *framer) mayHold(start, newest []byte) bool {
	if f.lines {
		return true
	}
	if bytes.Contains(newest, []byte("\r\r")) {
		return false // lines that end in a bare CR
	}
	for _, opening := range []string{"data:", "event:", "id:", "retry:", ":", "\r\n", "\ufeff"} {
		if n := min(len(start), len(opening)); string(start[:n]) == opening[:n] {
			return true
		}
	}
	return false
}

// data returns where a frame's data lies. It reports false if there is none, or if that is
// spread over several lines.
func (f *framer) data(frame []byte) (from, to int, ok bool) {
	if f.lines {
		to = len(bytes.TrimRight(frame, "\r\n"))
		return 0, to, to > 0
	}
	at := 0
	for line := range bytes.Lines(frame) {
		if value, isData := bytes.CutPrefix(line, []byte("data:")); isData {
			if ok {
				return 0, 0, false
			}
			value = bytes.TrimPrefix(value, []byte(" "))
			from, ok = at+len(line)-len(value), true
			to = from + len(bytes.TrimRight(value, "\r\n"))
		}
		at += len(line)
	}
	return from, to, ok && to > from
}

// bare returns what goes before the data of an event that the upstream did not send.
func (f *framer) bare() []byte {
	if f.lines {
		return nil
	}
	return []byte("data: ")
}
