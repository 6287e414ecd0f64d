package sim

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
)

const (
	responsesPath   = "/v1/responses"
	embeddingsPath  = "/v1/embeddings"
	messagesPath    = "/v1/messages"
	sglangPath      = "/generate"
	llamaPath       = "/completion"
	ollamaChatPath  = "/api/chat"
	ollamaTextPath  = "/api/generate"
	scaleSyncPath   = "/v1/llm/completions-sync?model_endpoint_name=sim"
	scaleStreamPath = "/v1/llm/completions-stream?model_endpoint_name=sim"
)

// dialect says how to read one protocol.
type dialect struct {
	path, wholePath string
	text, counts    string // paths: of the text in a whole response, and of the input and output counts
	templated       bool
	end             string // what only a complete stream holds
	failure         string // what a stream that fails holds
}

func dialects() []dialect {
	const openAICounts, ollamaCounts = "[usage.prompt_tokens,usage.completion_tokens]", "[prompt_eval_count,eval_count]"
	const died = `"injected fault: the worker died"`
	return []dialect{
		{chatPath, "", "choices.0.message.content", openAICounts, true, `"finish_reason":"length"`, `"message":` + died},
		{textPath, "", "choices.0.text", openAICounts, false, `"finish_reason":"length"`, `"message":` + died},
		{
			responsesPath, "", "output.0.content.0.text",
			"[usage.input_tokens,usage.output_tokens,response.usage.input_tokens,response.usage.output_tokens]",
			true, "event: response.incomplete\n", "event: response.failed\n",
		},
		{messagesPath, "", "content.0.text", "[usage.input_tokens,usage.output_tokens]", true, "event: message_stop\n", "event: error\n"},
		{sglangPath, "", "text", "[meta_info.prompt_tokens,meta_info.completion_tokens]", false, `"type":"length"`, `"type":"abort"`},
		{llamaPath, "", "content", "[tokens_evaluated,tokens_predicted]", false, `"stop":true`, `"message":` + died},
		{ollamaChatPath, "", "message.content", ollamaCounts, true, `"done":true`, "\n{\"error\":" + died + "}\n"},
		{ollamaTextPath, "", "response", ollamaCounts, true, `"done":true`, "\n{\"error\":" + died + "}\n"},
		{
			scaleStreamPath, scaleSyncPath, "output.text", "[output.num_prompt_tokens,output.num_completion_tokens]",
			false, `"finished":true`, `"status_code":500`,
		},
	}
}

func (d dialect) body(prompt string, tokens int, stream bool) string {
	if d.path == sglangPath {
		return string(encodeJSON(object{"text": prompt, "stream": stream, "sampling_params": object{"max_new_tokens": tokens}}))
	}
	return ask(prompt, tokens, stream)
}

func TestEveryProtocolGivesTheSameAnswer(t *testing.T) {
	want := planAnswer(&Config{}, &request{prompt: appendTokens(nil, "a b c"), maxTokens: 4}).text(0, 4)
	for _, d := range dialects() {
		synctest.Test(t, func(t *testing.T) {
			cfg := steadyConfig()
			cfg.TokensPerEvent = 2
			r := startInMemory(t, cfg)
			counts := "[3,4]"
			if d.templated {
				counts = "[11,4]"
			}

			stream := r.post(d.path, d.body("a b c", 4, true))
			must(t, stream.err)
			times, text := stream.outputs()
			expect(t, d.path+" times", times, millis(200, 240, 260))
			expect(t, d.path+" text", text, want)
			expect(t, d.path+" counts", stream.final(d.counts), counts)
			expect(t, d.path+" ends", strings.Contains(stream.body, d.end), true)

			whole := r.post(cmp.Or(d.wholePath, d.path), d.body("a b c", 4, false))
			expect(t, d.path+" whole", fmt.Sprint(whole.get(d.text), whole.get(d.counts), whole.took), fmt.Sprint(want, counts, 260*ms))
			expect(t, d.path+" mark", whole.header.Get("X-Tokenmeter-Sim"), "1")
		})
	}
}

