package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A table is the layout of a CSV or TSV file.
type table struct {
	// separator is zero if there is one column.
	separator  byte
	headerLine int
	names      []string
	numbers    numberStyle
}

// A cellReader splits a table's rows. Unlike encoding/csv it can take a quote in the middle of
// a cell as text, as hand-made files need, and still report a quote that is never closed.
type cellReader struct {
	lines     *lineReader
	separator byte
	// start is the line on which the last row began.
	start int
	text  []byte
	cells [][]byte
}

var errOpenQuote = errors.New(`a cell opens with a quote that is not closed at its end; inside quotes, write " as ""`)

// next returns a row's cells, which are valid until the next call, or io.EOF.
func (r *cellReader) next() ([][]byte, error) {
	rest, err := r.lines.next()
	r.start, r.text, r.cells = r.lines.number, r.text[:0], r.cells[:0]
	for err == nil {
		start, quoted := len(r.text), false
		if rest = bytes.TrimLeft(rest, " "); len(rest) > 0 && rest[0] == '"' {
			if rest, quoted, err = r.unquote(rest); err != nil {
				break
			}
		}
		cell, after, more := bytes.Cut(rest, []byte{r.separator})
		if !quoted {
			r.text = append(r.text[:start], bytes.TrimSpace(cell)...)
		}
		r.cells = append(r.cells, r.text[start:len(r.text):len(r.text)])
		if rest = after; !more {
			return r.cells, nil
		}
	}
	return nil, err
}

// unquote adds a quoted cell to r.text, and returns the rest of the line on which it ends.
// If the quotes turn out to be part of the text, as in `"Hi," she said`, it returns the line.
func (r *cellReader) unquote(line []byte) (rest []byte, quoted bool, err error) {
	firstLine := r.lines.number
	for rest = line[1:]; ; {
		text, after, closed := bytes.Cut(rest, []byte{'"'})
		r.text = append(r.text, text...)
		switch trimmed := bytes.TrimLeft(after, " "); {
		case !closed:
			r.text = append(r.text, '\n')
			if rest, err = r.lines.next(); errors.Is(err, io.EOF) {
				return nil, false, errOpenQuote
			} else if err != nil {
				return nil, false, err
			}
		case len(after) > 0 && after[0] == '"':
			r.text, rest = append(r.text, '"'), after[1:]
		case len(trimmed) == 0 || trimmed[0] == r.separator:
			return trimmed, true, nil
		case r.lines.number == firstLine:
			return line, false, nil
		default:
			return nil, false, errOpenQuote
		}
	}
}

// filled returns the cells up to the last that is not empty.
func filled(cells [][]byte) [][]byte {
	for len(cells) > 0 && len(bytes.TrimSpace(cells[len(cells)-1])) == 0 {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// holds reports whether a row has a cell for each column, and nothing beyond them.
func (t *table) holds(cells [][]byte) bool {
	return len(cells) >= len(t.names) && len(filled(cells)) <= len(t.names)
}

func (l *loader) readTable(text *textReader, t *table) error {
	l.container, l.numbers = formatCSV, t.numbers
	if t.separator == '\t' {
		l.container = formatTSV
	}
	r := cellReader{lines: newLineReader(text), separator: t.separator}
	for range t.headerLine - 1 {
		if _, err := r.lines.next(); err != nil {
			return errorAt(r.lines.number, "%w", err)
		}
	}
	if t.headerLine > 1 {
		l.info.note(fmt.Sprintf("The header is on line %d. The lines above it are ignored.", t.headerLine))
	}
	row := objectOf()
	for _, name := range t.names {
		row.items = append(row.items, textValue("").named(name))
	}
	for {
		text.startRow()
		cells, err := r.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errNotUTF8), errors.Is(err, errNUL):
			return errorAt(r.lines.number, "%w", err)
		case err != nil:
			return errorAt(r.start, "%w", err)
		case r.start == t.headerLine, len(filled(cells)) == 0:
		case !t.holds(cells):
			return errorAt(r.start, "the header on line %d has %d cells, but this row has %d; a cell that holds %q needs quotes around it",
				t.headerLine, len(t.names), len(cells), t.separator)
		case slices.EqualFunc(filled(cells), t.names, func(cell []byte, name string) bool { return string(cell) == name }):
			l.skipRow(skipHeaderAgain, r.start)
		default:
			for i := range row.items {
				row.items[i].data, row.items[i].used = cells[i], false
			}
			if l.isTotals(&row) {
				l.skipRow(skipTotals, r.start)
			} else if err := l.add(place{line: r.start}, &row); err != nil {
				return err
			}
		}
	}
}

// isTotals reports whether a row is a spreadsheet's sums. One that has a prompt is not, unless
// that is the label itself and its output length is the sum of those above.
func (l *loader) isTotals(row *value) bool {
	first := &row.items[0]
	label := value{key: first.data}
	if len(row.items) == 1 || len(label.key) > len("grand total") || !label.keyIn("total", "totals", "grand total", "sum") {
		return false
	}
	r := l.keys.record(row)
	if l.o.Column != "" {
		l.chooseColumn(&r)
	}
	if r.fields[fieldPrompt] == first {
		length, _ := l.numbers.tokens(cmp.Or(r.fields[fieldOutputLength], r.fields[fieldLimit])) // add reports a bad one
		return length > 0 && int64(length) == l.outputTokens
	}
	return !slices.ContainsFunc(r.fields[fieldBody:fieldInputLength], func(v *value) bool { return !v.empty() })
}
