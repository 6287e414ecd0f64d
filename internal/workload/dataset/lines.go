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
}

func newLineReader(text io.Reader) *lineReader { return &lineReader{src: bufio.NewReader(text)} }

// next returns a line without its end, or io.EOF.
func (r *lineReader) next() ([]byte, error) {
	r.number++
	line, err := r.src.ReadBytes('\n')
	if errors.Is(err, io.EOF) && len(line) > 0 {
		err = nil
	}
	return bytes.TrimPrefix(bytes.TrimSuffix(line, []byte{'\n'}), []byte(byteOrderMark)), err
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
		prompt = value{kind: kindText, data: bytes.TrimSpace(line)}
		if prompt.empty() {
			continue
		}
		if err := l.add(place{line: lines.number}, &prompt); err != nil {
			return err
		}
	}
}
