package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"tokenmeter/internal/scrub"
)

// A jsonReader finds the rows of a JSON file: its values, or the items of its lists.
type jsonReader struct {
	*jsonParser
	l    *loader
	text *textReader
	// start is the place of the row being read, or zero between rows.
	start place
}

// readJSON reads any number of JSON values. If wrapper is not empty, the first is an object
// that holds the rows under that key.
func (l *loader) readJSON(text *textReader, wrapper string) error {
	r := &jsonReader{jsonParser: newJSONParser(text), l: l, text: text}
	l.container = formatJSON
	var v value // it escapes, so all rows share it
	for values := 0; ; values++ {
		var err error
		if v, err = r.beginRow(0); errors.Is(err, io.EOF) {
			return nil
		}
		if values > 0 {
			l.container = formatJSONL
		}
		switch {
		case err != nil:
		case v.kind == kindList:
			err = r.readList()
		case wrapper != "" && values == 0:
			err = r.readWrapper(wrapper)
		default:
			if err = r.fill(&v); err == nil {
				err = l.add(r.start, &v)
			}
		}
		if err != nil {
			return r.explain(err)
		}
	}
}

func (r *jsonReader) beginRow(number int) (value, error) {
	r.reset()
	r.text.startRow()
	r.start = place{}
	v, err := r.begin()
	if err == nil {
		r.start = place{r.lineAt(r.dec.InputOffset()), number}
	}
	return v, err
}

// lineAt returns the line of an offset that the decoder has not passed.
func (r *jsonReader) lineAt(offset int64) int {
	ahead := r.dec.UnreadBuffer()
	ahead = ahead[min(max(offset-r.dec.InputOffset(), 0), int64(len(ahead))):]
	return r.text.newlines - countLines(ahead) + 1
}

// readList reads a list that has begun. It holds rows, unless it holds one row's messages.
func (r *jsonReader) readList() error {
	listStart := r.start
	var v value
	for number := 1; ; number++ {
		r.start = place{}
		if more, err := r.more(); !more {
			return err
		}
		var err error
		if v, err = r.beginRow(number); err == nil {
			err = r.fill(&v)
		}
		if err != nil {
			return err
		}
		if number == 1 && isMessage(&v) && r.l.o.Column == "" {
			messages := listOf()
			r.start = listStart
			if err := r.fill(&messages); err != nil {
				return err
			}
			messages.items = append([]value{v}, messages.items...)
			return r.l.add(listStart, &messages)
		}
		if err := r.l.add(r.start, &v); err != nil {
			return err
		}
	}
}

func (r *jsonReader) readWrapper(wrapper string) error {
	r.l.info.note("The rows are those under the key " + quote(wrapper) + ".")
	var beside []string
	for {
		if more, err := r.more(); !more {
			if len(beside) > 0 {
				r.l.info.note("The text under " + quoteAll(beside) + " is not sent. To send it, put it in the rows.")
			}
			return err
		}
		key, err := r.begin()
		if err != nil {
			return err
		}
		name := string(key.data)
		v, err := r.beginRow(0)
		switch {
		case err != nil:
		case name == wrapper && v.kind == kindList:
			err = r.readList()
		default:
			if err = r.fill(&v); textBytes(&v) >= leastUnusedBytes && len(beside) <= maxQuotedNames {
				beside = append(beside, name)
			}
		}
		if err != nil {
			return err
		}
	}
}

// explain gives a parser's error its line, and plainer words.
func (r *jsonReader) explain(err error) error {
	if _, placed := errors.AsType[*placeError](err); placed {
		return err
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		if inner := errors.Unwrap(err); inner != nil {
			err = inner // the decoder's wrapping of a failed read adds nothing
		}
		if r.start.line == 0 || errors.Is(err, errNotUTF8) || errors.Is(err, errNUL) {
			return errorAt(r.text.newlines+1, "%w", err)
		}
		return &placeError{r.start, err}
	}

	at := place{r.lineAt(syntax.ByteOffset), r.start.row}
	cause := fmt.Sprintf("this is not valid JSON: %s", scrub.Line(syntax.Err.Error()))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		cause = "the file ends in the middle of its JSON; it may have been cut short"
		if r.start.line > 0 {
			at = r.start
		}
	} else if near := r.textAt(syntax.ByteOffset); len(near) > 0 {
		cause += ", at " + quote(near)
	}
	if r.start.line > 0 && r.start.line != at.line {
		cause += fmt.Sprintf(", in the row that starts on line %d", r.start.line)
	}
	if r.l.info.Rows <= 1 && r.l.o.Format == "" {
		cause += "; if the file is a prompt a line, give --dataset-format text"
	}
	return &placeError{at, errors.New(cause)}
}

// textAt returns the rest of the line from an offset, as far as it has been read.
func (r *jsonReader) textAt(offset int64) []byte {
	ahead, skipped := r.dec.UnreadBuffer(), offset-r.dec.InputOffset()
	if skipped < 0 || skipped > int64(len(ahead)) {
		return nil
	}
	line, _, _ := bytes.Cut(ahead[skipped:], []byte{'\n'})
	return bytes.TrimSpace(line)
}

// findWrapper returns the key of the list of rows, if the file is one object that holds such
// a list and is not a row itself.
func (l *loader) findWrapper(head []byte) string {
	p := newJSONParser(bytes.NewReader(head))
	if v, err := p.begin(); err != nil || v.kind != kindObject {
		return ""
	}
	column, _, _ := strings.Cut(l.columns[0], ".")
	var usual, other string
	for {
		more, err := p.more()
		if !more {
			if err == nil && p.dec.PeekKind() != 0 {
				return "" // a second value makes the first a row
			}
			break
		}
		key, _ := p.begin() // the head may end anywhere, and readJSON reports damage
		member, cut := p.begin()
		member.key = key.data
		var first value
		if member.kind == kindList {
			if next := p.dec.PeekKind(); next != ']' {
				first, _ = p.next()
			}
		}
		holdsRows := first.kind == kindObject && !isMessage(&first)
		switch meaning := l.keys.lookup(key.data); {
		case member.kind == kindList && member.keyIn(wrapperKeys()...) && !isMessage(&first),
			holdsRows && meaning.field == fieldConversation:
			if usual == "" {
				usual = string(key.data)
			}
		case meaning.isContent(), column != "" && member.keyIn(column, l.o.Column):
			return ""
		case holdsRows && other == "" && (meaning.field == fieldNone || meaning.field == fieldContext):
			other = string(key.data)
		}
		if cut != nil || p.fill(&member) != nil {
			break
		}
	}
	if usual != "" {
		return usual
	}
	return other
}

func wrapperKeys() []string {
	return []string{"data", "rows", "prompts", "questions", "examples", "items", "records", "samples", "instances", "requests", "train"}
}
