//go:build interop

package chat_test

import (
	"bytes"
	_ "embed" // for the requirements
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/sjson"

	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
	"tokenmeter/tokenizer"
	"tokenmeter/tokenizer/chat"
)

//go:embed requirements.txt
var requirements string

type answer struct {
	Text, Error string
	Count       int
}

// renderer renders a request with the tokenizer in a folder.
type renderer func(t *testing.T, folder, request string) answer

func startTransformers(t *testing.T) renderer {
	python := must.Have(testbed.Environment{
		Name:         "transformers",
		Conda:        []string{"python=3.12.15", "pip"},
		Requirements: requirements,
	}.Install(t.Context(), "python"))(t)
	cmd := exec.CommandContext(t.Context(), python, "-I", "render.py")
	cmd.Env = append(os.Environ(), "HF_HUB_OFFLINE=1", "TRANSFORMERS_VERBOSITY=error")
	cmd.Stderr = t.Output()
	requests, answers := must.Have(cmd.StdinPipe())(t), json.NewDecoder(must.Have(cmd.StdoutPipe())(t))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // killed by the context
	return func(t *testing.T, folder, request string) (a answer) {
		t.Helper()
		var line bytes.Buffer
		if err := json.Compact(&line, []byte(must.Have(sjson.Set(request, "folder", folder))(t))); err != nil {
			t.Fatal(err)
		}
		must.Have(requests.Write(append(line.Bytes(), '\n')))(t)
		if err := answers.Decode(&a); err != nil {
			t.Fatal(err)
		}
		return a
	}
}

func TestTransformers(t *testing.T) {
	t.Parallel()
	reference := startTransformers(t)

	t.Run("language", func(t *testing.T) {
		const cases = "../../../tokenizer/chat/testdata/language"
		folder := must.Have(testbed.TokenizerDir(t.Context(), "mistral7b"))(t)
		request := string(must.Have(os.ReadFile(cases + ".json"))(t))
		for line := range strings.SplitSeq(string(must.Have(os.ReadFile(cases+".txt"))(t)), "\n") {
			source, want, ok := strings.Cut(strings.ReplaceAll(line, "⏎", "\n"), " => ")
			if !ok {
				continue
			}
			got := reference(t, folder, must.Have(sjson.Set(request, "template", source))(t))
			if failed := got.Error != ""; failed != (want == "!") || !failed && got.Text != want {
				t.Errorf("%s\ntransformers gives %q %s", line, got.Text, got.Error)
			}
		}
	})

	// The copies of mistral7b and gpt-oss come without a template, and llama3's has no tools.
	for _, m := range []model{
		{family: "mistral7b", template: "Ministral-3-14B-Instruct-2512-Q4_0", readsParts: true},
		{family: "mistral7b", template: "Mistral-Medium-3.5-128B-GGUF", readsParts: true},
		{family: "llama3", ignoresTools: true},
		{family: "llama3", template: "Llama-3.2-1B-Instruct-GGUF"},
		{family: "qwen3"},
		{family: "qwen3", template: "Qwen3.5-35B-A3B-Q8_0", readsParts: true},
		{family: "qwen3", template: "GLM-5.2", readsParts: true},
		{family: "qwen3", template: "NVIDIA-Nemotron-3-Super"},
		{family: "mistral-nemo"},
		{family: "gemma3", readsParts: true, ignoresTools: true},
		{family: "gemma3", template: "gemma-4-26B-A4B-it-UD-Q8_K_XL", readsParts: true},
		{family: "deepseek-v3", ignoresTools: true},
		{family: "deepseek-v3", template: "DeepSeek-V4-Flash"},
		{family: "gpt-oss", template: "gpt-oss-20b-Q8_0"},
	} {
		t.Run(path.Join(m.family, m.template), func(t *testing.T) { m.compare(t, reference) })
	}
}

// model is a family's tokenizer, with its own template or a published one.
type model struct {
	family, template         string
	readsParts, ignoresTools bool
}

func (m model) compare(t *testing.T, reference renderer) {
	folder := must.Have(testbed.TokenizerDir(t.Context(), m.family))(t)
	counter := must.Have(tokenizer.FromJSON(must.Have(os.ReadFile(filepath.Join(folder, "tokenizer.json")))(t)))(t)
	source := publishedTemplate(t, m.template)
	template := must.Have(chat.FromConfig(must.Have(os.ReadFile(filepath.Join(folder, "tokenizer_config.json")))(t), source))(t)
	for _, c := range conversations() {
		want := reference(t, folder, must.Have(sjson.Set(c.asEngine(!m.readsParts), "template", string(source)))(t))
		got, err := template.Render(c.parse(t))
		if err != nil || want.Error != "" {
			if err == nil || !strings.HasPrefix(want.Error, "TemplateError") {
				t.Errorf("%s: got the error %v; transformers gives %q", c.name, err, want.Error)
			}
			continue
		}
		if diff := cmp.Diff(want, answer{Text: got.Text, Count: must.Have(counter.Count(got.Text, false))(t)}); diff != "" {
			t.Errorf("%s (-transformers +ours):\n%s", c.name, diff)
		}
		if (len(got.Inexact) > 0) != (c.hasTools && m.ignoresTools) {
			t.Errorf("%s: Inexact is %q", c.name, got.Inexact)
		}
	}
}
