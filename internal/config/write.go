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

// Scalar leaves numbers bare, since a scalar is read back as it was written.
func Scalar(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if text == "<<" || strings.ContainsAny(text, "\n\u0085\u2028\u2029") || slices.Contains([]string{"!!null", "!!merge"}, node.ShortTag()) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
