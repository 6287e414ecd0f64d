//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

const countSamples = `{"text":"Explain how the interpreter evaluates an expression."}
{"text":"naïve café, 東京 😀\n\tdone"}
{"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Why is the sky blue?"}]}
`

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func tinyFile(t *testing.T) string {
	t.Helper()
	path, err := testbed.Tiny.File(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// countedIDs returns the ids of each sample, which must all come from source.
func countedIDs(t *testing.T, env []string, source string, flags ...string) (ids []string) {
	t.Helper()
	args := append([]string{"count", writeFile(t, "samples.jsonl", countSamples), "--jsonl", "--json", "--ids"}, flags...)
	for line := range strings.Lines(harness.Run(t, env, harness.Binary(), args...).WantExit(t, 0).Stdout) {
		if got := gjson.Get(line, "source").Str; got != source {
			t.Errorf("want a count from the %s: %s", source, line)
		}
		ids = append(ids, gjson.Get(line, "ids").Raw)
	}
	if len(ids) != strings.Count(countSamples, "\n") {
		t.Fatalf("got %d counts", len(ids))
	}
	return ids
}

func TestEngineAndGGUFGiveTheSameIDs(t *testing.T) {
	engine := countedIDs(t, nil, "server", "--url", harness.StartLlama(t, testbed.Tiny))
	if diff := cmp.Diff(engine, countedIDs(t, nil, "tokenizer", "--tokenizer", tinyFile(t))); diff != "" {
		t.Errorf("(-engine +GGUF):\n%s", diff)
	}
}

// The config's repository cannot be had, since the Hub is off, so its copy in S3 is used.
func TestWaterfallEndsInS3(t *testing.T) {
	s3, err := testbed.StartS3(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer s3.Stop()
	vocabulary, err := os.ReadFile(filepath.Join(filepath.Dir(tinyFile(t)), "tokenizer.json"))
	if err != nil {
		t.Fatal(err)
	}
	const chatML = `{"chat_template":"{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n{{ '' }}"}`
	for name, content := range map[string][]byte{"tokenizer.json": vocabulary, "tokenizer_config.json": []byte(chatML)} {
		if err := s3.Put(t.Context(), "models", "tiny/"+name, content); err != nil {
			t.Fatal(err)
		}
	}
	config := writeFile(t, "config.yaml", "models:\n  sim:\n    tokenizer: example/absent\n    s3: s3://models/tiny\n")
	env := append(s3.Environ(), "HF_HUB_OFFLINE=1")

	url := harness.StartSim(t, "--omit-usage")
	engine := countedIDs(t, nil, "server", "--url", harness.StartLlama(t, testbed.Tiny))
	if diff := cmp.Diff(engine, countedIDs(t, env, "tokenizer", "--url", url, "--config", config)); diff != "" {
		t.Errorf("(-engine +S3):\n%s", diff)
	}
	run := harness.Run(t, env, harness.Binary(), "bench", url, "--config", config, "--json", harness.Lenient, "-n", "3", "--output-tokens", "8").WantExit(t, 0)
	harness.WantText(t, run.Stderr, "s3://models/tiny")
	if got := gjson.Get(run.Stdout, "stages.0.[input_tokens.min,input_tokens.max,input_tokens.source,output_tokens.source]").Raw; got != `[256,256,"tokenizer","tokenizer"]` {
		t.Errorf("got %s", got)
	}
}