func TestEveryProtocolWordsItsFaults(t *testing.T) {
	for _, d := range dialects() {
		for kind, want := range map[FaultKind]struct {
			outputs, broken int
			holds           string
			ends            bool
		}{
			FaultErrorEvent: {outputs: 2, holds: d.failure},
			FaultCut:        {outputs: 2},
			FaultHang:       {outputs: 1},
			FaultMalformed:  {outputs: 4, broken: 1, ends: true},
			FaultBuffered:   {outputs: 4, ends: true},
			FaultHTTP503:    {holds: "service unavailable"},
		} {
			synctest.Test(t, func(t *testing.T) {
				name := fmt.Sprint(kind, " on ", d.path)
				got := startInMemory(t, always(kind)).postFor(5*time.Second, d.path, d.body("a", 4, true))
				broken := 0
				for _, e := range got.events {
					if e.data != "[DONE]" && !gjson.Valid(e.data) {
						broken++
					}
				}
				expect(t, name+": outputs, and events that are not JSON", []int{len(got.outputTimes()), broken}, []int{want.outputs, want.broken})
				expect(t, name+": ends", strings.Contains(got.body, d.end), want.ends)
				expect(t, name+": holds "+want.holds, strings.Contains(got.body, want.holds), true)
				expect(t, name+": error", got.err != nil, kind == FaultCut || kind == FaultHang)
			})
		}
	}
}

// The second of two requests waits 240 ms for the first, and finds 16 of its tokens cached.
func TestServerTimingsAreTrue(t *testing.T) {
	const (
		llama  = "timings.[cache_n,prompt_n,prompt_ms,predicted_n,predicted_ms]"
		hosted = ".[queue_time,prompt_time,completion_time,total_time]"
	)
	prompt := words("a", 20)
	chat := `{"messages":[{"content":"` + prompt + `"}],"max_tokens":3,"stream":true,"stream_options":{"include_usage":true}}`
	for _, test := range []struct{ engine, path, body, fields, want string }{
		{"", llamaPath, ask(prompt, 3, true), llama, "[16,4,204,3,40]"},
		{"llama.cpp", chatPath, chat, llama, "[16,12,212,3,40]"},
		{"", ollamaChatPath, ask(prompt, 3, true), "[total_duration,prompt_eval_count,prompt_eval_duration,eval_duration]", "[492000000,28,212000000,40000000]"},
		{"", sglangPath, dialect{path: sglangPath}.body(prompt, 3, true), "meta_info.[cached_tokens,queue_time,e2e_latency,decode_throughput]", "[16,0.24,0.484,50]"},
		{"vllm", chatPath, chat, "metrics.[queue_time_ms,time_to_first_token_ms,generation_time_ms,mean_itl_ms]", "[240,212,40,20]"},
		{"groq", "/openai" + chatPath, chat, "x_groq.usage" + hosted, "[0.24,0.212,0.04,0.252]"},
		{"cerebras", chatPath, chat, "time_info" + hosted, "[0.24,0.212,0.04,0.252]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := steadyConfig()
			cfg.Engine, cfg.MaxBatch, cfg.PrefillPerToken = test.engine, 1, ms
			prefill := 28 * ms
			if test.path == llamaPath || test.path == sglangPath {
				prefill -= templateTokens * ms
			}
			got := startInMemory(t, cfg).postAll(prefill, test.path, test.body, test.body)[1]
			expect(t, test.engine+test.path, got.final(test.fields), test.want)
		})
	}
}

func TestReasoningHasItsOwnPlace(t *testing.T) {
	cfg := DefaultConfig()
	cfg.ReasoningTokens = 2
	r := startOnLoopback(t, cfg)
	want := r.post(chatPath, ask("a", 4, false)).get("choices.0.message.[reasoning_content,content]")
	for path, fields := range map[string]string{
		responsesPath:  "output.#.content.0.text",
		messagesPath:   "[content.0.thinking,content.1.text]",
		ollamaChatPath: "message.[thinking,content]",
		ollamaTextPath: "[thinking,response]",
	} {
		expect(t, path, r.post(path, ask("a", 4, false)).get(fields), want)
	}
	for path, want := range map[string]string{
		messagesPath: "message_start content_block_start content_block_delta content_block_stop " +
			"content_block_start content_block_delta content_block_stop message_delta message_stop",
		responsesPath: "created in_progress " +
			"output_item.added content_part.added reasoning_text.delta reasoning_text.done content_part.done output_item.done " +
			"output_item.added content_part.added output_text.delta output_text.done content_part.done output_item.done incomplete",
	} {
		var types []string
		for _, e := range r.post(path, ask("a", 2, true)).events {
			types = append(types, strings.TrimPrefix(gjson.Get(e.data, "type").Str, "response."))
		}
		expect(t, path, strings.Join(types, " "), want)
	}
}

