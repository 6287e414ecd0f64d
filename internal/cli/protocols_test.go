package cli_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestEveryProtocolStreamedAndWhole(t *testing.T) {
	url := startSim(t)
	for _, protocol := range []string{
		"openai-chat", "openai-completions", "openai-responses", "anthropic", "tgi", "sglang", "llamacpp",
		"ollama-chat", "ollama-generate", "triton-grpc", "triton-http", "llm-engine",
	} {
		t.Run(protocol, func(t *testing.T) {
			common := []string{"protocol", quote(protocol), "model", `"sim"`, "requests.ok", "3", "e2e_ms.count", "3",
				"output_tokens.total", "60", "output_tokens.source", `"server"`}
			streamed := bench(t, url, "--protocol", protocol).healthy().has(common...).has("ttft_ms.count", "3")
			// A busy machine may make sim send in lumps. The benchmark package checks each protocol's TPOT under a fake clock.
			if streamed.stage("tpot_ms.count").Int() != 3 {
				streamed.finds("tokens_held_back", "note")
			}
			bench(t, url, "--protocol", protocol, "--no-stream").healthy().has(common...).
				has("ttft_ms", "null", "tpot_ms", "null", "itl_ms", "null", "stream", "false")
		})
	}
}

func TestURLsAsPeopleTypeThem(t *testing.T) {
	url := startSim(t)
	bare := strings.TrimPrefix(url, "http://")
	for _, tc := range []struct{ url, route, protocol string }{
		{url: bare, protocol: "openai-chat"},
		{url: strings.TrimPrefix(bare, "127.0.0.1"), protocol: "openai-chat"},
		{url: url + "/", protocol: "openai-chat"},
		{url: url + "/v1", protocol: "openai-chat"},
		{url: bare + "/v1/", protocol: "openai-chat"},
		{url: url + "/v1/chat/completions", protocol: "openai-chat"},
		{url: url + "/v1/completions", protocol: "openai-completions"},
		{url: url + "/generate_stream", protocol: "tgi"},
		{url: url + "/generate", protocol: "tgi"},
		{url: url + "/v1/messages", protocol: "anthropic"},
		{url: url + "/completion", protocol: "llamacpp"},
		{url: url + "/api/generate", protocol: "ollama-generate"},
		{url: url + "/v2/models/sim/generate_stream", protocol: "triton-http"},
		{url: url + "/v1/llm/completions-stream", protocol: "llm-engine"},
		{url: "grpc://" + bare, protocol: "triton-grpc"},
		{url, "/v1/chat/completions", "openai-chat"},
		{url, "/v1/completions", "openai-completions"},
		{url, "/generate_stream", "tgi"},
	} {
		t.Run(strings.ReplaceAll(tc.url, bare, "HOST")+" "+tc.route, func(t *testing.T) {
			bench(t, tc.url, "--route", tc.route).healthy().has("protocol", quote(tc.protocol), "ttft_ms.count", "3")
		})
	}
}

func TestAPrefixAndAQueryAreKept(t *testing.T) {
	m := new(mock).start(t)
	bench(t, m.url+"/team/v1?api-version=2026").healthy()
	if got, want := m.last(t).RequestURI, "/team/v1/chat/completions?api-version=2026"; got != want {
		t.Errorf("posted to %s, want %s", got, want)
	}
}

func TestTGIAtTheRoot(t *testing.T) {
	for name, tc := range map[string]struct {
		flags  []string
		misses int
	}{"by fallback": {nil, 1}, "by --route": {[]string{"--route", "/"}, 0}} {
		t.Run(name, func(t *testing.T) {
			m := (&mock{
				models: []string{},
				pages:  map[string]string{"/info": `{"router":"text-generation-router","version":"3.3.0","model_id":"org/model"}`},
				answer: func(c *call) {
					if c.URL.Path != "/" {
						http.NotFound(c.w, c.Request)
						return
					}
					c.event(`{"token":{"text":"a"}}`)
					c.event(`{"token":{"text":"b"},"generated_text":"ab","details":{"finish_reason":"length","generated_tokens":%d,"input_length":%d}}`,
						c.output, c.input)
				},
			}).start(t)
			bench(t, m.url, tc.flags...).healthy().exits(0, "TGI 3.3.0").has("protocol", `"tgi"`, "model", `"org/model"`, "ttft_ms.count", "3")
			misses := 0
			for _, c := range m.posts() {
				if c.URL.Path != "/" {
					misses++
				}
			}
			if misses != tc.misses {
				t.Errorf("%d requests went to another route, want %d", misses, tc.misses)
			}
		})
	}
}

func TestChoosingAModel(t *testing.T) {
	several := []string{"alpha", "beta"}
	t.Run("several and no choice", func(t *testing.T) {
		m := (&mock{models: several}).start(t)
		bench(t, m.url).exits(2, "-m", "\n  alpha\n  beta").leavesNoFolder()
		m.sawNoPost(t)
	})
	t.Run("one of several", func(t *testing.T) {
		m := (&mock{models: several}).start(t)
		bench(t, m.url, "-m", "beta").healthy().has("model", `"beta"`)
		hasJSON(t, m.last(t).body, "model", `"beta"`)
	})
	t.Run("unknown", func(t *testing.T) {
		bench(t, startSim(t), "-m", "gamma").exits(2, `no model "gamma"`, "-m", "\n  sim").leavesNoFolder()
	})
	t.Run("unknown to an engine that would answer anyway", func(t *testing.T) {
		m := (&mock{owner: "llamacpp"}).start(t)
		bench(t, m.url, "-m", "gamma").exits(2, `no model "gamma"`)
		m.sawNoPost(t)
	})
	t.Run("unlisted but served", func(t *testing.T) {
		bench(t, new(mock).start(t).url, "-m", "gamma").healthy()
	})
	t.Run("unlisted and refused for another cause", func(t *testing.T) {
		m := (&mock{answer: refusing(http.StatusBadRequest, "this model's maximum context length is 8")}).start(t)
		lacks(t, bench(t, m.url, "-m", "gamma").exits(1, "Lower --input-tokens").stderr, "no model")
	})
	t.Run("none listed and one needed", func(t *testing.T) {
		m := (&mock{models: []string{}, answer: refusing(http.StatusBadRequest, "model is required")}).start(t)
		bench(t, m.url).exits(2, "model is required", "name one with -m")
	})
}
