package compat

import (
	"encoding/json"
	"fmt"
	"slices"
)

// An object is a JSON object that keeps its keys in order.
type object []member

type member struct {
	key   string
	value any
}

// set replaces the key's value if it has one.
func (o *object) set(key string, value any) {
	if i := slices.IndexFunc(*o, func(m member) bool { return m.key == key }); i >= 0 {
		(*o)[i].value = value
		return
	}
	*o = append(*o, member{key, value})
}

func (o *object) update(other object) {
	for _, m := range other {
		o.set(m.key, m.value)
	}
}

// MarshalJSON implements json.Marshaler.
func (o object) MarshalJSON() ([]byte, error) {
	text := []byte("{")
	for i, m := range o {
		key, _ := json.Marshal(m.key) // any string can be encoded
		value, err := json.Marshal(m.value)
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", key, err)
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = fmt.Appendf(text, "%s:%s", key, value)
	}
	return append(text, '}'), nil
}
