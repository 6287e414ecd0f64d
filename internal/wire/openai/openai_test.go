package openai_test

import (
	"net/http"
	"slices"
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
)

const limitRefusal = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."

func TestEncode(t *testing.T) {
	plain := wire.Request{Model: "m", Prompt: "a \"b\"\n", MaxTokens: 5}
	forced := wire.Request{Model: "m", Prompt: "a", MaxTokens: 5, Stream: true, ForceLength: true}
	adapted, _ := openai.Chat{}.Adapt(http.StatusBadRequest, limitRefusal)
	for _, c := range []struct {
		protocol   wire.Protocol
		request    wire.Request
		path, body string
	}{
		{openai.Chat{}, plain, "/chat/completions", `{"model":"m","messages":[{"role":"user","content":"a \"b\"\n"}],"max_tokens":5,"stream":false}`},
		{openai.Chat{}, forced, "/chat/completions",
			`{"model":"m","messages":[{"role":"user","content":"a"}],"max_tokens":5,"ignore_eos":true,"stream":true,"stream_options":{"include_usage":true}}`},
		{adapted, plain, "/chat/completions", `{"model":"m","messages":[{"role":"user","content":"a \"b\"\n"}],"max_completion_tokens":5,"stream":false}`},
		{openai.Completions{}, plain, "/completions", `{"model":"m","prompt":"a \"b\"\n","max_tokens":5,"stream":false}`},
		{openai.Completions{}, forced, "/completions",
			`{"model":"m","prompt":"a","max_tokens":5,"ignore_eos":true,"stream":true,"stream_options":{"include_usage":true}}`},
	} {
		call, err := c.protocol.Encode(c.request)
		if err != nil || call.Route != (wire.Route{Path: c.path, Versioned: true}) || string(call.Body) != c.body {
			t.Errorf("got %+v %s, %v\nwant %s %s", call.Route, call.Body, err, c.path, c.body)
		}
		if traits := c.protocol.Traits(); !slices.Contains(traits.Routes, call.Route) {
			t.Errorf("%s does not list its route %+v", traits.Name, call.Route)
		}
	}
}

func TestAdaptOnlyOnceAndOnlyToTheLimitRefusal(t *testing.T) {
	adapted, ok := openai.Chat{}.Adapt(http.StatusBadRequest, limitRefusal)
	if !ok {
		t.Fatal("did not adapt")
	}
	if _, ok := adapted.(wire.Adapter).Adapt(http.StatusBadRequest, limitRefusal); ok {
		t.Error("adapted twice, which would never end")
	}
	if _, ok := (openai.Chat{}).Adapt(http.StatusInternalServerError, limitRefusal); ok {
		t.Error("adapted to a server's fault")
	}
}
