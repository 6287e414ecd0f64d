// Package sse splits a byte stream into server-sent events, by the rules of
// the HTML standard. It is pushed bytes and does no I/O.
package sse

import (
	"bytes"
	"fmt"
)

// MaxEventSize bounds the bytes held for one event.
const MaxEventSize = 16 << 20

// ErrTooLarge reports an event over MaxEventSize.
var ErrTooLarge = fmt.Errorf("an event is larger than the limit of %d MiB", MaxEventSize>>20)

const byteOrderMark = "\xef\xbb\xbf"

// An Event is one dispatched event.
type Event struct {
	Name string
	Data []byte // valid until the callback returns
}

// A Scanner holds the unfinished part of a stream. Its zero value is ready.
type Scanner struct {
	line      []byte // a line whose end has not arrived
	name      string
	data      []byte
	hasData   bool
	afterCR   bool // the last write ended in CR, so a leading LF belongs to it
	pastFirst bool
	trailing  bool
}

// Write scans p and calls emit for each event that it completes. It stops at
// emit's first error.
func (s *Scanner) Write(p []byte, emit func(Event) error) error {
	if s.afterCR && len(p) > 0 {
		p = bytes.TrimPrefix(p, []byte{'\n'})
		s.afterCR = false
	}
	for len(p) > 0 {
		s.trailing = true
		line, rest, complete := s.cutLine(p)
		if len(s.data)+len(s.line)+len(line) > MaxEventSize {
			return ErrTooLarge
		}
		if !complete {
			s.line = append(s.line, line...)
			return nil
		}
		if len(s.line) > 0 {
			line = append(s.line, line...)
			s.line = line[:0]
		}
		var err error
		if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok && !s.hasData && bytes.HasPrefix(rest, []byte{'\n'}) {
			// Nearly every event is one line, which needs no copy.
			event := Event{Name: s.name, Data: data}
			s.name, s.trailing, s.pastFirst, rest = "", false, true, rest[1:]
			err = emit(event)
		} else {
			err = s.readLine(line, emit)
		}
		if err != nil {
			return err
		}
		p = rest
	}
	return nil
}

// Trailing reports whether anything has been written since the last event.
func (s *Scanner) Trailing() bool { return s.trailing }

// Flush emits the event that the end of the stream left without its blank
// line. The standard discards it, but servers do end that way, and the caller
// can tell a whole payload from a cut one.
func (s *Scanner) Flush(emit func(Event) error) error {
	if len(s.line) > 0 {
		line := s.line
		s.line = nil
		if err := s.readLine(line, emit); err != nil {
			return err
		}
	}
	return s.dispatch(emit)
}

// cutLine cuts p at its first LF, CRLF or CR.
func (s *Scanner) cutLine(p []byte) (line, rest []byte, complete bool) {
	end := indexLineEnd(p)
	if end < 0 {
		return p, nil, false
	}
	line, rest = p[:end], p[end+1:]
	if p[end] == '\r' {
		s.afterCR = len(rest) == 0
		rest = bytes.TrimPrefix(rest, []byte{'\n'})
	}
	return line, rest, true
}

// indexLineEnd finds the first CR or LF. IndexByte is many times faster than
// IndexAny; searching by blocks keeps it linear when only CRs are present.
func indexLineEnd(p []byte) int {
	const blockSize = 512
	for start := 0; start < len(p); start += blockSize {
		block := p[start:min(start+blockSize, len(p))]
		lf := bytes.IndexByte(block, '\n')
		if lf >= 0 {
			block = block[:lf]
		}
		if cr := bytes.IndexByte(block, '\r'); cr >= 0 {
			return start + cr
		}
		if lf >= 0 {
			return start + lf
		}
	}
	return -1
}

func (s *Scanner) readLine(line []byte, emit func(Event) error) error {
	if !s.pastFirst {
		s.pastFirst = true
		line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	}
	if len(line) == 0 {
		return s.dispatch(emit)
	}
	field, value, _ := bytes.Cut(line, []byte{':'})
	value = bytes.TrimPrefix(value, []byte{' '})
	switch string(field) {
	case "data":
		s.addData(value)
	case "event":
		s.name = string(value)
	case "error":
		// Not in the standard: llama.cpp reported failures so until September 2025.
		s.name = "error"
		s.addData(value)
	}
	return nil
}

func (s *Scanner) addData(value []byte) {
	if s.hasData {
		s.data = append(s.data, '\n')
	}
	s.data = append(s.data, value...)
	s.hasData = true
}

func (s *Scanner) dispatch(emit func(Event) error) error {
	event, hasData := Event{Name: s.name, Data: s.data}, s.hasData
	s.name, s.data, s.hasData = "", s.data[:0], false
	if !hasData {
		return nil
	}
	s.trailing = false
	return emit(event)
}
