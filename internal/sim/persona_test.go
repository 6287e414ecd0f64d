package sim

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func posingAs(engine string) Config {
	cfg := steadyConfig()
	cfg.Engine, cfg.ContextTokens = engine, 40
	return cfg
}

// chatWith returns a chat of 10 input tokens, with more fields.
func chatWith(fields string) string { return `{"messages":[{"content":"a b"}],` + fields + `}` }

func TestUnknownEngineListsTheKnown(t *testing.T) {
	expect(t, "error", fmt.Sprint(posingAs("vLLM").Validate()), `unknown engine "vLLM"; choose from `+
		"vllm, sglang, tgi, llama.cpp, ollama, llama-cpp-python, trtllm, groq, cerebras, llm-engine, triton")
}

func TestPersonasIdentifyThemselves(t *testing.T) {
	const owner = "data.0.[id,owned_by,max_model_len,meta.n_ctx,context_window]"
	for _, test := range []struct{ engine, page, fields, want, lacks string }{
		{"vllm", "/v1/models", owner, `["sim","vllm",40]`, sglangPath},
		{"sglang", "/model_info", "model_path", "sim", streamPath},
		{"tgi", "/info", "[router,model_id,max_total_tokens]", `["text-generation-router","sim",40]`, responsesPath},
		{"llama.cpp", "/v1/models", owner, `["sim","llamacpp",40]`, ollamaChatPath},
		{"llama.cpp", "/props", "default_generation_settings.n_ctx", "40", "/"},
		{"ollama", "/api/ps", "models.0.[name,context_length]", `["sim:latest",40]`, "/tokenize"},
		{"llama-cpp-python", "/v1/models", owner, `["sim","me"]`, llamaPath},
		{"trtllm", "/v1/models", owner, `["sim","tensorrt_llm"]`, "/tokenize"},
		{"groq", "/openai/v1/models", owner, `["sim","Groq",40]`, textPath},
		{"cerebras", "/v1/models", owner, `["sim","Cerebras"]`, messagesPath},
		{"llm-engine", "/v1/llm/model-endpoints", "model_endpoints.#.name", `["sim"]`, chatPath},
		{"triton", "/v2", "name", "triton", chatPath},
	} {
		r := startOnLoopback(t, posingAs(test.engine))
		page, missing := r.do(t.Context(), http.MethodGet, test.page, ""), r.post(test.lacks, ask("a", 1, false))
		expect(t, test.engine+test.page, page.get(test.fields), test.want)
		expect(t, test.engine+test.lacks, missing.status, http.StatusNotFound)
		expect(t, test.engine+" marks", page.header.Get("X-Tokenmeter-Sim")+missing.header.Get("X-Tokenmeter-Sim"), "11")
	}
}

func TestTokenizeRoutesCountAsGenerationDoes(t *testing.T) {
	chat := chatWith(`"model":"sim"`)
	for _, test := range []struct{ engine, path, body, field, want string }{
		{"vllm", "/tokenize", `{"prompt":"a, b"}`, "[count,tokens.#]", "[3,3]"},
		{"sglang", "/v1/tokenize", chat, "count", "10"},
		{"vllm", messagesPath + "/count_tokens", chat, "input_tokens", "10"},
		{"tgi", "/tokenize", `{"inputs":"a, b"}`, "#.stop", "[1,2,4]"},
		{"tgi", "/chat_tokenize", chat, "tokenize_response.#", "10"},
		{"llama.cpp", "/tokenize", `{"content":"a, b","with_pieces":true}`, "tokens.#.piece", `["a",","," b"]`},
		{"llama.cpp", "/tokenize", `{"prompt":"a, b"}`, "tokens", "[]"},
		{"llama.cpp", "/apply-template", chat, "prompt", "<user/>a b<assistant/>"},
		{"llama-cpp-python", "/extras/tokenize", `{"input":"a, b"}`, "tokens.#", "3"},
		{"llama-cpp-python", "/extras/tokenize/count", `{"input":""}`, "count", "0"},
	} {
		got := startOnLoopback(t, posingAs(test.engine)).post(test.path, test.body)
		expect(t, test.engine+test.path, got.get(test.field), test.want)
	}
}

