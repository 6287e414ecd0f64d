//go:build interop

// Package store_test loads tokenizers from the Hugging Face Hub, from the cache
// that huggingface_hub writes, and from a real S3 server.
package store_test

import (
	"maps"
	"os"
	"strings"
	"testing"

	"tokenmeter/internal/hub"
)

const (
	gpt2       = "openai-community/gpt2"
	gpt2Commit = "607a30d783dfa663caf39e06633721c8d4cfcd7e"
)

// setEnv gives the test empty caches and no token, and then sets variables.
func setEnv(t *testing.T, variables map[string]string) {
	t.Helper()
	home := t.TempDir()
	all := map[string]string{
		"HF_HOME": home, "HF_HUB_CACHE": home + "/hub", "HF_TOKEN": "", "HF_HUB_OFFLINE": "",
		"TOKENMETER_CACHE_DIR": t.TempDir(), "TOKENMETER_CACHE_SIZE": "",
	}
	maps.Copy(all, variables)
	for name, value := range all {
		t.Setenv(name, value)
	}
}

// load uses a new store each time, as a new process would.
func load(t *testing.T, text string) (*hub.Model, error) {
	t.Helper()
	source, err := hub.ParseSource(text)
	if err != nil {
		t.Fatal(err)
	}
	s := hub.New(hub.Options{})
	defer s.Close()
	return s.Load(t.Context(), source)
}

func wantModel(t *testing.T, text, origin string) *hub.Model {
	t.Helper()
	model, err := load(t, text)
	if err != nil {
		t.Fatal(err)
	}
	if n, err := model.Tokenizer.Count("Hello, world!", false); n == 0 || err != nil || model.Origin != origin {
		t.Errorf("%s gave %d tokens (%v) from %q, want some from %q", text, n, err, model.Origin, origin)
	}
	return model
}

func wantFailure(t *testing.T, text, words string) {
	t.Helper()
	if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("%s gave %v, want an error with %q", text, err, words)
	}
}

func wantEmpty(t *testing.T, variable string) {
	t.Helper()
	if written, err := os.ReadDir(os.Getenv(variable)); len(written) > 0 || err != nil {
		t.Errorf("%s holds %v (%v), want nothing", variable, written, err)
	}
}
