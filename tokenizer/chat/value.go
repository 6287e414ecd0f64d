package chat

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

type value = jinja.Value

// integerKeyMark lets the library's string keys hold integers. No UTF-8 text starts with it.
const integerKeyMark = "\xff"

func encodeKey(key value) (string, bool) {
	switch {
	case key.IsString():
		return key.AsString(), true
	case key.IsInt():
		return integerKeyMark + strconv.FormatInt(key.AsInt(), 10), true
	}
	return "", false
}

func decodeKey(key string) value {
	if digits, ok := strings.CutPrefix(key, integerKeyMark); ok {
		if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
			return jinja.NewInt(n)
		}
	}
	return jinja.NewString(key)
}

func kindOf(v value) string {
	switch {
	case v.IsUndefined():
		return "an undefined value"
	case v.IsNone():
		return "none"
	case v.IsString():
		return "a string"
	case v.IsList():
		return "a list"
	case v.IsDict():
		return "an object"
	case v.IsCallable():
		return "a function"
	}
	return "a number"
}

// integer and number count booleans, as Python does.
func integer(v value) (int, bool) {
	switch {
	case v.IsInt():
		return int(v.AsInt()), true
	case v.IsBool() && v.AsBool():
		return 1, true
	}
	return 0, v.IsBool()
}

func number(v value) (float64, bool) {
	if v.IsFloat() {
		return v.AsFloat(), true
	}
	n, ok := integer(v)
	return float64(n), ok
}

func newInt(n int) value { return jinja.NewInt(int64(n)) }

// field returns a member of an object, or an undefined value.
func field(object value, key string) value {
	if !object.IsDict() {
		return value{}
	}
	return object.AsDict().Data[key]
}

// stringField returns a member that is a string, or "".
func stringField(object value, key string) string {
	if v := field(object, key); v.IsString() {
		return v.AsString()
	}
	return ""
}

// elements returns the items of a list, and nothing for any other value.
func elements(v value) []value {
	if !v.IsList() {
		return nil
	}
	return v.AsList().Items
}

func absent(v value) bool { return v.IsUndefined() || v.IsNone() }

// text is Python's str.
func (r *run) text(v value) (string, error) {
	switch {
	case v.IsString():
		return v.AsString(), nil
	case v.IsUndefined():
		return "", nil
	}
	var out strings.Builder
	err := r.represent(&out, v, 0)
	return out.String(), err
}

// represent is Python's repr.
func (r *run) represent(out *strings.Builder, v value, depth int) error {
	if depth > maxValueDepth {
		return errDeepValue
	}
	r.steps--
	var text string
	switch {
	case v.IsList(), v.IsDict():
		if r.llamaCpp {
			r.doubt("the template prints a list or an object, which llama-server spells in its own way")
		}
		return r.representMembers(out, v, depth)
	case v.IsString():
		r.scan(v.AsString())
		text = quote(v.AsString())
	case v.IsFloat() && r.llamaCpp:
		text = llamaCppFloat(v.AsFloat())
	case v.IsFloat():
		text = formatFloat(v.AsFloat())
	case v.IsCallable():
		var isNumber bool
		if text, isNumber = longIntegerDigits(v); !isNumber {
			r.doubt("the template prints a function")
		}
	default:
		text = v.String()
	}
	out.WriteString(text)
	return r.reserve(len(text)+len(", "), 1)
}

func (r *run) representMembers(out *strings.Builder, v value, depth int) error {
	members, err := r.iterate(v)
	if err != nil {
		return err
	}
	brackets := "[]"
	if v.IsDict() {
		brackets = "{}"
	}
	out.WriteByte(brackets[0])
	for i, member := range members {
		if i > 0 {
			out.WriteString(", ")
		}
		if err := r.represent(out, member, depth+1); err != nil {
			return err
		}
		if v.IsDict() {
			out.WriteString(": ")
			if err := r.represent(out, field(v, v.AsDict().Keys[i]), depth+1); err != nil {
				return err
			}
		}
	}
	out.WriteByte(brackets[1])
	return nil
}

