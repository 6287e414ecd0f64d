package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxDepth     = 200
	maxRowValues = 1_000_000
)

var (
	errTooDeep       = fmt.Errorf("the row nests deeper than the limit of %d levels", maxDepth)
	errTooManyValues = fmt.Errorf("the row holds more than the limit of %d values", maxRowValues)
)

// A jsonParser builds values from a stream, reusing its memory from row to row.
type jsonParser struct {
	dec *jsontext.Decoder
	// text and done hold the row's scalars and finished lists. When either grows, what
	// points into the old array stays valid.
	text []byte
	done []value
	// open holds the items of the lists and objects that have not ended yet.
	open []value
}

func newJSONParser(r io.Reader) *jsonParser {
	// The text is known to be UTF-8, so this lets through only escapes of half a surrogate
	// pair. Scraped chats have them where an emoji was cut in two.
	return &jsonParser{dec: jsontext.NewDecoder(r, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))}
}

// reset gives up the values read so far.
func (p *jsonParser) reset() { p.text, p.done, p.open = p.text[:0], p.done[:0], p.open[:0] }

// begin reads a scalar, or only the opening bracket of a list or an object.
func (p *jsonParser) begin() (value, error) {
	kind, data, err := p.token()
	return value{kind: kind, data: data}, err
}

// token is begin with results that fit in registers, which counts in a list of a million ids.
func (p *jsonParser) token() (kind, []byte, error) {
	next := p.dec.PeekKind()
	if next == '[' || next == '{' {
		_, err := p.dec.ReadToken()
		if next == '[' {
			return kindList, nil, err
		}
		return kindObject, nil, err
	}
	raw, err := p.dec.ReadValue()
	if err != nil || next == 'n' {
		return kindNull, nil, err
	}
	start, k := len(p.text), kindBool
	switch next {
	case '"':
		k = kindText
		p.text, _ = jsontext.AppendUnquote(p.text, raw) // it replaces half a pair, and says so
	case '0':
		k = kindNumber
		fallthrough
	default:
		p.text = append(p.text, raw...)
	}
	return k, p.text[start:len(p.text):len(p.text)], nil
}

// more reports whether the open list or object has another item, and reads its closing
// bracket if not.
func (p *jsonParser) more() (bool, error) {
	if next := p.dec.PeekKind(); next != ']' && next != '}' && next != 0 {
		return true, nil
	}
	_, err := p.dec.ReadToken()
	return false, err
}

// fill reads the rest of what begin returned.
func (p *jsonParser) fill(v *value) (err error) {
	if v.kind == kindList || v.kind == kindObject {
		v.items, err = p.items(v.kind)
	}
	return err
}

// items reads a list or an object that has begun.
func (p *jsonParser) items(of kind) ([]value, error) {
	if p.dec.StackDepth() > maxDepth {
		return nil, errTooDeep
	}
	first := len(p.open)
	for {
		if more, err := p.more(); err != nil {
			return nil, err
		} else if !more {
			break
		}
		if len(p.open)+len(p.done) >= maxRowValues {
			return nil, errTooManyValues
		}
		var item value
		var err error
		if of == kindObject {
			if _, item.key, err = p.token(); err != nil {
				return nil, err
			}
		}
		if item.kind, item.data, err = p.token(); err == nil && (item.kind == kindList || item.kind == kindObject) {
			item.items, err = p.items(item.kind)
		}
		if err != nil {
			return nil, err
		}
		p.open = append(p.open, item)
	}
	start := len(p.done)
	p.done, p.open = append(p.done, p.open[first:]...), p.open[:first]
	return p.done[start:len(p.done):len(p.done)], nil
}

func (p *jsonParser) next() (value, error) {
	v, err := p.begin()
	if err == nil {
		err = p.fill(&v)
	}
	return v, err
}

// parseJSON reads text that is exactly one value.
func parseJSON(text []byte) (value, bool) {
	p := newJSONParser(bytes.NewReader(text))
	v, err := p.next()
	if err != nil {
		return value{}, false
	}
	_, err = p.dec.ReadToken()
	return v, errors.Is(err, io.EOF)
}

// unpacked returns the list or object that v spells as text, as a cell of a table must. It
// returns any other value as it is.
func (v *value) unpacked() *value {
	if !v.is(kindText) {
		return v
	}
	if text := bytes.TrimSpace(v.data); len(text) > 0 && (text[0] == '[' || text[0] == '{') {
		if inner, ok := parseJSON(text); ok {
			inner.key = v.key
			return &inner
		}
	}
	return v
}
