package tokenizer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"tokenmeter/tokenizer/chat"
)

// ggufKeys holds metadata by its key under "tokenizer.".
type ggufKeys map[string]any

func (keys ggufKeys) with(more ggufKeys) ggufKeys {
	merged := maps.Clone(keys)
	maps.Copy(merged, more)
	return merged
}

func (keys ggufKeys) encode() []byte {
	out := []byte("GGUF")
	put := func(values ...any) {
		for _, value := range values {
			if text, ok := value.(string); ok {
				out, value = binary.LittleEndian.AppendUint64(out, uint64(len(text))), []byte(text)
			}
			out, _ = binary.Append(out, binary.LittleEndian, value)
		}
	}
	const int32Type, float32Type, boolType, stringType, arrayType uint32 = 5, 6, 7, 8, 9
	put(uint32(3), uint64(0), uint64(len(keys)))
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		put("tokenizer." + key)
		switch value := keys[key].(type) {
		case string:
			put(stringType, value)
		case bool:
			put(boolType, value)
		case int:
			put(int32Type, int32(value))
		case []int32:
			put(arrayType, int32Type, uint64(len(value)), value)
		case []float32:
			put(arrayType, float32Type, uint64(len(value)), value)
		case []string:
			put(arrayType, stringType, uint64(len(value)))
			for _, text := range value {
				put(text)
			}
		}
	}
	return out
}

func ggufSentencePiece() ggufKeys {
	tokens := strings.Fields("<unk> <s> </s> [x x[[[ x[ ▁ a b c ab bc ▁a aa")
	scores := append(make([]float32, 10), -2, -1, -3, -1)
	types := []int32{2, 3, 1, 4, 4, 4}
	for b := range 256 {
		tokens, scores = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(scores, 0)
	}
	types = append(types, make([]int32, len(tokens)-len(types))...)
	return ggufKeys{"ggml.model": "llama", "ggml.tokens": tokens, "ggml.scores": scores, "ggml.token_type": types}
}

func ggufByteLevel() ggufKeys {
	return ggufKeys{
		"ggml.model": "gpt2", "ggml.pre": "gpt-2", "ggml.bos_token_id": 0,
		"ggml.tokens": strings.Fields("<b> a b 1 Ġ ab Ġab 11 ba"), "ggml.merges": []string{"a b", "Ġ ab", "1 1"},
	}
}

func TestGGUFTokens(t *testing.T) {
	for _, c := range []struct {
		name       string
		keys       ggufKeys
		text, want string
	}{
		{"the higher score first", ggufSentencePiece(), "abc", "<s> ▁a bc"},
		{"the leftmost of equals", ggufSentencePiece(), "aaa", "<s> ▁ aa a"},
		{"a mark after each control token", ggufSentencePiece(), " b</s>é", "<s> ▁ ▁ b </s> ▁ <0xC3> <0xA9>"},
		{"the longest added token first", ggufSentencePiece(), "[x[[[x[", "<s> ▁ <0x5B> x[[[ x["},
		{"flags", ggufSentencePiece().with(ggufKeys{"ggml.add_space_prefix": false, "ggml.add_bos_token": false, "ggml.add_eos_token": true}), "b", "b </s>"},
		{"gpt-2", ggufByteLevel(), "ba ab11", "b a Ġab 11"},
		{"single digits", ggufByteLevel().with(ggufKeys{"ggml.pre": "qwen2"}), "11", "1 1"},
		{"whole words and BOS", ggufByteLevel().with(ggufKeys{"ggml.pre": "llama-bpe"}), "ba", "<b> ba"},
	} {
		loaded, _, err := FromGGUF(bytes.NewReader(c.keys.encode()))
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		ids, err := loaded.Encode(c.text, true)
		var tokens []string
		for _, id := range ids {
			tokens = append(tokens, c.keys["ggml.tokens"].([]string)[id])
		}
		if got := strings.Join(tokens, " "); got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
		got := strings.NewReplacer("<s>", "", "</s>", "", "<b>", "").Replace(joinPieces(loaded, ids))
		if want := strings.ReplaceAll(c.text, "</s>", " "); got != want && got != " "+want { // the space is SentencePiece's prefix
			t.Errorf("%s: the pieces are %q, want %q", c.name, got, want)
		}
	}
}

