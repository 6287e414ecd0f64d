package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// byteOrderMark is left at the start of a line when files are joined.
const byteOrderMark = "\ufeff"

// A lineReader gives lines of any length that its source allows.
type lineReader struct {
	src *bufio.Reader
	// number is that of the line last read.
	number int
	line   []byte
}

func newLineReader(text io.Reader) *lineReader { return &lineReader{src: bufio.NewReader(text)} }

// next returns a line without its end, which is valid until the next call, or io.EOF.
func (r *lineReader) next() ([]byte, error) {
	r.number++
	r.line = r.line[:0]
	for {
		part, err := r.src.ReadSlice('\n')
		r.line = append(withRoom(r.line, len(part)), part...)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil, errors.Is(err, io.EOF) && len(r.line) > 0:
			return bytes.TrimPrefix(bytes.TrimSuffix(r.line, []byte{'\n'}), []byte(byteOrderMark)), nil
		default:
			return nil, err
		}
	}
}

// withRoom doubles a slice that is too small. Append grows a large one by a quarter, and so leaves
// four times its size as garbage.
func withRoom[T any](s []T, more int) []T {
	if len(s)+more <= cap(s) {
		return s
	}
	return append(make([]T, 0, 2*len(s)+more), s...)
}

// readLines takes each line that is not blank as a prompt.
func (l *loader) readLines(text *textReader) error {
	l.container = formatText
	if l.o.Column != "" {
		return errors.New("this reads as plain text, which has no columns; drop --column, or give --dataset-format csv")
	}
	lines := newLineReader(text)
	var prompt value
	for {
		text.startRow()
		line, err := lines.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return errorAt(lines.number, "%w", err)
		}
		if prompt = (value{kind: kindText, data: bytes.TrimSpace(line)}); len(prompt.data) == 0 {
			err = l.countRow(place{line: lines.number})
		} else {
			err = l.add(place{line: lines.number}, &prompt)
		}
		if err != nil {
			return err
		}
	}
}
