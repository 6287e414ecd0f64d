package view

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
)

// JSON writes one value that is safe for a terminal, on one line if there is no indent.
func JSON(w io.Writer, value any, indent string) error {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("encoding the result: %w", err)
	}
	_, err := w.Write(Escaped(data.Bytes()))
	return err
}

// Escaped copies JSON, escaping what encoding/json leaves raw and a terminal
// would obey: DEL, the C1 controls, and the marks that reorder text. They occur only
// inside strings, so the value is unchanged.
func Escaped(encoded []byte) []byte {
	const del = 0x7f
	dst := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r >= del && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			dst = fmt.Appendf(dst, `\u%04x`, r)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

// An Object is a row of an export, in JSON or CSV. It keeps its keys in order, as a map would not.
type Object []field

type field struct {
	name  string
	value any
}

// Add takes a name that needs no escapes, and a string, a number, a bool, a distribution, or nil for undefined.
func (o *Object) Add(name string, value any) { *o = append(*o, field{name, value}) }

// UnlessZero is undefined for a zero value.
func UnlessZero[T comparable](v T) any {
	var zero T
	return If(v != zero, v)
}

// If is undefined unless the value is known.
func If(known bool, value any) any {
	if !known {
		return nil
	}
	return value
}

// MarshalJSON implements json.Marshaler.
func (o Object) MarshalJSON() ([]byte, error) {
	data := []byte{'{'}
	for i, f := range o {
		value, err := json.Marshal(f.value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			data = append(data, ',')
		}
		data = append(data, `"`+f.name+`":`...)
		data = append(data, value...)
	}
	return append(data, '}'), nil
}

// Export writes a row for each item, in the format json or csv. The header is a blank item's names.
func Export[T any](w io.Writer, format string, items []T, blank T, row func(*T) Object) error {
	rows := make([]Object, len(items))
	for i := range items {
		rows[i] = row(&items[i])
	}
	if format == "json" {
		return JSON(w, rows, Indent)
	}
	return CSV(w, row(&blank), slices.Values(rows))
}

// CSV writes the header's names and then the rows. A cell is empty where its value is
// undefined, and is never a formula.
func CSV(w io.Writer, header Object, rows iter.Seq[Object]) error {
	out := csv.NewWriter(w)
	names, _ := header.cells()
	if err := out.Write(names); err != nil {
		return err
	}
	for row := range rows {
		_, cells := row.cells()
		if err := out.Write(cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// cells gives a distribution a column for each of its statistics.
func (o Object) cells() (names, cells []string) {
	for _, f := range o {
		d, isDistribution := f.value.(*meter.Distribution)
		if !isDistribution {
			names, cells = append(names, f.name), append(cells, csvCell(f.value))
			continue
		}
		known := cmp.Or(d, &meter.Distribution{})
		for _, part := range []field{
			{"count", known.Count}, {"mean", known.Mean},
			{"p50", known.P50}, {"p90", known.P90}, {"p95", known.P95}, {"p99", known.P99}, {"max", known.Max},
		} {
			names, cells = append(names, f.name+"_"+part.name), append(cells, csvCell(If(d != nil, part.value)))
		}
	}
	return names, cells
}

func csvCell(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		return scrub.Cell(v)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}
