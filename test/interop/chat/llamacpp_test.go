//go:build interop

package chat_test

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
	"tokenmeter/tokenizer"
	"tokenmeter/tokenizer/chat"
)

func TestLlamaServer(t *testing.T) {
	t.Parallel()
	t.Run("tiny", func(t *testing.T) { compareWithServer(t, must.Have(testbed.Tiny.File(t.Context()))(t)) })
	for _, m := range []struct{ family, pre, template string }{
		{"gemma3", "spm", ""},
		{"gpt-oss", "gpt-4o", "gpt-oss-20b-Q8_0"},
		{"llama3", "llama-bpe", "Llama-3.2-1B-Instruct-GGUF"},
		{"qwen3", "qwen2", ""},
		// llama-server cannot load this family's own template.
		{"mistral-nemo", "tekken", "Ministral-3-14B-Instruct-2512-Q4_0"},
		{"deepseek-v3", "deepseek-v3", ""},
		{"mistral7b", "spm", ""},
		{"gpt2", "default", ""},
		{"gpt2", "smollm", "GLM-5.2"},
		{"gpt2", "falcon", "NVIDIA-Nemotron-3-Super"},
		{"gpt2", "qwen35", "Qwen3.5-35B-A3B-Q8_0"},
	} {
		t.Run(m.family+"/"+m.pre, func(t *testing.T) {
			t.Parallel()
			compareWithServer(t, writeGGUF(t, m.family, m.pre, string(publishedTemplate(t, m.template))))
		})
	}
}

func writeGGUF(t *testing.T, family, pre, template string) string {
	python := must.Have(testbed.Python(t.Context()))(t)
	folder := must.Have(testbed.TokenizerDir(t.Context(), family))(t)
	const script, name = "write_gguf.py", "model.gguf"
	spec := []string{python, folder, pre, template, string(must.Have(os.ReadFile(script))(t))}
	dir := must.Have(testbed.Cached("gguf-"+family, spec, func(dir string) error {
		return testbed.Run(exec.CommandContext(t.Context(), python, "-I", script, folder, filepath.Join(dir, name), pre, template))
	}))(t)
	return filepath.Join(dir, name)
}

// hardTexts mixes fragments at which splitters and special tokens are known to go wrong.
func hardTexts(special map[string]string) []string {
	fragments := []string{
		" ", " ", "  ", "     ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "\u3000", "\u2028", "\x1c", "\v", "\u0085", "\x00", "▁",
		"the", " quick", "Brown", "FOX", "camelCase", "'s", "'LL", "n't", "'ſ", "7", "2026", "1234567", "٣٤", "½", "3.14",
		"!", "...", "?!", "/", "$", "+=", "~", "`", "_", "<", "|>", "«", "€", "©", "—", "http://a.b/c",
		"é", "e\u0301", "ÜBER", "ǅ", "Привет", "МИР", "世界", "こんにちは", "カー", "한국어", "नमस्ते", "สวัสดี", "தமிழ்", "مرحبا",
		"🚀", "👩\u200d💻", "\ufe0f", "\ufffd", "\U000e0041", "\U0002b820", "<0x41>", "<unk>", "</s>", "<|im_end|>", "<think>", "<b>",
		special["bos_token"], special["eos_token"],
	}
	texts := append([]string{"", strings.Repeat("a", 500), strings.Repeat(" ", 100)}, fragments...)
	random := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		var text strings.Builder
		for range 1 + random.IntN(30) {
			text.WriteString(fragments[random.IntN(len(fragments))])
		}
		texts = append(texts, text.String())
	}
	return texts
}

func compareWithServer(t *testing.T, file string) {
	counter, info, err := tokenizer.FromGGUF(bytes.NewReader(must.Have(os.ReadFile(file))(t)))
	if err != nil {
		t.Fatal(err)
	}
	server := must.Have(testbed.ServeGGUF(t.Context(), file, "model", "--no-warmup", "--fit", "off"))(t)
	defer server.Stop()

	mismatches := 0
	for i, text := range hardTexts(info.SpecialTokens) {
		addSpecial := i%2 == 0
		request := must.Have(json.Marshal(map[string]any{"content": text, "add_special": addSpecial}))(t)
		want := post(t, server.URL+"/tokenize", string(request)).Get("tokens")
		got := must.Have(counter.Encode(text, addSpecial))(t)
		if len(got) != must.Have(counter.Count(text, addSpecial))(t) || !sameIDs(got, want) {
			if mismatches++; mismatches <= 3 {
				t.Errorf("%+q:\n got %v\nwant %s", text, got, want.Raw)
			}
		}
	}
	if mismatches > 0 {
		t.Errorf("%d texts differ", mismatches)
	}

	template := must.Have(chat.New(info.Template, info.SpecialTokens))(t)
	for _, c := range conversations() {
		// The bias keeps random weights from writing what the server cannot parse.
		request := `{"max_tokens":1,"logit_bias":[["a",1000]],` + c.request + "}"
		answer := post(t, server.URL+"/v1/chat/completions", request)
		want := answer.Get("usage.prompt_tokens")
		prompt := post(t, server.URL+"/apply-template", request).Get("prompt")
		if strings.HasPrefix(answer.Get("error.message").Str, "Failed to parse input") {
			// gpt-oss must answer in a format that one random token cannot meet.
			want = post(t, server.URL+"/tokenize", `{"add_special":true,"content":`+prompt.Raw+"}").Get("tokens.#")
		}
		got, err := template.Render(c.parse(t))
		count := must.Have(counter.Count(got.Text, false))(t)
		doubts := strings.Join(got.Inexact, "; ")
		switch {
		case err != nil && !want.Exists():
		case c.name == "parts" && strings.Contains(doubts, "may or may not join"):
		case err != nil || doubts != "" && !strings.Contains(doubts, "ignores tool") || int64(count) != want.Int():
			t.Errorf("%s: got %d, %v, %q; want %s %s\n%s", c.name, count, err, got.Inexact,
				want.Raw, answer.Get("error.message"), cmp.Diff(prompt.Str, got.Text))
		}
	}
}

func sameIDs(got []int32, want gjson.Result) bool {
	return want.IsArray() && slices.EqualFunc(got, want.Array(), func(a int32, b gjson.Result) bool { return int64(a) == b.Int() })
}

func post(t *testing.T, url, body string) gjson.Result {
	t.Helper()
	request := must.Have(http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body)))(t)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return gjson.ParseBytes(must.Have(io.ReadAll(response.Body))(t))
}
