package config

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases let a small file stand for a huge or an endless one.
const (
	maxDepth  = 64
	maxValues = 100_000
	maxText   = 4 * maxSize
)

// maxKeys bounds one map, whose decoding takes time in the square of its size.
const maxKeys = 5000

// Kind is the shape of a Value.
type Kind int

// The shapes. Null is that of a key with nothing after it.
const (
	Null Kind = iota
	Scalar
	Sequence
	Mapping
)

// A Value is YAML whose meaning is the caller's, with aliases and merge keys resolved.
type Value struct {
	Kind Kind
	Line int
	// Key is set in the items of a Mapping, and Line is then the key's.
	Key string
	// Text is a Scalar as it was written, without its quotes.
	Text  string
	Items []Value

	// Tag is YAML's type, as in "!!int".
	Tag string
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (v *Value) UnmarshalYAML(node *yaml.Node) (err error) {
	*v, err = new(expansion).value(node, 0)
	return err
}

// An expansion counts what has been built.
type expansion struct{ values, text int }

func (e *expansion) value(node *yaml.Node, depth int) (Value, error) {
	e.values, e.text = e.values+1, e.text+len(node.Value)
	if depth > maxDepth || e.values > maxValues || e.text > maxText {
		return Value{}, fmt.Errorf("line %d: with its aliases written out, the file passes the limit of %d levels, %d values or %d MiB",
			node.Line, maxDepth, maxValues, maxText>>20)
	}
	if node.Kind == yaml.AliasNode {
		return e.value(node.Alias, depth+1)
	}
	if node.Kind == yaml.MappingNode && len(node.Content) > 2*maxKeys {
		return Value{}, fmt.Errorf("line %d: a map has more than the limit of %d keys", node.Line, maxKeys)
	}
	v := Value{Line: node.Line, Tag: node.ShortTag()}
	for _, child := range node.Content {
		item, err := e.value(child, depth+1)
		if err != nil {
			return Value{}, err
		}
		v.Items = append(v.Items, item)
	}
	var err error
	switch {
	case node.Kind == yaml.MappingNode:
		v.Kind = Mapping
		v.Items, err = pairUp(v.Items)
	case node.Kind == yaml.SequenceNode:
		v.Kind = Sequence
	case v.Tag != "!!null":
		v.Kind, v.Text = Scalar, node.Value
	}
	return v, err
}

// pairUp gives each value its key. Merged items come last, and yield to the others.
func pairUp(alternating []Value) ([]Value, error) {
	var items, merged []Value
	lines := map[string]int{}
	for pair := range slices.Chunk(alternating, 2) {
		key, item := pair[0], pair[1]
		switch {
		case key.Kind != Scalar:
			return nil, fmt.Errorf("line %d: a key must be a word; put a value that opens with { or [ in quotes", key.Line)
		case key.Tag == "!!merge":
			for _, source := range item.List() {
				if source.Kind != Mapping {
					return nil, fmt.Errorf("line %d: << merges only maps", key.Line)
				}
				merged = append(merged, source.Items...)
			}
		case lines[key.Text] > 0:
			return nil, fmt.Errorf("line %d: the key %.40q is already on line %d", key.Line, key.Text, lines[key.Text])
		default:
			item.Key, item.Line, lines[key.Text] = key.Text, key.Line, key.Line
			items = append(items, item)
		}
	}
	for _, item := range merged {
		if lines[item.Key] == 0 {
			items, lines[item.Key] = append(items, item), item.Line
		}
	}
	return items, nil
}

// List returns the items of a Sequence, and any other value as a list of one.
func (v Value) List() []Value {
	if v.Kind == Sequence {
		return v.Items
	}
	return []Value{v}
}

// JSON keeps the order of keys, which matters in a response schema.
func (v Value) JSON() (string, error) {
	switch v.Kind {
	case Null:
		return "null", nil
	case Scalar:
		return v.scalarJSON()
	default:
	}
	parts := make([]string, len(v.Items))
	for i, item := range v.Items {
		var err error
		if parts[i], err = item.JSON(); err != nil {
			return "", err
		}
		if v.Kind == Mapping {
			parts[i] = quoteJSON(item.Key) + ":" + parts[i]
		}
	}
	if v.Kind == Mapping {
		return "{" + strings.Join(parts, ",") + "}", nil
	}
	return "[" + strings.Join(parts, ",") + "]", nil
}

func (v Value) scalarJSON() (string, error) {
	switch v.Tag {
	case "!!bool":
		return strconv.FormatBool(strings.EqualFold(v.Text, "true")), nil
	case "!!int", "!!float":
		if json.Valid([]byte(v.Text)) {
			return v.Text, nil
		}
		// As in a price, 010 is ten.
		number, err := strconv.ParseFloat(strings.ReplaceAll(v.Text, "_", ""), 64)
		if err != nil || math.IsInf(number, 0) || math.IsNaN(number) {
			return "", fmt.Errorf("%.40q is not a decimal number; if it is text, put it in quotes", v.Text)
		}
		return strconv.FormatFloat(number, 'f', -1, 64), nil
	}
	return quoteJSON(v.Text), nil
}

func quoteJSON(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // any string can be encoded
	return strings.TrimSuffix(quoted.String(), "\n")
}