func TestEmbeddings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := steadyConfig()
		cfg.PrefillPerToken, cfg.ContextTokens = ms, 3
		r := startInMemory(t, cfg)
		batch := r.post(embeddingsPath, `{"input":["a b","c d e"]}`)
		expect(t, "batch", batch.get("[data.#.index,data.1.embedding.#,usage.prompt_tokens]"), "[[0,1],64,5]")
		expect(t, "time", batch.took, 205*ms)
		expect(t, "vectors differ", batch.get("data.0.embedding") != batch.get("data.1.embedding"), true)
		expect(t, "ids", r.post(embeddingsPath, `{"input":[1,2],"dimensions":3}`).get("[data.#,data.0.embedding.#]"), "[1,3]")

		raw, err := base64.StdEncoding.DecodeString(r.post(embeddingsPath, `{"input":"c d e","encoding_format":"base64"}`).get("data.0.embedding"))
		must(t, err)
		expect(t, "bytes", len(raw), 4*defaultDimensions)
		for i, x := range gjson.Get(batch.body, "data.1.embedding").Array() {
			expect(t, "element", math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:])), float32(x.Num))
		}
		timing := r.timings()[0]
		expect(t, "logged counts", []int{timing.InputTokens, timing.OutputTokens}, []int{5, 0})
	})
}

func TestEachProtocolsRefusals(t *testing.T) {
	cfg := DefaultConfig()
	cfg.ContextTokens = 20
	r := startOnLoopback(t, cfg)
	long := words("a", 30)
	for _, test := range []struct {
		path, body string
		status     int
		holds      string
	}{
		{responsesPath, `{"input":3}`, 400, "input must be"},
		{embeddingsPath, `{"input":[]}`, 400, "not empty"},
		{embeddingsPath, `{"input":"a","dimensions":0}`, 400, "dimensions is 0"},
		{embeddingsPath, `{"input":"a","encoding_format":"int8"}`, 400, "float or base64"},
		{embeddingsPath, ask(long, 1, false), 400, "context_length_exceeded"},
		{messagesPath, `{"messages":[{"content":"a"}]}`, 400, `max_tokens is required","type":"invalid_request_error"},"type":"error"`},
		{messagesPath, `{"model":"other"}`, 404, "not_found_error"},
		{sglangPath, `{"text":""}`, 400, `{"error":{"message":"the prompt is empty"}}`},
		{sglangPath, `{"text":"","stream":true}`, 200, "empty\"}}\n\n" + openAIDone},
		{llamaPath, `{oops`, 500, "server_error"},
		{llamaPath, ask(long, 1, true), 400, "exceed_context_size_error"},
		{llamaPath, ask("a b", 99, false), 200, `"tokens_predicted":18,"truncated":true`},
		{ollamaChatPath, `{"model":"other"}`, 404, `{"error":"the model`},
		{ollamaChatPath, ask(long, 2, false), 200, `"prompt_eval_count":20`},
		{ollamaTextPath, `{"prompt":"` + long + `","truncate":false}`, 400, "exceed the context"},
		{ollamaTextPath, `{"prompt":"` + long + `","raw":true,"options":{"num_ctx":99}}`, 200, `"prompt_eval_count":30`},
		{scaleSyncPath, `{"prompt":"a","max_new_tokens":1}`, 422, `{"detail":"temperature`},
		{scaleSyncPath + "x", ask("a", 1, false), 404, `{"detail":`},
		{"/v1/llm/completions-stream", ask("a", 1, false), 422, "model_endpoint_name"},
	} {
		got := r.post(test.path, test.body)
		if got.status != test.status || !strings.Contains(got.body, test.holds) {
			t.Errorf("%s %s: got %d %.300s", test.path, test.body, got.status, got.body)
		}
	}
}

func TestOverloadInEachProtocolsWay(t *testing.T) {
	for path, want := range map[string]string{
		messagesPath: "529 overloaded_error",
		sglangPath:   `200 ["abort",503]`,
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := steadyConfig()
			cfg.MaxBatch, cfg.MaxQueue = 1, 1
			body := dialect{path: path}.body("a", 1, true)
			got := startInMemory(t, cfg).postAll(ms, path, body, body, body)[2]
			expect(t, path, fmt.Sprint(got.status, " ", cmp.Or(got.get("error.type"), got.final("meta_info.finish_reason.[type,status_code]"))), want)
		})
	}
}

func TestKeyInOtherPlaces(t *testing.T) {
	cfg := DefaultConfig()
	cfg.APIKey = "secret"
	r := startOnLoopback(t, cfg)
	basic := func(user string) http.Header {
		return http.Header{"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"))}}
	}
	for _, test := range []struct {
		header http.Header
		opens  string
	}{
		{http.Header{"X-Api-Key": {"secret"}}, messagesPath},
		{basic("secret"), scaleSyncPath},
		{http.Header{"X-Api-Key": {"wrong"}}, ""},
		{basic("wrong"), ""},
		{http.Header{"Authorization": {"secret"}}, ""},
	} {
		r.header = test.header
		for _, path := range []string{messagesPath, scaleSyncPath, chatPath} {
			expect(t, fmt.Sprint(path, test.header), r.post(path, ask("a", 1, false)).status != http.StatusUnauthorized, path == test.opens)
		}
	}
}
