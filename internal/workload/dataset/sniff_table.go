package dataset

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	separators = ",\t;|"
	// maxTitleLines bounds what may stand above a header.
	maxTitleLines = 20
)

// columnName matches what could head a column, and is not a sentence.
var columnName = regexp.MustCompile(`^[\pL_#][^\s?!]{0,39}(\s[^\s?!]{1,30}){0,3}$`)

// A sample is the first rows of a file, split at one separator from a line that may be its header.
type sample struct {
	table
	// line is the header as it is written.
	line []byte
	rows [][][]byte
}

// newSample reads from the start of text, which is on that line of the file.
func newSample(text []byte, line int, separator byte, rows int) sample {
	s := sample{table: table{separator: separator, headerLine: line}}
	s.line, _, _ = bytes.Cut(text, []byte{'\n'})
	r := cellReader{lines: newLineReader(bytes.NewReader(text)), separator: separator}
	header, _ := r.next() // a line that cannot be split has no names, and so is no header
	for _, name := range filled(header) {
		s.names = append(s.names, string(name))
	}
	for len(s.rows) < rows {
		r.text, r.cells = nil, nil // the sample keeps them
		cells, err := r.next()
		if err != nil {
			break
		}
		if len(filled(cells)) > 0 {
			s.rows = append(s.rows, cells)
		}
	}
	return s
}

// matching counts the rows that have the header's width.
func (s *sample) matching() int {
	n := 0
	for _, row := range s.rows {
		if s.holds(row) {
			n++
		}
	}
	return n
}

// even reports whether most rows have the header's width. Any others are then errors.
func (s *sample) even() bool { return len(s.rows) > 0 && 2*s.matching() >= len(s.rows) }

// findHeader returns the first line that names a prompt or a length, or nil. Below a title it
// must head rows of its own width.
func (l *loader) findHeader(head []byte) *sample {
	text, titles := wholeLines(head), 0
	var single *sample
	for line := 1; len(text) > 0 && titles <= maxTitleLines; line++ {
		current, rest, _ := bytes.Cut(text, []byte{'\n'})
		if len(bytes.TrimSpace(current)) > 0 {
			for _, separator := range []byte(separators) {
				if bytes.IndexByte(current, separator) < 0 || !l.namesContent(newSample(current, line, separator, 0).names) {
					continue
				}
				s := newSample(text, line, separator, sampleRows)
				if (titles == 0 || s.even()) && (single == nil || !l.couldBeProse(&s)) {
					s.numbers = l.numberStyleOf(&s)
					return &s
				}
			}
			if s := newSample(current, line, 0, 0); single == nil && l.namesContent(s.names) {
				single = &s
			}
			titles++
		}
		text = rest
	}
	return single
}

func (l *loader) namesContent(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		if l.o.Column != "" {
			return sameName(name, l.o.Column) || sameName(name, l.columns[0])
		}
		return l.keys.lookup([]byte(name)).isContent()
	})
}

// spaced reports whether the first line has a space after a separator, as prose does.
func (s *sample) spaced() bool {
	return s.separator != '\t' && bytes.Contains(s.line, []byte{s.separator, ' '})
}

// couldBeProse reports whether a line with a known name in it might be a sentence, such as
// "Compare audio, text, and video".
func (l *loader) couldBeProse(s *sample) bool {
	if s.separator == 0 {
		return l.keys.lookup([]byte(s.names[0])).rank >= vagueRank || strings.ContainsAny(s.names[0], ".?!:")
	}
	known, phrases, hasPrompt := 0, 0, false
	for _, name := range s.names {
		m := l.keys.lookup([]byte(name))
		hasPrompt = hasPrompt || m.isContent() && m.rank == 0
		if m.field != fieldNone || name == "" {
			known++
		} else if strings.Contains(name, " ") {
			phrases++
		}
	}
	switch {
	case known > 2, known == len(s.names):
		return false
	case s.spaced():
		return phrases > 0 || !hasPrompt
	}
	return phrases > 0 && !s.even()
}

// numberStyleOf finds the decimal mark from the sample's times and lengths. Where semicolons
// part the cells it may well be a comma, and is not assumed.
func (l *loader) numberStyleOf(s *sample) numberStyle {
	var byCounts numberStyle
	for column, name := range s.names {
		f := l.keys.lookup([]byte(name)).field
		isCount := f == fieldInputLength || f == fieldOutputLength || f == fieldLimit
		if !isCount && f != fieldTime && f != fieldDelay {
			continue
		}
		for _, row := range s.rows {
			if !s.holds(row) {
				continue
			}
			cell := narrowed(row[column])
			if style := styleShown(cell, false); style != 0 {
				return style
			}
			byCounts = cmp.Or(byCounts, styleShown(cell, isCount))
		}
	}
	if s.separator == ';' || s.separator == '\t' && byCounts != 0 {
		return byCounts
	}
	return '.'
}

// noHeader returns the error for a first line that is no known header, and reports whether the
// file is a table even so.
func (l *loader) noHeader(head []byte) (isTable bool, err error) {
	text := bytes.TrimLeft(wholeLines(head), " \n")
	line := countLines(head[:len(wholeLines(head))-len(text)]) + 1
	widest := newSample(text, line, 0, 0)
	for _, separator := range []byte(separators) {
		if s := newSample(text, line, separator, sampleRows); len(s.names) > len(widest.names) {
			widest = s
		}
	}
	problem := "no column is known to hold a prompt or a length; name it with --column"
	if l.o.Column != "" {
		problem = fmt.Sprintf("it has no column %s; check --column", quote(l.o.Column))
	}
	return widest.looksLikeTable(), errorAt(line, "this looks like a table headed %s, but %s", quoteAll(widest.names), problem)
}

// looksLikeTable reports whether the rows are of one width, and the first has only names or has a number.
func (s *sample) looksLikeTable() bool {
	isSentence := func(cell string) bool { return cell != "" && !columnName.MatchString(cell) }
	isNumber := func(cell string) bool { return gjson.Valid(cell) && gjson.Parse(cell).Type == gjson.Number }
	return len(s.rows) > 0 && s.matching() == len(s.rows) && !s.spaced() &&
		(!slices.ContainsFunc(s.names, isSentence) || slices.ContainsFunc(s.names, isNumber))
}
