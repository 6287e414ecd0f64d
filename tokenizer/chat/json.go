package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
	"github.com/tidwall/gjson"
)

// maxValueDepth bounds the nesting of lists and objects, in a request or built by a template.
const maxValueDepth = 100

const hexDigits = "0123456789abcdef"

var errDeepValue = fmt.Errorf("values are nested more than %d deep", maxValueDepth)

// decodeJSON keeps the order of keys, and 1.0 apart from 1: templates print both.
func decodeJSON(data []byte) (value, error) {
	if !json.Valid(data) {
		return value{}, fmt.Errorf("invalid JSON: %w", json.Unmarshal(data, new(json.RawMessage)))
	}
	if !utf8.Valid(data) {
		return value{}, errors.New("invalid JSON: not UTF-8")
	}
	return convertJSON(gjson.ParseBytes(data), 0)
}

func convertJSON(r gjson.Result, depth int) (value, error) {
	switch r.Type {
	case gjson.Null:
		return jinja.None(), nil
	case gjson.True, gjson.False:
		return jinja.NewBool(r.Bool()), nil
	case gjson.String:
		return jinja.NewString(r.Str), nil
	case gjson.Number:
		if n, err := strconv.ParseInt(r.Raw, 10, 64); err == nil {
			return jinja.NewInt(n), nil
		}
		if !strings.ContainsAny(r.Raw, ".eE") {
			return longInteger(r.Raw), nil
		}
		if math.IsInf(r.Num, 0) {
			return value{}, fmt.Errorf("the number %.40s is out of range", r.Raw)
		}
		return jinja.NewFloat(r.Num), nil
	}
	if depth == maxValueDepth {
		return value{}, errDeepValue
	}
	container := jinja.NewList(nil)
	if r.IsObject() {
		container = jinja.NewDict()
	}
	var err error
	r.ForEach(func(key, member gjson.Result) bool {
		var item value
		if item, err = convertJSON(member, depth+1); container.IsDict() {
			container.AsDict().Set(key.Str, item)
		} else {
			container.AsList().Append(item)
		}
		return err == nil
	})
	return container, err
}

// longInteger carries an integer beyond 64 bits, which can be printed but not
// computed with. A callable is the library's only opaque kind of value.
func longInteger(digits string) value { return jinja.NewCallable(digits, nil) }

func longIntegerDigits(v value) (string, bool) {
	if !v.IsCallable() {
		return "", false
	}
	name := v.AsCallable().Name
	return name, strings.Trim(name, "-0123456789") == ""
}

// jsonStyle holds the arguments of Python's json.dumps.
type jsonStyle struct {
	comma, colon, indent    string
	indented, ascii, sorted bool
}

// jsonWriter writes JSON as Python does, and stops once it passes limit bytes.
type jsonWriter struct {
	jsonStyle
	formatFloat func(float64) string
	limit       int
	out         []byte
}

// compactJSON encodes a value that decodeJSON gave, or one made of such values.
func compactJSON(v value) (json.RawMessage, error) {
	w := jsonWriter{jsonStyle: jsonStyle{comma: ",", colon: ":"}, formatFloat: formatFloat, limit: math.MaxInt}
	err := w.write(v, 0)
	return w.out, err
}

func (w *jsonWriter) write(v value, depth int) error {
	if depth > maxValueDepth {
		return errDeepValue
	}
	if len(w.out) > w.limit {
		return errTooLarge
	}
	switch {
	case v.IsString():
		w.out = appendJSONString(w.out, v.AsString(), w.ascii)
	case v.IsNone():
		w.out = append(w.out, "null"...)
	case v.IsBool():
		w.out = strconv.AppendBool(w.out, v.AsBool())
	case v.IsInt():
		w.out = strconv.AppendInt(w.out, v.AsInt(), 10)
	case v.IsFloat():
		w.out = append(w.out, w.formatFloat(v.AsFloat())...)
	case v.IsList():
		items := v.AsList().Items
		return w.members("[]", len(items), depth, func(i int) error { return w.write(items[i], depth+1) })
	case v.IsDict():
		keys := v.AsDict().Keys
		if w.sorted {
			keys = slices.Sorted(slices.Values(keys))
		}
		return w.members("{}", len(keys), depth, func(i int) error {
			w.out = appendJSONString(w.out, strings.TrimPrefix(keys[i], integerKeyMark), w.ascii)
			w.out = append(w.out, w.colon...)
			return w.write(v.AsDict().Data[keys[i]], depth+1)
		})
	default:
		digits, ok := longIntegerDigits(v)
		if !ok {
			return errors.New("an undefined value or a function cannot be written as JSON")
		}
		w.out = append(w.out, digits...)
	}
	return nil
}

func (w *jsonWriter) members(brackets string, count, depth int, write func(i int) error) error {
	w.out = append(w.out, brackets[0])
	for i := range count {
		if i > 0 {
			w.out = append(w.out, w.comma...)
		}
		w.newLine(depth + 1)
		if err := write(i); err != nil {
			return err
		}
	}
	if count > 0 {
		w.newLine(depth)
	}
	w.out = append(w.out, brackets[1])
	return nil
}

func (w *jsonWriter) newLine(depth int) {
	if !w.indented {
		return
	}
	w.out = append(w.out, '\n')
	for i := 0; i < depth && len(w.out) <= w.limit; i++ {
		w.out = append(w.out, w.indent...)
	}
}

func appendJSONString(out []byte, s string, ascii bool) []byte {
	out = append(slices.Grow(out, len(s)+2), '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case r >= ' ' && (r < 0x7f || !ascii):
			out = utf8.AppendRune(out, r)
		case r >= '\b' && r <= '\r' && r != '\v':
			out = append(out, '\\', "btn fr"[r-'\b'])
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				out = append(out, '\\', 'u', hexDigits[unit>>12], hexDigits[unit>>8&15], hexDigits[unit>>4&15], hexDigits[unit&15])
			}
		}
	}
	return append(out, '"')
}

// formatFloat is Python's repr of a finite float.
func formatFloat(f float64) string {
	if size := math.Abs(f); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}
