package wire

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Counts and times beyond these are a server's bug, and would overflow a sum.
const (
	maxCount    = 1 << 30
	maxDuration = 7 * 24 * time.Hour
)

// ParseJSON validates text and returns it ready to query. Validation is not
// optional: gjson reads cut JSON without complaint.
func ParseJSON(text string) (gjson.Result, error) {
	// gjson's validator is the faster, but recurses without a limit on depth.
	const safeSize = 16 << 10
	var valid bool
	if len(text) <= safeSize {
		valid = gjson.Valid(text)
	} else {
		valid = json.Valid([]byte(text))
	}
	if !valid {
		return gjson.Result{}, &MalformedError{"invalid JSON", text}
	}
	return gjson.Parse(text), nil
}

// ParseObject is ParseJSON for text that must be an object.
func ParseObject(text string) (gjson.Result, error) {
	doc, err := ParseJSON(text)
	if err == nil && !doc.IsObject() {
		return gjson.Result{}, &MalformedError{"not a JSON object", text}
	}
	return doc, err
}

// SetCount stores the first of values that is a token count. With none it leaves
// the earlier figure standing.
func SetCount(count **int, values ...gjson.Result) {
	for _, v := range values {
		if v.Type == gjson.Number && v.Num >= 0 && v.Num <= maxCount {
			*count = new(int(v.Num))
			return
		}
	}
}

// SetDuration stores value, a number of units, if it is a plausible time.
func SetDuration(duration **time.Duration, value gjson.Result, unit time.Duration) {
	if ns := value.Num * float64(unit); value.Type == gjson.Number && ns >= 0 && ns <= float64(maxDuration) {
		*duration = new(time.Duration(ns))
	}
}

// IsError reports whether the value of an "error" key is a failure. Some servers
// send the key on every event, null or empty.
func IsError(value gjson.Result) bool {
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
