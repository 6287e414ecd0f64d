package wire

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Fields holds some of an object's values by their keys.
type Fields map[string]gjson.Result

// Pick finds keys in one pass, since a request may run to megabytes. Of a key that is
// repeated it takes the last, as engines do.
func Pick(object gjson.Result, keys ...string) Fields {
	fields := make(Fields, len(keys))
	for key, value := range object.ForEach {
		if slices.Contains(keys, key.Str) {
			fields[key.Str] = value
		}
	}
	return fields
}

// Has reports whether any of keys has a value other than null, false or an empty one.
func (f Fields) Has(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return IsSet(f[key]) })
}

func (f Fields) value(key string) string {
	if f[key].Type == gjson.Null {
		return ""
	}
	return f[key].Raw
}

// text returns a string that is not empty, as JSON.
func (f Fields) text(key string) string {
	if f[key].Str == "" {
		return ""
	}
	return f[key].Raw
}

// IsSet reports whether a value is other than null, false or an empty one.
func IsSet(value gjson.Result) bool {
	switch value.Type {
	case gjson.Null, gjson.False:
		return false
	case gjson.String:
		return value.Str != ""
	case gjson.JSON:
		return strings.Trim(value.Raw, "{}[] \t\r\n") != ""
	default:
		return true
	}
}
