package wire_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"tokenmeter/internal/wire"
)

func parseFields(t *testing.T, texts ...string) wire.Extra {
	t.Helper()
	var extra wire.Extra
	for _, text := range texts {
		field, err := wire.ParseField(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		extra = append(extra, field)
	}
	return extra
}

func TestApply(t *testing.T) {
	for _, c := range []struct {
		name   string
		fields []string
		want   string
	}{
		{"JSON values", []string{"t=0.7", "b=true", "z=null", `s=["a"]`, `q="1"`}, `{"n":1,"t":0.7,"b":true,"z":null,"s":["a"],"q":"1"}`},
		{"strings", []string{"a=x=y", "b=", `c=say "hi"`, "d=007"}, `{"n":1,"a":"x=y","b":"","c":"say \"hi\"","d":"007"}`},
		{"large numbers keep their digits", []string{"seed=18446744073709551615"}, `{"n":1,"seed":18446744073709551615}`},
		{"nested keys merge", []string{`a={"b":1}`, "a.c.d=2"}, `{"n":1,"a":{"b":1,"c":{"d":2}}}`},
		{"numeric names are no indexes", []string{"logit_bias.50256=-100", "logit_bias.-1=1"}, `{"n":1,"logit_bias":{"50256":-100,"-1":1}}`},
		{"the last one wins", []string{"n=2", "n=3"}, `{"n":3}`},
		{"an object replaces a number", []string{"n.a=2"}, `{"n":{"a":2}}`},
		{"path syntax is plain text", []string{"*=2", "#=3", "@this=4", "a|b=5", `c\=6`, ":d=7", `é "=8`, "?=9"},
			`{"n":1,"*":2,"#":3,"@this":4,"a|b":5,"c\\":6,":d":7,"é \"":8,"?":9}`},
	} {
		body := []byte(`{"n":1}`)
		got, err := parseFields(t, c.fields...).Apply(body)
		if err != nil || string(got) != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.name, got, err, c.want)
		}
		if string(body) != `{"n":1}` {
			t.Errorf("%s: the caller's body became %s", c.name, body)
		}
	}
}

func TestApplyNamesAFieldThatCannotBeSet(t *testing.T) {
	if _, err := parseFields(t, "messages.role=x").Apply([]byte(`{"messages":[]}`)); err == nil || !strings.Contains(err.Error(), "messages.role") {
		t.Errorf("got %v, want an error that names the field", err)
	}
}

func TestParseFieldRefuses(t *testing.T) {
	for _, text := range []string{"", "key", "=1", "a..b=1", ".a=1", "a.=1", "stop=[END]", "a={b:1}", "\xff=1", "a=\"\xff\""} {
		if field, err := wire.ParseField(text); err == nil {
			t.Errorf("%q gave %+v, want an error", text, field)
		}
	}
}

func TestGet(t *testing.T) {
	for _, text := range []string{"parameters.max_new_tokens=9", `parameters={"max_new_tokens":9}`} {
		if extra := parseFields(t, text); extra.Get("parameters.max_new_tokens").Int() != 9 || extra.Get("stream").Exists() {
			t.Errorf("%s: want the limit 9 and no stream field", text)
		}
	}
}

// encoding/json must find the value under exactly the names given.
func FuzzField(f *testing.F) {
	for _, seed := range []string{"a.b=1", "logit_bias.50256=-100", `s=["a"]`, `*.#.\=x`, "n.0=", "o.k= {} "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		field, err := wire.ParseField(text)
		if err != nil || len(text) > 1000 { // encoding/json bounds the depth
			return
		}
		body, err := wire.Extra{field, field}.Apply([]byte(`{"n":1,"o":{"k":"v"}}`))
		if err != nil {
			t.Fatal(err)
		}
		value := json.RawMessage(body)
		for name := range strings.SplitSeq(field.Key, ".") {
			var object map[string]json.RawMessage
			if err := json.Unmarshal(value, &object); err != nil {
				t.Fatalf("%s: %v", body, err)
			}
			value = object[name]
		}
		if !bytes.Equal(value, bytes.TrimSpace(field.Value)) {
			t.Fatalf("%s holds %s at %q, want %s", body, value, field.Key, field.Value)
		}
	})
}
