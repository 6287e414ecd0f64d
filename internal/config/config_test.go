package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func read(t *testing.T, dir, text string) (File, error) {
	t.Helper()
	path := filepath.Join(dir, "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestRead(t *testing.T) {
	dir := t.TempDir()
	got, err := read(t, dir, "\ufeffmodels:\r\n  house:\r\n    tokenizer: org/repo\r\n    s3: s3://b/p\r\n  7: {tokenizer: ./local}\r\n")
	want := File{Models: map[string]Model{"house": {Tokenizer: "org/repo", S3: "s3://b/p"}, "7": {Tokenizer: filepath.Join(dir, "local")}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v; (-want +got):\n%s", err, diff)
	}
	if got, err := read(t, dir, "# nothing yet\n"); err != nil || got.Models != nil {
		t.Errorf("an empty file gave %+v, %v", got, err)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"models:\n  m:\n    tokeniser: x\n": `line 3: unknown key "tokeniser"`,
		"models:\n  m: org/repo\n":          "line 2: a value of the wrong kind",
		"models:\n  m: {s3: bucket}\n":      "must start with s3://",
		"models:\n  m: {}\n  m: {}\n":       "already defined",
		"models: {}\n---\nmodels: {}\n":     "more than one",
		"models:\n\tm: {}\n":                "line 2",
		strings.Repeat("#", maxSize+1):      "limit of 1 MiB",
	} {
		if _, err := read(t, t.TempDir(), text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "config.yaml") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestEngines(t *testing.T) {
	got, err := read(t, t.TempDir(), `
engines:
  vllm:
    running: my:running{state="a"}
    waiting: &both [my:waiting, 'other{a="b"} * 2']
  house:
    waiting: *both
`)
	both := List{"my:waiting", `other{a="b"} * 2`}
	want := map[string]map[string]List{"vllm": {"running": {`my:running{state="a"}`}, "waiting": both}, "house": {"waiting": both}}
	if diff := cmp.Diff(want, got.Engines); err != nil || diff != "" {
		t.Errorf("error %v; (-want +got):\n%s", err, diff)
	}
	for text, want := range map[string]string{
		"engines:\n  running: [a]\n":                "line 2: a value of the wrong kind",
		"engines:\n  e:\n    running: {a: b}\n":     "line 3: a value of the wrong kind",
		"engines:\n  e:\n    running: [a{b=\"c\"}]": `'OTHER_NAME{LABEL="VALUE"}'`,
	} {
		if _, err := read(t, t.TempDir(), text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
