package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestMapsAreBoundedBeforeTheyAreDecoded(t *testing.T) {
	models := func(n int) string {
		var text strings.Builder
		text.WriteString("models:\n")
		for i := range n {
			fmt.Fprintf(&text, "  m%d: {price: {input: 1, cached_input: 1, output: 1}}\n", i)
		}
		return text.String()
	}
	if f, err := parse([]byte(models(maxKeys))); err != nil || len(f.Models) != maxKeys {
		t.Errorf("a map at the limit gave %d models, %v", len(f.Models), err)
	}
	repeated := "models:\n" + strings.Repeat("  m: {}\n", maxKeys)
	for name, c := range map[string]struct{ content, want string }{
		"many keys":       {models(maxKeys + 1), "line 2: a map has more than the limit of 5000 keys"},
		"one key, often":  {repeated, `line 3: the key "m" is already on line 2`},
		"second document": {"bench:\n---\n" + repeated, `line 5: the key "m" is already on line 4`},
	} {
		if _, err := parse([]byte(c.content)); err == nil || err.Error() != c.want {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}