func TestGGUFCountsOfMarksAreInexactWhereBuildsDiffer(t *testing.T) {
	for pre, disputed := range map[string]bool{"tekken": true, "gpt-4o": true, "llama4": true, "llama-bpe": false, "qwen35": false} {
		loaded, _, err := FromGGUF(bytes.NewReader(ggufByteLevel().with(ggufKeys{"ggml.pre": pre}).encode()))
		if err != nil {
			t.Fatal(err)
		}
		for text, marked := range map[string]bool{"สวัสดี": true, "a नमस्ते": true, "வணக்கம்": true, "café 你好": false, "": false} {
			if why := loaded.Inexact(text); (why != "") != (disputed && marked) {
				t.Errorf("%s, %q: %q", pre, text, why)
			}
		}
	}
}

func TestGGUFPromptsHaveOneBOS(t *testing.T) {
	for _, c := range []struct {
		keys ggufKeys
		want string
	}{
		{ggufKeys{"chat_template": "{{ bos_token }}a\n"}, "<s>a"},
		{ggufKeys{"chat_template": "  {% if 1 %}\na{% endif %}\n "}, "<s>a "},
		{ggufKeys{"chat_template": "\na\n\n", "ggml.add_eos_token": true}, "<s>\na\n</s>"},
		{ggufKeys{"chat_template": "\na", "ggml.add_bos_token": false}, "\na"},
		{ggufKeys{"chat_template": "a", "chat_template.tool_use": "b"}, "<s>a"},
		{ggufKeys{}, "<s><|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"},
	} {
		_, prompt, err := FromGGUF(bytes.NewReader(ggufSentencePiece().with(c.keys).encode()))
		if err != nil {
			t.Fatal(err)
		}
		template, err := chat.New(prompt.Template, prompt.SpecialTokens)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := template.Render(chat.UserMessage("hi")); got.Text != c.want {
			t.Errorf("%q: got %q, %v; want %q", c.keys, got.Text, err, c.want)
		}
	}
}

func TestGGUFRefusals(t *testing.T) {
	for want, keys := range map[string]ggufKeys{
		"the file has none":          {},
		"rwkv":                       {"ggml.model": "rwkv"},
		"kimi-k2":                    ggufByteLevel().with(ggufKeys{"ggml.pre": "kimi-k2"}),
		"tokens has the type string": ggufByteLevel().with(ggufKeys{"ggml.tokens": "a"}),
		"not in the vocabulary":      ggufByteLevel().with(ggufKeys{"ggml.merges": []string{"a a"}}),
		"BOS or EOS":                 ggufByteLevel().with(ggufKeys{"ggml.add_eos_token": true}),
		"1 token types":              ggufByteLevel().with(ggufKeys{"ggml.token_type": []int32{1}}),
		"1 scores":                   ggufSentencePiece().with(ggufKeys{"ggml.scores": []float32{1}}),
		"byte tokens":                ggufSentencePiece().with(ggufKeys{"ggml.tokens": []string{"a"}}),
	} {
		if _, _, err := FromGGUF(bytes.NewReader(keys.encode())); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzFromGGUF(f *testing.F) {
	f.Add(ggufSentencePiece().encode(), "[x[[[ abc é")
	for _, pre := range []string{"default", "llama-bpe", "gpt-4o", "deepseek-v3"} {
		f.Add(ggufByteLevel().with(ggufKeys{"ggml.pre": pre}).encode(), "<b>Ab'ſ ~a 1111\n")
	}
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		loaded, _, err := FromGGUF(bytes.NewReader(file))
		if err != nil {
			return
		}
		ids, _ := loaded.Encode(text, true)
		if count, _ := loaded.Count(text, true); count != len(ids) {
			t.Errorf("counted %d of %d ids", count, len(ids))
		}
		joinPieces(loaded, ids)
	})
}
