package workload

import (
	"testing"

	"tokenmeter/internal/wire"
)

func TestAPrefixJoinsASystemPromptAndKeepsItsOtherFields(t *testing.T) {
	const user, parts = `{"role":"user","content":"a"}`, `{"role":"system","content":[{"type":"text","text":"own"}]}`
	for given, want := range map[string]string{
		`{"role":"system","content":"\"own\"","name":"n"}`: `[{"role":"system","content":"prefix\n\n\"own\"","name":"n"}]`,
		parts: `[{"role":"system","content":"prefix"},` + parts + `]`,
		user:  `[{"role":"system","content":"prefix"},` + user + `]`,
	} {
		if got := wire.List(wire.EncodeMessages(withSystem("prefix\n\n", []wire.Message{wire.ParseMessage(given)}))); got != want {
			t.Errorf("%s became %s, want %s", given, got, want)
		}
	}
}
