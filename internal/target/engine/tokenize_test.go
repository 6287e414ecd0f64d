package engine

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"tokenmeter/internal/client"
)

// A tokenizeMock answers a path and a request, or returns "" for a 404. In each, a
// text is the token 7 after the BOS 1, and a conversation is three tokens.
type tokenizeMock func(path string, request gjson.Result) string

func (m tokenizeMock) start(t *testing.T) *client.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if answer := m(r.URL.Path, gjson.ParseBytes(body)); answer != "" {
			_, _ = io.WriteString(w, answer)
		} else {
			http.Error(w, "no such route for "+r.Header.Get("Authorization"), http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	endpoint, err := client.ParseEndpoint(server.URL, nil)
	if err != nil {
		t.Fatal(err)
	}
	return client.NewServer(endpoint, client.Access{APIKey: key})
}

func when(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func TestTokenizeDialects(t *testing.T) {
	for name, mock := range map[string]tokenizeMock{
		"vLLM": func(path string, r gjson.Result) string {
			text := when(r.Get("add_special_tokens").Bool(), `{"tokens":[1,7]}`, `{"tokens":[7]}`)
			return when(path == "/tokenize" && r.Get("model").Str == "m", when(r.Get("messages").Exists(), `{"tokens":[1,2,3]}`, text), "")
		},
		"llama.cpp": func(path string, r gjson.Result) string {
			switch {
			case path == "/apply-template":
				return `{"prompt":"rendered"}`
			case !r.Get("content").Exists():
				return `{"tokens":[]}`
			case r.Get("content").Str == "rendered":
				return `{"tokens":[1,2,3]}`
			}
			return `{"tokens":[` + when(r.Get("add_special").Bool(), `{"id":1,"piece":"<s>"},`, "") + `{"id":7,"piece":[226,130]}]}`
		},
		"TGI": func(path string, r gjson.Result) string {
			return when(path == "/chat_tokenize", `{"tokenize_response":[{"id":1},{"id":2},{"id":3}]}`,
				when(r.Get("inputs").Exists(), `[{"id":1,"text":"","start":0,"stop":0},{"id":7,"text":"Hi","start":0,"stop":2}]`, `{"error":"no inputs"}`))
		},
		"llama-cpp-python": func(path string, r gjson.Result) string {
			return when(path == "/extras/tokenize", when(r.Get("input").Str == "", `{"tokens":[1]}`, `{"tokens":[1,7]}`), "")
		},
	} {
		// Behind a gateway an engine is unknown, and its route must be found by trial.
		for _, engine := range []Engine{{Name: name}, {}} {
			t.Run(name+" known as "+engine.Name, func(t *testing.T) {
				route, err := FindTokenizer(t.Context(), mock.start(t), engine, "m")
				if err != nil {
					t.Fatal(err)
				}
				special, _ := route.Text(t.Context(), "Hi", true)
				bare, _ := route.Text(t.Context(), "Hi", false)
				chat, err := route.Chat(t.Context(), Chat{Messages: []byte(`[]`)})
				want := [][]int32{{1, 7}, {7}, {1, 2, 3}}
				if name == "llama-cpp-python" && err != nil {
					want[2] = nil
				}
				if diff := cmp.Diff(want, [][]int32{special.IDs, bare.IDs, chat.IDs}); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		}
	}
}

func TestARouteMustProveItself(t *testing.T) {
	for _, answer := range []string{"", `{"tokens":[]}`, `{"tokens":["a"]}`, `{"tokens":[-1]}`, "<html>", `{"choices":[]}`} {
		server := tokenizeMock(func(string, gjson.Result) string { return answer }).start(t)
		for _, engine := range []Engine{{}, {Name: "vLLM"}} {
			if _, err := FindTokenizer(t.Context(), server, engine, "m"); err == nil || strings.Contains(err.Error(), key) {
				t.Errorf("%q from %q: got %v", answer, engine.Name, err)
			}
		}
	}
}

func TestAnEngineWithNoRouteIsNotAsked(t *testing.T) {
	server := tokenizeMock(func(path string, _ gjson.Result) string { t.Error("asked for", path); return "" }).start(t)
	if _, err := FindTokenizer(t.Context(), server, Engine{Name: "Ollama"}, "m"); err == nil {
		t.Error("found a route")
	}
}
