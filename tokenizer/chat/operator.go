package chat

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

func printOperation(r *run, args []value) (value, error) {
	text, err := r.text(args[0])
	if err != nil {
		return value{}, err
	}
	return r.made(text)
}

func iterateOperation(r *run, args []value) (value, error) {
	items, err := r.iterate(args[0])
	// The library allocates a loop's state for each pass.
	r.steps -= 4 + len(items)
	return jinja.NewList(items), err
}

func listOperation(r *run, args []value) (value, error) {
	return jinja.NewList(args), r.reserve(len(args), valueBytes)
}

func dictOperation(r *run, args []value) (value, error) {
	dict := jinja.NewDict()
	for pair := range slices.Chunk(args, 2) {
		key, ok := encodeKey(pair[0])
		if !ok {
			return value{}, fmt.Errorf("%s is not supported as a key", kindOf(pair[0]))
		}
		r.scan(key)
		dict.AsDict().Set(key, pair[1])
	}
	// Even an empty map has room for eight entries.
	return dict, r.reserve(8+len(args), valueBytes)
}

// attribute prefers a method to a key of the same name, and item the reverse, as in Jinja.
func (r *run) attribute(object value, name string) (value, error) {
	if object.IsUndefined() {
		return value{}, fmt.Errorf("cannot read %.40q of an undefined value", name)
	}
	if bound := method(object, name); bound != nil {
		return r.function(bound), nil
	}
	r.scan(name)
	return field(object, name), nil
}

func (r *run) item(object, key value) (value, error) {
	if object.IsDict() {
		if v, ok := r.lookUp(object, key); ok {
			return v, nil
		}
	}
	if key.IsString() {
		return r.attribute(object, key.AsString())
	}
	if object.IsUndefined() {
		return value{}, errors.New("cannot index an undefined value")
	}
	index, ok := integer(key)
	if ok && object.IsString() {
		r.scan(object.AsString())
		if c, found := indexed([]rune(object.AsString()), index); found {
			return jinja.NewString(string(c)), nil
		}
	}
	if v, found := indexed(elements(object), index); ok && found {
		return v, nil
	}
	return value{}, nil
}

func indexed[T any](items []T, index int) (item T, found bool) {
	if index < 0 {
		index += len(items)
	}
	if index < 0 || index >= len(items) {
		return item, false
	}
	return items[index], true
}

func itemOperation(r *run, args []value) (value, error) { return r.item(args[0], args[1]) }

// sliceOperation takes an object, then a start, a stop and a step, each an integer or none.
func sliceOperation(r *run, args []value) (value, error) {
	object, bounds := args[0], args[1:4]
	for _, bound := range bounds {
		if _, ok := integer(bound); !ok && !bound.IsNone() {
			return value{}, fmt.Errorf("cannot slice by %s", kindOf(bound))
		}
	}
	switch {
	case !bounds[2].IsNone() && !bounds[2].IsTruthy():
		return value{}, errors.New("a slice's step is zero")
	case object.IsString():
		r.scan(object.AsString())
		return r.made(string(sliced([]rune(object.AsString()), bounds)))
	case object.IsList():
		items := sliced(elements(object), bounds)
		return jinja.NewList(items), r.reserve(len(items), valueBytes/2)
	}
	return value{}, fmt.Errorf("cannot slice %s", kindOf(object))
}

func sliced[T any](items []T, bounds []value) []T {
	step := 1
	if n, ok := integer(bounds[2]); ok {
		step = min(max(n, -len(items)-1), len(items)+1)
	}
	low, high := 0, len(items)
	ends := [2]int{low, high}
	if step < 0 {
		low, high = -1, len(items)-1
		ends = [2]int{high, low}
	}
	for i := range ends {
		if n, ok := integer(bounds[i]); ok {
			if n < 0 {
				n += len(items)
			}
			ends[i] = min(max(n, low), high)
		}
	}
	var out []T
	for i := ends[0]; step > 0 && i < ends[1] || step < 0 && i > ends[1]; i += step {
		out = append(out, items[i])
	}
	return out
}

func (r *run) calculate(operator string, a, b value) (value, error) {
	switch {
	case operator == "~", operator == "+" && a.IsString() && b.IsString():
		return r.join([]value{a, b}, "")
	case operator == "+" && a.IsList() && b.IsList():
		if err := r.reserve(len(elements(a))+len(elements(b)), valueBytes/2); err != nil {
			return value{}, err
		}
		return jinja.NewList(slices.Concat(elements(a), elements(b))), nil
	case operator == "*" && b.IsInt() && (a.IsString() || a.IsList()):
		return r.repeat(a, int(b.AsInt()))
	case operator == "*" && a.IsInt() && (b.IsString() || b.IsList()):
		return r.repeat(b, int(a.AsInt()))
	case operator == "%" && a.IsString():
		if b.IsList() {
			return r.formatPercent(a.AsString(), elements(b))
		}
		return r.formatPercent(a.AsString(), []value{b})
	}
	x, aIsNumber := number(a)
	y, bIsNumber := number(b)
	if !aIsNumber || !bIsNumber {
		return value{}, fmt.Errorf("cannot apply %s to %s and %s", operator, kindOf(a), kindOf(b))
	}
	result := calculateFloats(operator, x, y)
	switch {
	case math.IsInf(result, 0) || math.IsNaN(result):
		return value{}, errors.New("a division by zero, or a number out of range")
	case a.IsFloat() || b.IsFloat() || operator == "/" || operator == "**" && y < 0:
		return jinja.NewFloat(result), nil
	case max(math.Abs(x), math.Abs(y), math.Abs(result)) >= 1<<53:
		return value{}, errors.New("arithmetic on integers beyond 53 bits is not supported")
	}
	return jinja.NewInt(int64(result)), nil
}

func calculateFloats(operator string, x, y float64) float64 {
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		return math.Pow(x, y)
	}
	// Python's remainder has the sign of the divisor.
	remainder := math.Mod(x, y)
	if remainder != 0 && remainder < 0 != (y < 0) {
		remainder += y
	}
	if operator == "%" {
		return remainder
	}
	return math.Round((x - remainder) / y)
}

func (r *run) repeat(v value, count int) (value, error) {
	count = max(count, 0)
	if v.IsString() {
		if err := r.reserve(count, len(v.AsString())); err != nil {
			return value{}, err
		}
		return jinja.NewString(strings.Repeat(v.AsString(), count)), nil
	}
	if err := r.reserve(count, len(elements(v))*valueBytes); err != nil {
		return value{}, err
	}
	return jinja.NewList(slices.Repeat(elements(v), count)), nil
}

func (r *run) join(items []value, separator string) (value, error) {
	texts := make([]string, len(items))
	for i, item := range items {
		var err error
		if texts[i], err = r.text(item); err != nil {
			return value{}, err
		}
		if err := r.reserve(len(texts[i])+len(separator), 1); err != nil {
			return value{}, err
		}
	}
	return jinja.NewString(strings.Join(texts, separator)), nil
}
