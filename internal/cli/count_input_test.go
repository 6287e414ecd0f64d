package cli

import (
	"testing"
	"unicode/utf8"
)

func FuzzParseLine(f *testing.F) {
	for _, seed := range []string{`{"text":"a"}`, `{"prompt":"\ud800"}`, `{"messages":[{"role":"user","content":"a"}]}`, `{"text":1}`, "[", "\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		if item, err := parseLine(line); err == nil && (!utf8.ValidString(item.Text) || (item.Chat != nil && item.Text != "")) {
			t.Errorf("accepted %+v", item)
		}
	})
}
