//go:build interop

package store_test

import (
	"os/exec"
	"testing"

	"tokenmeter/test/testbed"
)

func TestHub(t *testing.T) {
	setEnv(t, nil)
	if n, _ := wantModel(t, gpt2, "downloaded").Tokenizer.Count("Hello, world!", false); n != 4 {
		t.Errorf("got %d tokens, want 4", n)
	}
	wantModel(t, gpt2+"@"+gpt2Commit, "downloaded")
	wantFailure(t, "openai-community/no-such-model", "does not exist")
	wantEmpty(t, "HF_HOME")

	t.Setenv("HF_HUB_OFFLINE", "1")
	wantModel(t, gpt2, "the disk cache")
	wantModel(t, gpt2+"@"+gpt2Commit, "the disk cache")
	wantFailure(t, "distilbert/distilgpt2", "HF_HUB_OFFLINE")
}

func TestFilesThatHuggingFaceHubCached(t *testing.T) {
	python, err := testbed.Python(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	setEnv(t, map[string]string{"HF_HUB_DISABLE_TELEMETRY": "1"})
	const script = `import sys, huggingface_hub
for name in "tokenizer.json", "tokenizer_config.json":
    huggingface_hub.hf_hub_download(sys.argv[1], name)`
	if err := testbed.Run(exec.CommandContext(t.Context(), python, "-I", "-c", script, gpt2)); err != nil {
		t.Fatal(err)
	}
	wantModel(t, gpt2, "the Hub cache")
	t.Setenv("HF_HUB_OFFLINE", "1")
	wantModel(t, gpt2, "the Hub cache")
	wantEmpty(t, "TOKENMETER_CACHE_DIR")
}
