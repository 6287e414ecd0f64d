package wire

import "bytes"

// What an outline keeps. A usage object is far smaller.
const (
	longestOutlineString = 256
	longestOutlineList   = 16 << 10
	longestOutline       = 64 << 10
)

// An outliner picks the JSON objects out of a body, whatever frames them, and keeps the outline
// of each: the object with its long strings and lists emptied, and no white space.
type outliner struct {
	listed bool // the body is a list
	begun  bool

	outline []byte
	depth   int // zero between objects
	// list is where the outermost open list starts in the outline, and listDepth how deep it is.
	list, listDepth int
	skipsList       bool
	// text is where the open string starts in the outline, or zero.
	text               int
	skipsText, escaped bool
	lineStart          bool
}

func (o *outliner) write(p []byte, emit func(outline []byte)) {
	for len(p) > 0 {
		switch {
		case o.depth == 0:
			p = o.seek(p)
		case o.text > 0:
			p = o.readString(p)
		default:
			p = o.readStructure(p, emit)
		}
	}
}

func (o *outliner) reset() {
	const worthKeeping = 2 << 10
	outline := o.outline[:0]
	if cap(outline) > worthKeeping {
		outline = nil
	}
	*o = outliner{listed: o.listed, begun: true, outline: outline}
}

// seek goes to the start of the next object.
func (o *outliner) seek(p []byte) (rest []byte) {
	if p = skipLeadIn(p); !o.begun && len(p) > 0 {
		o.begun, o.listed = true, p[0] == '['
	}
	_, rest, found := bytes.Cut(p, []byte("{"))
	if found {
		o.outline, o.depth = append(o.outline, '{'), 1
	}
	return rest
}

func (o *outliner) readString(p []byte) (rest []byte) {
	end := 0
	for ; end < len(p) && (o.escaped || p[end] != '"'); end++ {
		if p[end] < ' ' { // an event that broke off, or a binary frame
			o.reset()
			return p[end:]
		}
		o.escaped = !o.escaped && p[end] == '\\'
	}
	if len(o.outline)-o.text+end > longestOutlineString {
		o.outline, o.skipsText = o.outline[:o.text], true
	}
	if !o.skipsText && !o.skipsList {
		o.outline = append(o.outline, p[:end]...)
	}
	if end == len(p) {
		return nil
	}
	o.keep('"')
	o.text, o.skipsText = 0, false
	return p[end+1:]
}

// readStructure reads up to a string, or the end of the object.
func (o *outliner) readStructure(p []byte, emit func([]byte)) (rest []byte) {
	for i, b := range p {
		lineStart := o.lineStart
		o.lineStart = b == '\n' || b == '\r'
		switch {
		case b == ' ', b == '\t', o.lineStart:
			continue
		case b < ' ', lineStart && (b == 'd' || b == 'e'), len(o.outline) > longestOutline:
			o.reset() // it broke off before the next "data:" or "event:", or is too large
			return p[i:]
		}
		o.keep(b)
		switch b {
		case '"':
			o.text = len(o.outline)
			return p[i+1:]
		case '{', '[':
			if o.depth++; b == '[' && o.listDepth == 0 {
				o.list, o.listDepth = len(o.outline), o.depth
			}
		case '}', ']':
			if o.close(b); o.depth == 0 {
				emit(o.outline)
				o.reset()
				return p[i+1:]
			}
		}
	}
	return nil
}

func (o *outliner) close(bracket byte) {
	if o.depth == o.listDepth {
		if o.skipsList {
			o.outline = append(o.outline, bracket)
		}
		o.listDepth, o.skipsList = 0, false
	}
	o.depth--
}

func (o *outliner) keep(b byte) {
	if o.listDepth > 0 && len(o.outline)-o.list > longestOutlineList {
		o.outline, o.skipsList = o.outline[:o.list], true
	}
	if !o.skipsList {
		o.outline = append(o.outline, b)
	}
}
