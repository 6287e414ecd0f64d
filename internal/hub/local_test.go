package hub

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"tokenmeter/tokenizer/chat"
)

func TestWhichTemplateIsUsed(t *testing.T) {
	const bos = "{{ bos_token }}"
	for want, contents := range map[string]map[string]string{
		"from the config": {configFile: tinyConfig, templateJSONFile: `{"chat_template": "older"}`},
		"from jinja":      {configFile: tinyConfig, templateFile: "from jinja"},
		"alone":           {templateFile: "alone"},
		"<json>":          {configFile: `{"bos_token": "<json>"}`, templateJSONFile: `{"chat_template": "` + bos + `"}`},
		"<map>":           {configFile: `{"bos_token": "<old>"}`, templateFile: bos, specialTokensFile: `{"bos_token": {"content": "<map>"}}`},
		"<new>":           {configFile: `{"bos_token": "<new>", "added_tokens_decoder": {}}`, templateFile: bos, specialTokensFile: `{"bos_token": "<map>"}`},
	} {
		contents[tokenizerFile] = tinyTokenizer
		model := mustLoad(t, newStore(t, nil, Options{}), writeFiles(t, t.TempDir(), contents), originLocal)
		wantRendering(t, model, want)
	}
}

func wantRendering(t *testing.T, model *Model, want string) {
	t.Helper()
	if model.Template == nil {
		t.Fatalf("no template, want %q: %v", want, model.TemplateErr)
	}
	if got, err := model.Template.Render(chat.Conversation{Messages: []byte(`[{"role": "user", "content": "hi"}]`)}); got.Text != want || err != nil {
		t.Errorf("the template gives %q (%v), want %q", got.Text, err, want)
	}
}

func TestAFileOfAnyNameFindsItsConfig(t *testing.T) {
	dir := writeFiles(t, t.TempDir(), map[string]string{"mine.bin": tinyTokenizer, configFile: tinyConfig})
	wantRendering(t, mustLoad(t, newStore(t, nil, Options{}), filepath.Join(dir, "mine.bin"), originLocal), "from the config")
}

func TestABadTemplateLeavesTheTokenizer(t *testing.T) {
	s := newStore(t, nil, Options{})
	for name, content := range map[string]string{configFile: `{"cut`, templateFile: "{% if", templateJSONFile: lfsPointer} {
		dir := writeFiles(t, t.TempDir(), map[string]string{tokenizerFile: tinyTokenizer, name: content})
		if err := mustLoad(t, s, dir, originLocal).TemplateErr; err == nil || errors.Is(err, chat.ErrNoTemplate) {
			t.Errorf("a bad %s gives %v, want its own error", name, err)
		}
	}
	dir := writeFiles(t, t.TempDir(), map[string]string{tokenizerFile: tinyTokenizer})
	if err := mustLoad(t, s, dir, originLocal).TemplateErr; !errors.Is(err, chat.ErrNoTemplate) {
		t.Errorf("no template gives %v", err)
	}
}

func TestBadFolders(t *testing.T) {
	s := newStore(t, nil, Options{})
	for want, contents := range map[string]map[string]string{
		"no tokenizer.json": {"tokenizer.model": "x"},
		"several GGUF":      {"a.gguf": "", "b.gguf": ""},
		"a.gguf is a Git":   {"a.gguf": lfsPointer},
		"GGUF":              {"a.gguf": "GGUF" + "\xff\xff"},
		"git lfs pull":      {tokenizerFile: lfsPointer},
		"cut short":         {tokenizerFile: tinyTokenizer[:90]},
		"not a regular":     {tokenizerFile + "/x": ""},
	} {
		mustFail(t, s, writeFiles(t, t.TempDir(), contents), want)
	}
}

func TestWeightsAreNotReadAsATokenizer(t *testing.T) {
	path := filepath.Join(writeFiles(t, t.TempDir(), map[string]string{"weights": ""}), "weights")
	if err := os.Truncate(path, maxTokenizerBytes+1); err != nil {
		t.Fatal(err)
	}
	mustFail(t, newStore(t, nil, Options{}), path, "limit of 128 MiB")
}

func TestBuiltin(t *testing.T) {
	model, err := newStore(t, nil, Options{}).Load(t.Context(), mustParse(t, "cl100k"))
	if err != nil {
		t.Fatal(err)
	}
	if n, err := model.Tokenizer.Count("hello world", false); n != 2 || err != nil {
		t.Errorf("got %d tokens (%v), want 2", n, err)
	}
}
