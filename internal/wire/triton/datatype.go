package triton

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/kserve"
)

// A kind is the sort of JSON value that an element takes.
type kind int

const (
	unknown kind = iota
	boolean
	integer
	float
	text
)

// In raw contents a string comes after its length, in four bytes.
const lengthSize = 4

// A datatype is the type of a tensor's elements.
type datatype struct {
	name     string // as in a request
	kind     kind
	size     int  // of a raw element in bytes; strings vary
	signed   bool // of an integer
	fraction int  // the bits of a float's
}

func datatypeOf(declared kserve.DataType) datatype {
	if declared == kserve.DataType_TYPE_STRING {
		return datatypeNamed("BYTES")
	}
	return datatypeNamed(strings.TrimPrefix(declared.String(), "TYPE_"))
}

func datatypeNamed(name string) datatype {
	d := datatype{name: name}
	switch name {
	case "BYTES":
		d.kind = text
	case "BOOL":
		d.kind, d.size = boolean, 1
	case "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64":
		bits, _ := strconv.Atoi(strings.TrimLeft(name, "UINT"))
		d.kind, d.size, d.signed = integer, bits/8, name[0] == 'I'
	case "BF16":
		d.kind, d.size, d.fraction = float, 2, 7
	case "FP16":
		d.kind, d.size, d.fraction = float, 2, 10
	case "FP32":
		d.kind, d.size, d.fraction = float, 4, 23
	case "FP64":
		d.kind, d.size, d.fraction = float, 8, 52
	}
	return d
}

// appendElement adds value to raw contents. An error says what the type takes.
func (d datatype) appendElement(raw []byte, value gjson.Result) ([]byte, error) {
	var bits uint64
	var err error
	switch d.kind {
	case text:
		if value.Type != gjson.String && !value.IsObject() {
			return nil, errors.New("a string, in double quotes if it looks like a number, or a JSON object")
		}
		content := value.String()
		return append(binary.LittleEndian.AppendUint32(raw, uint32(len(content))), content...), nil
	case boolean:
		if !value.IsBool() {
			return nil, errors.New("true or false")
		}
		if value.Bool() {
			bits = 1
		}
	case integer:
		bits, err = d.integerBits(value.Raw)
	case float:
		bits, err = d.floatBits(value)
	default:
		err = errors.New("a type that is not known here")
	}
	return binary.LittleEndian.AppendUint64(raw, bits)[:len(raw)+d.size], err
}

func (d datatype) integerBits(digits string) (uint64, error) {
	largest := uint64(math.MaxUint64) >> (64 - 8*d.size)
	if !d.signed {
		n, err := strconv.ParseUint(digits, 10, 8*d.size)
		if err != nil {
			return 0, fmt.Errorf("a whole number from 0 to %d", largest)
		}
		return n, nil
	}
	n, err := strconv.ParseInt(digits, 10, 8*d.size)
	if err != nil {
		return 0, fmt.Errorf("a whole number from -%d to %d", largest/2+1, largest/2)
	}
	return uint64(n), nil
}

// bias returns what a float of this type adds to its exponent.
func (d datatype) bias() int { return 1<<(8*d.size-d.fraction-2) - 1 }

// floatBits rounds to the nearest float of any width, since Go has none of 16 bits.
func (d datatype) floatBits(value gjson.Result) (uint64, error) {
	magnitude, bias := math.Abs(value.Num), d.bias()
	largest := math.Ldexp(2-math.Ldexp(1, -d.fraction), bias)
	if value.Type != gjson.Number || magnitude > largest {
		return 0, fmt.Errorf("a number from -%.5g to %.5[1]g", largest)
	}
	exponent := max(math.Ilogb(magnitude), 1-bias)
	// The leading one of the significand carries into the exponent's field.
	bits := uint64(exponent+bias-1)<<d.fraction + uint64(math.RoundToEven(math.Ldexp(magnitude, d.fraction-exponent)))
	if math.Signbit(value.Num) {
		bits |= 1 << (8*d.size - 1)
	}
	return bits, nil
}

// cut takes the first element off raw contents, without a string's length.
func (d datatype) cut(raw []byte) (element, rest []byte, ok bool) {
	size := uint64(d.size)
	if d.kind == text && len(raw) >= lengthSize {
		size, raw = uint64(binary.LittleEndian.Uint32(raw)), raw[lengthSize:]
	} else if size == 0 {
		return nil, nil, false
	}
	if size > uint64(len(raw)) {
		return nil, nil, false
	}
	return raw[:size], raw[size:], true
}

func bitsOf(element []byte) uint64 {
	var word [8]byte
	copy(word[:], element)
	return binary.LittleEndian.Uint64(word[:])
}

// integerOf extends the sign. The upper half of UINT64 comes out negative.
func (d datatype) integerOf(element []byte) int64 {
	n := int64(bitsOf(element))
	if spare := 64 - 8*d.size; d.signed {
		return n << spare >> spare
	}
	return n
}

// valueOf returns an element as encoding/json takes it.
func (d datatype) valueOf(element []byte) any {
	bits := bitsOf(element)
	switch {
	case d.kind == text:
		return string(element)
	case d.kind == boolean:
		return bits != 0
	case d.kind == integer && d.signed:
		return d.integerOf(element)
	case d.kind == integer:
		return bits
	case d.size == 8:
		return math.Float64frombits(bits)
	}
	sign := uint64(1) << (8*d.size - 1)
	exponent := max(bits&^sign>>d.fraction, 1)
	significand := bits&^sign - (exponent-1)<<d.fraction
	number := float32(math.Ldexp(float64(significand), int(exponent)-d.bias()-d.fraction))
	if bits&sign != 0 {
		return -number
	}
	return number
}
