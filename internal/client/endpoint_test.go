package client

import (
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/tgi"
)

func parse(text string) (Endpoint, error) {
	return ParseEndpoint(text, []wire.Protocol{openai.Completions{}, openai.Chat{}, tgi.Protocol{}})
}

func TestParseEndpoint(t *testing.T) {
	for _, test := range []struct{ typed, root, api, protocol string }{
		{"http://127.0.0.1:8080", "http://127.0.0.1:8080", "/v1", ""},
		{" localhost:8080/ \n", "http://localhost:8080", "/v1", ""},
		{":8080", "http://127.0.0.1:8080", "/v1", ""},
		{"[::1]:8080", "http://[::1]:8080", "/v1", ""},
		{"10.0.0.5", "http://10.0.0.5", "/v1", ""},
		{"gpu1", "http://gpu1", "/v1", ""},
		{"llm.default.svc", "http://llm.default.svc", "/v1", ""},
		{"api.example.com/v1", "https://api.example.com", "/v1", ""},
		{"api.example.com:8000", "http://api.example.com:8000", "/v1", ""},
		{"grpc://gpu1:8001", "http://gpu1:8001", "/v1", ""},
		{"grpcs://gpu1:8001", "https://gpu1:8001", "/v1", ""},
		{"gpu1:443", "https://gpu1:443", "/v1", ""},
		{"HTTP://h/v1/#top", "http://h", "/v1", ""},
		{"http://h/v1/models", "http://h", "/v1", ""},
		{"http://h/openai", "http://h/openai", "/v1", ""},
		{"http://h/api/v4", "http://h/api", "/v4", ""},
		{"http://h/v1beta/openai/", "http://h/v1beta/openai", "", ""},
		{"http://h/v1/chat/completions", "http://h", "/v1", "openai-chat"},
		{"http://h/chat/completions", "http://h", "", "openai-chat"},
		{"http://h/llm/v1/completions/", "http://h/llm", "/v1", "openai-completions"},
		{"http://h/generate_stream", "http://h", "/v1", "tgi"},
		{"http://h/v2/generate", "http://h/v2", "", "tgi"},
	} {
		e, err := parse(test.typed)
		if err != nil {
			t.Errorf("%q: %v", test.typed, err)
			continue
		}
		got := []string{e.url(wire.Call{Route: wire.Route{Path: "/x"}}), e.url(wire.Call{Route: wire.Route{Path: "/x", Versioned: true}}), ""}
		if e.Protocols != nil {
			got[2] = e.Protocols[0].Traits().Name
		}
		if diff := cmp.Diff([]string{test.root + "/x", test.root + test.api + "/x", test.protocol}, got); diff != "" {
			t.Errorf("%q (-want +got):\n%s", test.typed, diff)
		}
	}
}

func TestParseEndpointRefuses(t *testing.T) {
	for typed, want := range map[string]string{
		"": "no host", "http://": "no host", "/v1": "no host", "ftp://h": "scheme", "http:/h": "two slashes",
		"h:0": "port", "h:65536": "port", "h:port": "not valid", "my host": "not valid", "http://[::1": "not valid", "h]": "not valid",
		"h/v1/rerank": "speak /v1/rerank:", "h/CANARY/v1/audio/transcriptions/": "speak /v1/audio/transcriptions:", "h/api/embed": "speak /api/embed:",
		"h/v1/messages/count_tokens": "count_tokens", "h/v1beta/models/m:generateContent": ":generateContent",
	} {
		_, err := parse(typed + "?key=CANARY")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%q: got %v, want %q", typed, err, want)
		}
	}
}

func TestAPrefixMayBeNamedLikeAForeignRoute(t *testing.T) {
	for _, typed := range []string{"h/embed/v1", "h/score/v1/chat/completions", "h/my-rerank", "h/api/chat", "rerank:8000"} {
		if _, err := parse(typed); err != nil {
			t.Errorf("%q: %v", typed, err)
		}
	}
}

func TestEndpointFacts(t *testing.T) {
	type facts struct {
		Shown, Address string
		Private, User  bool
	}
	for typed, want := range map[string]facts{
		"https://ann:pw@h/v1?key=abc&bare": {"https://h?***&key=***", "h:443", true, true},
		"h?next=http://x":                  {"http://h?next=***", "h:80", false, false},
		"LOCALHOST:1":                      {"http://LOCALHOST:1", "LOCALHOST:1", true, false},
		"[::1]":                            {"http://[::1]", "[::1]:80", true, false},
		"http://127.0.0.1.example.com":     {"http://127.0.0.1.example.com", "127.0.0.1.example.com:80", false, false},
	} {
		e, err := parse(typed)
		if got := (facts{e.String(), e.Address(), e.Private(), e.HasUser()}); err != nil || got != want {
			t.Errorf("%q: got %+v, %v; want %+v", typed, got, err, want)
		}
	}
}

func FuzzParseEndpoint(f *testing.F) {
	for _, seed := range []string{":80", "a.b/v1/", "https://u:p@[::1]:1/v1/chat/completions?k=v&w#x", "h/generate", "h/a%20b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		e, err := parse(typed)
		if err != nil {
			return
		}
		if host, _, err := net.SplitHostPort(e.Address()); err != nil || host == "" {
			t.Errorf("the address is %q: %v", e.Address(), err)
		}
		u, err := url.Parse(e.url(wire.Call{Route: wire.Route{Path: "/models", Versioned: true}}))
		if err != nil || u.Host != e.base.Host || u.User != nil || !strings.HasSuffix(u.Path, "/models") {
			t.Errorf("the URL is %v: %v", u, err)
		}
	})
}
