package wire

import (
	"bytes"

	"tokenmeter/internal/wire/sse"
)

// A lineScanner cuts a stream of JSON lines.
type lineScanner struct {
	line []byte // whose end has not arrived
}

func (s *lineScanner) Write(p []byte, emit func(sse.Event) error) error {
	for len(p) > 0 {
		line, rest, complete := bytes.Cut(p, []byte{'\n'})
		if len(s.line)+len(line) > sse.MaxEventSize {
			return sse.ErrTooLarge
		}
		if !complete || len(s.line) > 0 {
			s.line = append(s.line, line...)
			line = s.line
		}
		if !complete {
			return nil
		}
		s.line, p = s.line[:0], rest
		if err := emit(sse.Event{Data: bytes.TrimSpace(line)}); err != nil {
			return err
		}
	}
	return nil
}

func (s *lineScanner) Flush(emit func(sse.Event) error) error {
	if len(s.line) == 0 {
		return nil
	}
	return s.Write([]byte{'\n'}, emit)
}

func (s *lineScanner) Trailing() bool { return len(s.line) > 0 }
