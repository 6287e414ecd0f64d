package tokenizer

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const maxJSONDepth = 32

// A jsonReader reads JSON in one pass. A vocabulary and its merges are up to a
// million strings, which it copies into one buffer without allocating for each.
type jsonReader struct {
	data      []byte
	at, depth int
	err       error
	discard   []byte
}

// fail also skips the rest of the input, which ends every loop.
func (r *jsonReader) fail(wanted string) {
	switch {
	case r.err != nil:
	case r.at >= len(r.data):
		r.err = fmt.Errorf("the JSON is cut short after %d bytes", len(r.data))
	default:
		r.err = fmt.Errorf("expected %s at byte offset %d, found %q", wanted, r.at, r.data[r.at:min(r.at+24, len(r.data))])
	}
	r.at = len(r.data)
}

// peek returns the next byte that is not white space, or 0 at the end.
func (r *jsonReader) peek() byte {
	for at, data := r.at, r.data; at < len(data); at++ {
		if b := data[at]; b != ' ' && b != '\n' && b != '\r' && b != '\t' {
			r.at = at
			return b
		}
	}
	r.at = len(r.data)
	return 0
}

func (r *jsonReader) accept(b byte) bool {
	if r.peek() != b {
		return false
	}
	r.at++
	return true
}

func (r *jsonReader) expect(b byte) {
	if !r.accept(b) {
		r.fail(strconv.QuoteRune(rune(b)))
	}
}

// list calls element to read each element of an array or an object.
func (r *jsonReader) list(opening, closing byte, element func()) {
	if r.depth++; r.depth > maxJSONDepth {
		r.fail(fmt.Sprintf("no more than %d levels of nesting", maxJSONDepth))
	}
	if r.expect(opening); !r.accept(closing) {
		for more := true; more; more = r.accept(',') {
			element()
		}
		r.expect(closing)
	}
	r.depth--
}

// object calls value to read the value of each key.
func (r *jsonReader) object(value func(key string)) {
	r.list('{', '}', func() {
		key := string(r.appendString(nil))
		r.expect(':')
		value(key)
	})
}

func (r *jsonReader) appendString(out []byte) []byte {
	r.expect('"')
	for r.at < len(r.data) {
		end, data := r.at, r.data
		for end < len(data) && data[end] != '"' && data[end] != '\\' && data[end] >= ' ' {
			end++
		}
		out, r.at = append(out, data[r.at:end]...), end
		if end == len(data) || data[end] < ' ' {
			break
		}
		if r.at++; data[end] == '"' {
			return out
		}
		out = utf8.AppendRune(out, r.escape())
	}
	r.fail("the end of a string")
	return out
}

// escape reads what follows a backslash.
func (r *jsonReader) escape() rune {
	if r.at < len(r.data) {
		if i := strings.IndexByte(`"\/bfnrt`, r.data[r.at]); i >= 0 {
			r.at++
			return rune("\"\\/\b\f\n\r\t"[i])
		}
	}
	first := r.codeUnit("u")
	if !utf16.IsSurrogate(first) {
		return first
	}
	joined := utf16.DecodeRune(first, r.codeUnit(`\u`))
	if joined == utf8.RuneError {
		r.fail("a surrogate pair to end")
	}
	return joined
}

func (r *jsonReader) codeUnit(prefix string) rune {
	if digits, ok := bytes.CutPrefix(r.data[r.at:], []byte(prefix)); ok && len(digits) >= 4 {
		if unit, err := strconv.ParseUint(string(digits[:4]), 16, 16); err == nil {
			r.at += len(prefix) + 4
			return rune(unit)
		}
	}
	r.fail("an escape")
	return 0
}

// word returns the bytes of a number or a keyword, unchecked.
func (r *jsonReader) word() []byte {
	r.peek()
	start := r.at
	for ; r.at < len(r.data); r.at++ {
		if b := r.data[r.at]; b <= ' ' || b == ',' || b == ']' || b == '}' {
			break
		}
	}
	return r.data[start:r.at]
}

func (r *jsonReader) id() int32 {
	word := r.word()
	id, err := strconv.ParseUint(string(word), 10, 31)
	if err != nil {
		r.at -= len(word)
		r.fail("a token id")
	}
	return int32(id)
}

// score reads a number as the reference does: all the digits as an integer,
// then scaled. That can be a bit off the nearest float, and ties between ways
// to cut a word turn on that bit.
func (r *jsonReader) score() float64 {
	word := string(r.word())
	nearest, err := strconv.ParseFloat(word, 64)
	if err != nil || math.IsNaN(nearest) || math.IsInf(nearest, 0) {
		r.at -= len(word)
		r.fail("a score")
		return 0
	}
	mantissa, exponent, _ := strings.Cut(strings.ToLower(strings.TrimPrefix(word, "-")), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits, err := strconv.ParseUint(whole+fraction, 10, 64)
	power, _ := strconv.Atoi(exponent)
	if power -= len(fraction); err != nil || power > 0 || power < -22 {
		return nearest
	}
	return math.Copysign(float64(digits)/math.Pow10(-power), nearest)
}

// raw passes over a value and returns its text. Its numbers and keywords are unchecked.
func (r *jsonReader) raw() []byte {
	first := r.peek()
	start := r.at
	switch first {
	case '{':
		r.object(func(string) { r.raw() })
	case '[':
		r.list('[', ']', func() { r.raw() })
	case '"':
		r.discard = r.appendString(r.discard[:0])
	default:
		if len(r.word()) == 0 {
			r.fail("a value")
		}
	}
	return r.data[start:r.at]
}
