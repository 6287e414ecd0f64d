package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// A Field is a value that the user adds to every request body.
type Field struct {
	Key   string // dots separate the levels of nested objects
	Value json.RawMessage
}

// ParseField reads KEY=VALUE. A value that is not JSON is a string.
func ParseField(text string) (Field, error) {
	key, value, found := strings.Cut(text, "=")
	if !found || slices.Contains(strings.Split(key, "."), "") {
		return Field{}, errors.New("want KEY=VALUE, as in temperature=0.7 or chat_template_kwargs.enable_thinking=false")
	}
	if !utf8.ValidString(text) {
		return Field{}, errors.New("want KEY=VALUE in UTF-8, which is all that JSON can carry")
	}
	if json.Valid([]byte(value)) {
		return Field{key, json.RawMessage(value)}, nil
	}
	if strings.HasPrefix(value, "{") || strings.HasPrefix(value, "[") {
		return Field{}, fmt.Errorf(`the value of %s opens like JSON but is not valid JSON; quote it for your shell, as in 'stop=["END"]'`, key)
	}
	quoted, err := json.Marshal(value)
	return Field{key, quoted}, err
}

// Extra is a list of fields. A later one overrides an earlier one.
type Extra []Field

// Apply returns body with every field set.
func (e Extra) Apply(body []byte) ([]byte, error) {
	for _, field := range e {
		var err error
		if body, err = sjson.SetRawBytes(body, field.path(), field.Value); err != nil {
			return nil, fmt.Errorf("set the extra field %s: %w", field.Key, err)
		}
	}
	return body, nil
}

// Get returns what the fields put at a dotted path, whether they name it or set
// an object that holds it.
func (e Extra) Get(path string) gjson.Result {
	body, err := e.Apply([]byte("{}"))
	if err != nil {
		return gjson.Result{}
	}
	return gjson.GetBytes(body, path)
}

// path escapes the key for sjson. The colon keeps a numeric name, as in
// logit_bias.50256, from being taken as an index into a huge array.
func (f Field) path() string {
	names := strings.Split(f.Key, ".")
	for i, name := range names {
		names[i] = ":" + gjson.Escape(name)
	}
	return strings.Join(names, ".")
}
