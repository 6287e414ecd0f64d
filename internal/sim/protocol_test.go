package sim

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
)

func TestChatStream(t *testing.T) {
	got := startOnLoopback(t, DefaultConfig()).post(chatPath, ask("Hello, world", 2, true))
	must(t, got.err)
	expect(t, "content type", got.header.Get("Content-Type"), contentTypeEvents)
	expect(t, "events", len(got.events), 6)
	expect(t, "role", got.fromEnd(6, "choices.0.delta"), `{"role":"assistant","content":""}`)
	expect(t, "finish", got.fromEnd(3, "choices.0.finish_reason"), "length")
	expect(t, "usage", got.fromEnd(2, "[choices,usage.prompt_tokens,usage.completion_tokens,usage.total_tokens]"), "[[],11,2,13]")
	expect(t, "end", got.events[5].data, "[DONE]")
	for n := 2; n <= 6; n++ {
		expect(t, "id", got.fromEnd(n, "id"), got.header.Get("X-Request-Id"))
		expect(t, "envelope", got.fromEnd(n, "[object,model]"), `["chat.completion.chunk","sim"]`)
	}
}

func TestStreamedAndWholeAnswersAgree(t *testing.T) {
	r := startOnLoopback(t, DefaultConfig())
	for _, route := range []struct{ stream, whole, text string }{
		{chatPath, chatPath, "choices.0.message.content"},
		{textPath, textPath, "choices.0.text"},
		{streamPath, "/generate", "generated_text"},
		{"/", "/", "0.generated_text"},
	} {
		_, text := r.post(route.stream, ask("a", 500, true)).outputs()
		expect(t, route.whole, r.post(route.whole, ask("a", 500, false)).get(route.text), text)
		expect(t, route.stream+" tokens", len(appendTokens(nil, text)), 500)
	}
}

func TestOpenAICounts(t *testing.T) {
	cfg := DefaultConfig()
	cfg.StopAfter, cfg.ReasoningTokens = 200, 2
	r := startOnLoopback(t, cfg)
	const summary = "[usage.prompt_tokens,usage.completion_tokens,usage.completion_tokens_details.reasoning_tokens,choices.0.finish_reason]"
	for _, test := range []struct{ path, body, want string }{
		{textPath, `{"prompt":"a b"}`, `[2,128,"length"]`},
		{textPath, `{"prompt":["a b"],"max_tokens":300}`, `[2,200,"stop"]`},
		{textPath, `{"prompt":[7],"max_tokens":300,"ignore_eos":true}`, `[1,300,"length"]`},
		{textPath, `{"prompt":[[1,2,3]],"max_tokens":null,"model":"sim"}`, `[3,128,"length"]`},
		{chatPath, `{"messages":[{"content":"a"}],"max_tokens":9,"max_completion_tokens":5}`, `[9,5,2,"length"]`},
		{chatPath, `{"messages":[{"content":null},{"content":[{"text":"a b"},{"type":"image_url"}]}]}`, `[266,128,2,"length"]`},
	} {
		expect(t, test.body, r.post(test.path, test.body).get(summary), test.want)
	}
}

func TestUsageIsLeftOut(t *testing.T) {
	unasked := startOnLoopback(t, DefaultConfig()).post(textPath, `{"prompt":"a","stream":true}`)
	cfg := DefaultConfig()
	cfg.OmitUsage = true
	r := startOnLoopback(t, cfg)
	for _, got := range []reply{unasked, r.post(chatPath, ask("a", 2, true)), r.post(chatPath, ask("a", 2, false))} {
		expect(t, "status", got.status, http.StatusOK)
		expect(t, "has usage", strings.Contains(got.body, "usage"), false)
	}
}