// Each request is sent twice, so that the second can hit the cache.
func TestQuirks(t *testing.T) {
	const (
		output   = "usage.completion_tokens"
		streamed = `"max_tokens":2,"stream":true`
		counted  = streamed + `,"stream_options":{"include_usage":true,"continuous_usage_stats":true}`
	)
	forced, cached := chatWith(`"max_tokens":9,"ignore_eos":true`), ask(words("a", 20), 2, false)
	for _, test := range []struct{ engine, path, body, field, want string }{
		{"vllm", chatPath, forced, output, "9"},
		{"vllm", chatPath, chatWith(`"max_tokens":9,"min_tokens":7`), output, "7"},
		{"vllm", chatPath, chatWith(`"model":"other"`), "error.[type,code]", `["NotFoundError",404]`},
		{"sglang", chatPath, chatWith(`"model":"other"`), "[object,code]", `["error",404]`},
		{"sglang", chatPath, chatWith(counted), "usage.[completion_tokens,reasoning_tokens]", "[2,0]"},
		{"tgi", chatPath, forced, output, "5"},
		{"tgi", chatPath, chatWith(`"max_tokens":99,"stream":true`), "error.http_status_code", "422"},
		{"llama.cpp", chatPath, chatWith(`"model":"other"`), "model", "sim"},
		{"llama.cpp", chatPath, chatWith(`"max_tokens":99,"ignore_eos":true`), output, "30"},
		{"llama.cpp", chatPath, chatWith(streamed), "[usage,timings.predicted_n]", "[2]"},
		{"llama.cpp", textPath, `{"prompt":"a",` + streamed + `}`, "[choices.0.finish_reason," + output + "]", `["length",2]`},
		{"llama.cpp", messagesPath, cached, "usage.[input_tokens,cache_read_input_tokens]", "[12,16]"},
		{"llama.cpp", llamaPath, `{"cache_prompt":false,` + cached[1:], "timings.cache_n", "0"},
		{"llama.cpp", responsesPath, cached, "status", "completed"},
		{"ollama", chatPath, forced, output, "5"},
		{"ollama", chatPath, chatWith(`"max_completion_tokens":2,"model":"sim:latest"`), output, "5"},
		{"ollama", chatPath, cached, "usage", `{"completion_tokens":2,"prompt_tokens":28,"total_tokens":30}`},
		{"ollama", responsesPath, cached, "usage.input_tokens_details.cached_tokens", "0"},
		{"ollama", textPath, cached, "usage.prompt_tokens", "28"},
		{"ollama", chatPath, ask(words("a", 99), 2, false), "usage.prompt_tokens", "40"},
		{"ollama", messagesPath, ask("a b", 2, true), "message.usage.input_tokens", "2"},
		{"llama-cpp-python", chatPath, chatWith(counted), "[usage,choices.0.finish_reason]", `["length"]`},
		{"llama-cpp-python", chatPath, forced, output, "5"},
		{"trtllm", chatPath, forced, output, "9"},
		{"trtllm", chatPath, chatWith(`"cache_prompt":false`), "message", `the field "cache_prompt" is not supported`},
		{"groq", chatPath, forced, "error.message", `the field "ignore_eos" is not supported`},
		{"groq", chatPath, chatWith(streamed), "x_groq." + output, "2"},
		{"cerebras", chatPath, chatWith(streamed), output, "2"},
	} {
		cfg := posingAs(test.engine)
		cfg.StopAfter = 5
		r := startOnLoopback(t, cfg)
		r.post(test.path, test.body)
		r.client.CloseIdleConnections() // llama.cpp may be about to close the one that is idle
		expect(t, test.engine+test.path+" "+test.body, r.post(test.path, test.body).final(test.field), test.want)
	}
}

func TestUsageBeforeTheEnd(t *testing.T) {
	const body = `{"prompt":"a","max_tokens":3,"stream":true,"stream_options":{"include_usage":true,"continuous_usage_stats":true}}`
	for engine, want := range map[string]string{"": "", "vllm": "3", "ollama": "0"} {
		expect(t, engine, startOnLoopback(t, posingAs(engine)).post(textPath, body).fromEnd(4, "usage.completion_tokens"), want)
	}
}

func TestWhatPrecedesTheFirstToken(t *testing.T) {
	for engine, want := range map[string][]time.Duration{"": millis(0, 0), "vllm": millis(0, 200), "llama.cpp": millis(200, 200)} {
		synctest.Test(t, func(t *testing.T) {
			got := startInMemory(t, posingAs(engine)).post(chatPath, ask("a", 2, true))
			expect(t, engine+": headers and role", []time.Duration{got.opened, got.events[0].at}, want)
			expect(t, engine+": output", got.outputTimes(), millis(200, 220))
		})
	}
}

func TestHowAChatStreamFails(t *testing.T) {
	for engine, want := range map[string]struct{ message, done bool }{
		"vllm": {true, true}, "groq": {true, true}, "llama.cpp": {true, false}, "ollama": {false, false},
	} {
		cfg := posingAs(engine)
		cfg.Faults = []Fault{{FaultErrorEvent, 1}}
		got := startOnLoopback(t, cfg).post(chatPath, chatWith(`"max_tokens":1,"stream":true`))
		must(t, got.err)
		expect(t, engine, []bool{strings.Contains(got.body, "worker died"), strings.HasSuffix(got.body, openAIDone)}, []bool{want.message, want.done})
	}
}

func TestWaitingRequestCutsLlamaCppPythonsStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := posingAs("llama-cpp-python")
		cfg.MaxBatch = 1
		got := startInMemory(t, cfg).postAll(230*ms, chatPath, ask("a", 9, true), ask("a", 9, true))
		expect(t, "outputs", []int{len(got[0].outputTimes()), len(got[1].outputTimes())}, []int{2, 9})
		expect(t, "bare [DONE]", strings.HasSuffix(got[0].body, `"finish_reason":null}]}`+"\n\n"+openAIDone), true)
	})
}

func TestCloseAfterAStreamAdvertisesKeepAlive(t *testing.T) {
	for _, cfg := range []Config{always(FaultClose), posingAs("llama.cpp")} {
		conn, err := startOnLoopback(t, cfg).dial()
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, rawPost(chatPath, ask("a", 2, true)))
		must(t, err)

		reader := bufio.NewReader(conn)
		resp, err := http.ReadResponse(reader, nil)
		must(t, err)
		_, err = io.Copy(io.Discard, resp.Body)
		must(t, err)
		must(t, resp.Body.Close())
		expect(t, "announced the close", resp.Close || resp.Header.Get("Keep-Alive") == "", false)
		rest, err := io.ReadAll(reader)
		must(t, err)
		expect(t, "after the response", string(rest), "")
	}
}
