package hub

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	tinyTokenizer = `{"version": "1.0", "added_tokens": [], "normalizer": null,
		"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true},
		"post_processor": null, "decoder": {"type": "ByteLevel"},
		"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}}`
	tinyConfig = `{"added_tokens_decoder": {}, "chat_template": "from the config"}`
	lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
	loginPage  = "\n<!DOCTYPE html><html>Sign in</html>"
	canary     = "hf_CANARY123456"

	firstCommit  = "1111111111111111111111111111111111111111"
	secondCommit = "2222222222222222222222222222222222222222"
)

type env map[string]string

// newStore sees only the given variables, and has a disk cache of its own
// unless they name one.
func newStore(t *testing.T, variables env, options Options) *Store {
	t.Helper()
	all := env{"TOKENMETER_CACHE_DIR": t.TempDir()}
	maps.Copy(all, variables)
	options.getenv = func(name string) string { return all[name] }
	s := New(options)
	t.Cleanup(s.Close)
	return s
}

func mustParse(t *testing.T, text string) Source {
	t.Helper()
	source, err := ParseSource(text)
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func mustLoad(t *testing.T, s *Store, text, origin string) *Model {
	t.Helper()
	model, err := s.Load(t.Context(), mustParse(t, text))
	if err != nil {
		t.Fatal(err)
	}
	if n, err := model.Tokenizer.Count("abab", false); n != 2 || err != nil {
		t.Errorf("abab has %d tokens (%v), want 2", n, err)
	}
	if model.Origin != origin {
		t.Errorf("the origin is %q, want %q", model.Origin, origin)
	}
	if (model.Template == nil) == (model.TemplateErr == nil) {
		t.Errorf("the template is %v and its error %v, want exactly one", model.Template, model.TemplateErr)
	}
	return model
}

func mustFail(t *testing.T, s *Store, text string, words ...string) {
	t.Helper()
	_, err := s.Load(t.Context(), mustParse(t, text))
	wantError(t, err, words...)
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error %q lacks %q", err, word)
		}
	}
	if strings.Contains(err.Error(), canary) || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("the error %q holds a secret or an escape", err)
	}
}

func writeFiles(t *testing.T, dir string, contents map[string]string) string {
	t.Helper()
	for name, content := range contents {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func cacheFiles(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "tokenizers", "*"))
	return paths
}

// mock serves files by the last part of the path, as both the Hub and S3 do.
type mock struct {
	mu       sync.Mutex
	commit   string
	files    map[string]string
	faults   map[string]http.HandlerFunc // by file name, or "*" for all
	requests []string
}

func newMock() *mock {
	return &mock{
		commit: firstCommit,
		files:  map[string]string{tokenizerFile: tinyTokenizer, configFile: tinyConfig},
		faults: map[string]http.HandlerFunc{},
	}
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	m.mu.Lock()
	m.requests = append(m.requests, r.Method+" "+r.URL.EscapedPath())
	content, found := m.files[name]
	fault := m.faults["*"]
	if fault == nil && r.Method == http.MethodGet {
		fault = m.faults[name]
	}
	w.Header().Set(commitHeader, m.commit)
	m.mu.Unlock()

	switch {
	case fault != nil:
		fault(w, r)
	case !found:
		w.Header().Set("X-Error-Code", "EntryNotFound")
		w.WriteHeader(http.StatusNotFound)
	default:
		answer(http.StatusOK, content)(w, r)
	}
}

// fail sets or, with nil, clears a fault.
func (m *mock) fail(name string, fault http.HandlerFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults[name] = fault
}

// take returns the requests since it was last called.
func (m *mock) take() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	requests := m.requests
	m.requests = nil
	return requests
}

func (m *mock) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	if got := m.take(); !slices.Equal(got, want) {
		t.Errorf("requests:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func answer(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		if w.Header().Get("Content-Length") == "" {
			w.Header().Set("Content-Length", fmt.Sprint(len(body)))
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func serve(t *testing.T, handler http.Handler) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// inMemory reaches handler without a socket, which would stop a fake clock.
func inMemory(handler http.Handler) transportFunc {
	return func(r *http.Request) (*http.Response, error) {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, r)
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		response := recorder.Result()
		response.Request = r
		return response, nil
	}
}

// storeOver returns a store whose Hub is handler, reached in memory.
func storeOver(t *testing.T, handler http.Handler, variables env, options Options) *Store {
	t.Helper()
	s := newStore(t, variables, options)
	s.hubTransport = inMemory(handler)
	return s
}

func neverReply(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
