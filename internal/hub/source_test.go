package hub

import (
	"net/url"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func TestParseSource(t *testing.T) {
	home := writeFiles(t, t.TempDir(), map[string]string{"models/mine/tokenizer.json": "{}"})
	t.Chdir(home)
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	for text, want := range map[string]string{
		"models/mine":               "local models/mine",
		"~/models":                  "local ~/models",
		"hf://models/mine":          "hub models/mine",
		"cl100k":                    "builtin cl100k_base",
		"o200k_base":                "builtin o200k_base",
		"gpt2":                      "hub gpt2",
		"Qwen/Qwen2.5-7B@main":      "hub Qwen/Qwen2.5-7B",
		"a/b@refs/pr/1":             "hub a/b@refs/pr/1",
		"s3://bucket":               "s3 s3://bucket",
		"s3://bucket/a b/c/":        "s3 s3://bucket/a b/c",
		"s3://b-1/a/tokenizer.json": "s3 s3://b-1/a",
		"s3://b-1/tokenizer.json":   "s3 s3://b-1",
	} {
		source := mustParse(t, text)
		if got := string(source.Kind()) + " " + source.String(); got != want {
			t.Errorf("%s is %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"./x", "/x/y", "~/x", "x.json", "a/x.GGUF", "x/", `C:\x`} {
		_, err := ParseSource(text)
		wantError(t, err, "tokenizer path")
	}
	for _, text := range []string{
		"", "a/b/c", "a/b@", "a/b@../c", "a/b@c?d", "a--b", "a b", "hf://", "a/\x1b[2J",
		"s3://", "s3://bucket/../other", "s3://bucket/.", "s3://key:" + canary + "@bucket", "https://" + canary + "@host/x",
	} {
		_, err := ParseSource(text)
		wantError(t, err)
	}
}

func TestAServersNameIsOnlyEverARepository(t *testing.T) {
	t.Chdir(writeFiles(t, t.TempDir(), map[string]string{"models/mine/tokenizer.json": "{}"}))
	if source, err := ModelSource("models/mine"); err != nil || source.Kind() != Hub {
		t.Errorf("got %v, %v, want a Hub source", source, err)
	}
	for _, name := range []string{"gpt2", "cl100k", "../x", "a/..", "a/b..c", "/models/x", "a/b/c", "a/b@c", "a/b:8b", "a/b\n", "a/%2e", "models/x.gguf", "s3://bucket"} {
		_, err := ModelSource(name)
		wantError(t, err, "OWNER/NAME")
	}
}

func FuzzSource(f *testing.F) {
	for _, seed := range []string{"a/b", "hf://a/b@refs/pr/1", "a/../b", "a@./..", "s3://bucket/a/../b", "s3://bucket/a", "a/b%2f"} {
		f.Add(seed)
	}
	endpoint := &url.URL{Scheme: "https", Host: "hub.invalid", Path: "/base"}
	f.Fuzz(func(t *testing.T, text string) {
		typed, _ := ParseSource(text)
		served, err := ModelSource(text)
		if err == nil && (served.kind != Hub || strings.Count(served.String(), "/") != 1) {
			t.Fatalf("a server's %q gave %+v", text, served)
		}
		if key := typed.path + "/x"; typed.kind == S3 && typed.path != "" && path.Clean("/"+key) != "/"+key {
			t.Fatalf("%q gave the key %q", text, key)
		}
		for _, source := range []Source{typed, served} {
			if source.kind != Hub {
				continue
			}
			address, err := url.Parse(fileURL(endpoint, source.name, source.revision, "x"))
			if want := "/base/" + source.name + "/resolve/" + source.revision + "/x"; err != nil ||
				address.Host != endpoint.Host || address.Path != want || path.Clean(want) != want {
				t.Fatalf("%q gave the URL %v (%v)", text, address, err)
			}
			dir := newHubCache("models/"+source.name, func(string) string { return "root" }).dir
			if filepath.Dir(dir) != "root" || path.Clean(source.revision) != source.revision || strings.Contains(source.revision, "..") {
				t.Fatalf("%q leads out of the cache, by %q or %q", text, dir, source.revision)
			}
		}
	})
}
