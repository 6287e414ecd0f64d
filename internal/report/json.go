package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
)

// JSON writes the result as one indented document.
func JSON(w io.Writer, result runfolder.Result) error {
	if result.Stages == nil {
		result.Stages = []meter.Summary{} // so that a script can always iterate
	}
	return writeJSON(w, result, "  ")
}

// writeJSON writes one value, on one line if there is no indent.
func writeJSON(w io.Writer, value any, indent string) error {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("encoding the result: %w", err)
	}
	_, err := w.Write(appendEscaped(nil, data.Bytes()))
	return err
}

// appendEscaped copies JSON, escaping what encoding/json leaves raw and a terminal
// would obey: DEL, the C1 controls, and the marks that reorder text. They occur only
// inside strings, so the value is unchanged.
func appendEscaped(dst, encoded []byte) []byte {
	const del = 0x7f
	for _, r := range string(encoded) {
		if r >= del && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			dst = fmt.Appendf(dst, `\u%04x`, r)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

// A field is a member of an object, or a cell under its column's name. The name needs no escapes.
type field struct {
	name  string
	value any
}

// An object keeps its keys in order, as a map would not.
type object []field

// MarshalJSON implements json.Marshaler.
func (o object) MarshalJSON() ([]byte, error) {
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