func TestTGI(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := steadyConfig()
		cfg.StopAfter = 3
		r := startInMemory(t, cfg)

		stream := r.post(streamPath, ask("é b", 9, true))
		_, text := stream.outputs()
		expect(t, "early event", stream.fromEnd(2, "[index,generated_text,details]"), "[2,null,null]")
		expect(t, "whole text", stream.fromEnd(1, "generated_text"), text)
		expect(t, "details", stream.fromEnd(1, "details"), `{"finish_reason":"eos_token","generated_tokens":3,"input_length":2,"seed":null}`)
		expect(t, "characters", stream.header.Get("X-Compute-Characters"), "3")
		expect(t, "count on a stream", stream.header.Get("X-Prompt-Tokens"), "")

		whole := r.post("/generate", ask("é b", 2, false))
		expect(t, "details", whole.get("details.[finish_reason,generated_tokens,tokens.#,prefill]"), `["length",2,2,[]]`)
		for name, want := range map[string]string{
			"X-Prompt-Tokens": "2", "X-Generated-Tokens": "2", "X-Total-Time": "220", "X-Validation-Time": "0",
			"X-Queue-Time": "0", "X-Inference-Time": "220", "X-Time-Per-Token": "110", "X-Compute-Time": "0.22",
		} {
			expect(t, name, whole.header.Get(name), want)
		}

		expect(t, "echo", r.post("/", `{"inputs":"é b"}`).body, `[{"generated_text":"é b`+text+`"}]`)
		expect(t, "details unasked", r.post(streamPath, `{"inputs":"a"}`).fromEnd(1, "[details]"), "[null]")
	})
}

func TestTGIOverload(t *testing.T) {
	for path, status := range map[string]int{"/generate": http.StatusTooManyRequests, streamPath: http.StatusOK} {
		synctest.Test(t, func(t *testing.T) {
			cfg := steadyConfig()
			cfg.MaxBatch, cfg.MaxQueue = 1, 1
			body := ask("a", 1, false)
			got := startInMemory(t, cfg).postAll(ms, path, body, body, body)[2]
			expect(t, path, got.status, status)
			expect(t, path, got.get("error_type"), "overloaded")
		})
	}
}

func TestBadRequests(t *testing.T) {
	cfg := DefaultConfig()
	cfg.ContextTokens = 100
	r := startOnLoopback(t, cfg)
	for _, test := range []struct {
		path, body string
		status     int
		holds      string
	}{
		{chatPath, `{oops`, 400, "not valid JSON"},
		{chatPath, `[]`, 400, "must be a JSON object"},
		{chatPath, `{"messages":"hi"}`, 400, "field messages cannot hold a JSON string"},
		{chatPath, `{"max_tokens":"9"}`, 400, "field max_tokens cannot"},
		{chatPath, `{}`, 400, "at least one message"},
		{chatPath, `{"messages":[{"content":1}]}`, 400, "messages[0].content"},
		{chatPath, `{"model":"other"}`, 404, `"code":"model_not_found"`},
		{chatPath, `{"max_completion_tokens":0}`, 400, "max_completion_tokens is 0"},
		{textPath, `{"prompt":" "}`, 400, "empty"},
		{textPath, `{"prompt":["a","b"]}`, 400, "one text"},
		{textPath, `{"prompt":"a","n":2}`, 400, "n is 2"},
		{textPath, `{"prompt":"a","stream_options":{}}`, 400, "needs stream"},
		{textPath, ask("a", 100, true), 400, "context_length_exceeded"},
		{textPath, ask("a", 1<<30, true), 400, "the limit is"},
		{"/generate", `{oops`, 422, `"error_type":"validation"`},
		{"/generate", `{"inputs":"a","parameters":{"temperature":0}}`, 422, "temperature"},
		{"/generate", `{"inputs":"a","parameters":{"top_p":1}}`, 422, "top_p"},
		{streamPath, `{"inputs":"a","parameters":{"best_of":2}}`, 200, `data: {"error":"best_of`},
		{"/", `{"inputs":"","stream":true}`, 200, `data: {"error":`},
		{"/info", ``, 404, "no route"},
	} {
		got := r.post(test.path, test.body)
		if got.status != test.status || !strings.Contains(got.body, test.holds) {
			t.Errorf("%s %s: got %d %s", test.path, test.body, got.status, got.body)
		}
	}
	expect(t, "default length in a small context", r.post(textPath, `{"prompt":"a"}`).get("usage.completion_tokens"), "99")
}
