package config

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Marshal writes a file that Read accepts, under a comment of the given lines.
func (f File) Marshal(comment []string) ([]byte, error) {
	var out bytes.Buffer
	for _, line := range comment {
		out.WriteString(strings.TrimSpace("# "+line) + "\n")
	}
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(f), encoder.Close())
	return out.Bytes(), err
}

// MarshalYAML implements yaml.Marshaler.
func (v Value) MarshalYAML() (any, error) { return v.node(), nil }

func (v Value) node() *yaml.Node {
	switch v.Kind {
	case Null:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	case Scalar:
		return textNode(v.Text)
	default:
	}
	node := &yaml.Node{Kind: yaml.SequenceNode}
	for _, item := range v.Items {
		if v.Kind == Mapping {
			node.Content = append(node.Content, textNode(item.Key))
		}
		node.Content = append(node.Content, item.node())
	}
	if v.Kind == Mapping {
		node.Kind = yaml.MappingNode
	}
	return node
}

// textNode leaves numbers bare, since a scalar is read back as it was written.
func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if text == "<<" || strings.ContainsAny(text, "\n\u0085\u2028\u2029") || slices.Contains([]string{"!!null", "!!merge"}, node.ShortTag()) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