func quote(s string) string {
	mark := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		mark = '"'
	}
	out := append(make([]byte, 0, len(s)+2), byte(mark))
	for _, c := range s {
		switch {
		case c == mark || c == '\\':
			out = append(out, '\\', byte(c))
		case unicode.IsPrint(c):
			out = utf8.AppendRune(out, c)
		case c == '\t' || c == '\n' || c == '\r':
			out = append(out, '\\', "tn  r"[c-'\t'])
		case c <= 0xff:
			out = append(out, '\\', 'x', hexDigits[c>>4], hexDigits[c&15])
		default:
			out = append(out, strings.Trim(strconv.QuoteRuneToASCII(c), "'")...)
		}
	}
	return string(append(out, byte(mark)))
}

// iterate returns the items of v, which the caller must not change.
func (r *run) iterate(v value) ([]value, error) {
	var items []value
	switch {
	case v.IsList():
		items = v.AsList().Items
	case v.IsDict():
		for _, key := range v.AsDict().Keys {
			items = append(items, decodeKey(key))
		}
	case v.IsString():
		if err := r.reserve(len(v.AsString()), valueBytes); err != nil {
			return nil, err
		}
		for _, c := range v.AsString() {
			items = append(items, jinja.NewString(string(c)))
		}
	case !v.IsUndefined():
		return nil, fmt.Errorf("cannot loop over %s", kindOf(v))
	}
	r.steps -= len(items)
	return items, r.overdrawn()
}

func (r *run) equal(a, b value, depth int) bool {
	if r.steps--; r.steps < 0 || depth > maxValueDepth {
		r.steps = -1
		return false
	}
	x, aIsNumber := number(a)
	y, bIsNumber := number(b)
	switch {
	case aIsNumber && bIsNumber:
		return x == y
	case a.IsString() && b.IsString():
		if len(a.AsString()) == len(b.AsString()) {
			r.scan(a.AsString())
		}
	case a.IsList() && b.IsList():
		return slices.EqualFunc(elements(a), elements(b), func(a, b value) bool { return r.equal(a, b, depth+1) })
	case a.IsDict() && b.IsDict():
		return a.AsDict().Len() == b.AsDict().Len() && !slices.ContainsFunc(a.AsDict().Keys, func(key string) bool {
			r.scan(key)
			return !r.equal(field(a, key), field(b, key), depth+1)
		})
	}
	return a.Equals(b)
}

func (r *run) order(a, b value) (int, error) {
	r.steps--
	if a.IsString() && b.IsString() {
		r.scan(a.AsString())
		return strings.Compare(a.AsString(), b.AsString()), r.overdrawn()
	}
	x, aIsNumber := number(a)
	y, bIsNumber := number(b)
	if !aIsNumber || !bIsNumber {
		return 0, fmt.Errorf("cannot compare %s with %s", kindOf(a), kindOf(b))
	}
	return cmp.Compare(x, y), r.overdrawn()
}

func (r *run) lookUp(dict, key value) (value, bool) {
	encoded, ok := encodeKey(key)
	if !ok {
		return value{}, false
	}
	r.scan(encoded)
	return dict.AsDict().Get(encoded)
}

func (r *run) contains(container, item value) (bool, error) {
	switch {
	case container.IsString() && item.IsString():
		r.scan(container.AsString())
		return strings.Contains(container.AsString(), item.AsString()), nil
	case container.IsDict():
		_, found := r.lookUp(container, item)
		return found, nil
	case container.IsList(), container.IsUndefined():
		return slices.ContainsFunc(elements(container), func(v value) bool { return r.equal(v, item, 0) }), nil
	}
	return false, fmt.Errorf("cannot look for %s in %s", kindOf(item), kindOf(container))
}

func (r *run) compare(operator string, a, b value) (bool, error) {
	switch operator {
	case "==", "!=":
		return r.equal(a, b, 0) == (operator == "=="), nil
	case "in", "not in":
		found, err := r.contains(b, a)
		return found == (operator == "in"), err
	}
	sign, err := r.order(a, b)
	return sign < 0 && operator[0] == '<' || sign > 0 && operator[0] == '>' || sign == 0 && len(operator) == 2, err
}
