package tokenizer

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// fields holds the options of one component. Reading one takes it out, so that
// any that are left over can be refused. A null option counts as absent.
type fields struct {
	// role and kind name the component in errors.
	role, kind string
	values     map[string]gjson.Result
	err        error
}

func newFields(role string, object gjson.Result) *fields {
	f := &fields{role: role, values: object.Map()}
	if !object.IsObject() {
		f.failf("expected an object, found %s", quote(object.Raw))
	}
	return f
}

// newComponent is newFields for an object that names its type.
func newComponent(role string, object gjson.Result) *fields {
	f := newFields(role, object)
	f.kind = f.text("type")
	return f
}

func (f *fields) fail(err error) {
	switch {
	case f.err != nil || err == nil:
	case f.kind == "":
		f.err = fmt.Errorf("%s: %w", f.role, err)
	default:
		f.err = fmt.Errorf("%s %s: %w", f.role, quote(f.kind), err)
	}
}

func (f *fields) failf(format string, args ...any) { f.fail(fmt.Errorf(format, args...)) }

func (f *fields) refuseKind() { f.failf("this type is not supported") }

// finish returns the first failure, or else refuses an option that nothing read.
func (f *fields) finish() error {
	if len(f.values) > 0 {
		f.failf("the option %s is not supported", quote(slices.Min(slices.Collect(maps.Keys(f.values)))))
	}
	return f.err
}

// adopt takes on the failure of a part of the component.
func (f *fields) adopt(part *fields) { f.err = cmp.Or(f.err, part.finish()) }

func (f *fields) has(name string) bool { return f.values[name].Type != gjson.Null }

func (f *fields) take(name string) gjson.Result {
	value := f.values[name]
	delete(f.values, name)
	return value
}

// ignore accepts options that change neither ids nor pieces.
func (f *fields) ignore(names ...string) {
	for _, name := range names {
		f.take(name)
	}
}

func (f *fields) require(name, wanted string, value gjson.Result, ok bool) {
	if !value.Exists() {
		f.failf("%s is missing", name)
	} else if !ok {
		f.failf("%s must be %s, not %s", name, wanted, quote(value.Raw))
	}
}

func (f *fields) flag(name string, otherwise bool) bool {
	value := f.take(name)
	if value.Type == gjson.Null {
		return otherwise
	}
	f.require(name, "true or false", value, value.IsBool())
	return value.Bool()
}

func (f *fields) text(name string) string {
	value := f.take(name)
	f.require(name, "a string", value, value.Type == gjson.String)
	return value.Str
}

func (f *fields) textOr(name, otherwise string) string {
	if f.has(name) {
		return f.text(name)
	}
	f.ignore(name)
	return otherwise
}

// affix reads a string that is joined to many tokens, and so must be short.
func (f *fields) affix(name, otherwise string) string {
	const most = 64
	text := f.textOr(name, otherwise)
	if len(text) > most {
		f.failf("%s has %d bytes, over the limit of %d", name, len(text), most)
	}
	return text
}

func (f *fields) character(name string) string {
	text := f.text(name)
	if utf8.RuneCountInString(text) != 1 {
		f.failf("%s must be one character, not %s", name, quote(text))
	}
	return text
}

func (f *fields) whole(name string, value gjson.Result) int {
	n, err := strconv.ParseUint(value.Raw, 10, 64)
	f.require(name, "a whole number", value, err == nil)
	return int(min(n, math.MaxInt32))
}

func (f *fields) number(name string) int { return f.whole(name, f.take(name)) }

func (f *fields) list(name string) []gjson.Result {
	value := f.take(name)
	f.require(name, "a list", value, value.IsArray())
	return value.Array()
}

func choice[T ~string](f *fields, name string, otherwise T, others ...T) T {
	value := T(f.textOr(name, string(otherwise)))
	if value != otherwise && !slices.Contains(others, value) {
		f.failf("the %s %s is not supported", name, quote(string(value)))
	}
	return value
}
