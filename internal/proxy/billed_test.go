package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/wiretest"
)

// ledger describes every entry, with a tilde before each count that is not the server's.
func (r *rig) ledger() string {
	var rows []string
	for _, e := range r.settled() {
		row := fmt.Sprint(e.Protocol, " ", e.Model, " ", e.Outcome)
		if e.Unmetered {
			row = "unmetered " + row
		}
		names := []string{"in", "cached", "write", "hour", "out"}
		for i, count := range []meter.Count{e.Input, e.Cached, e.CacheWrite, e.CacheWriteHour, e.Output} {
			if count.Source == meter.Server {
				row += fmt.Sprint(" ", names[i], "=", count.N)
			} else if count.Known() {
				row += fmt.Sprint(" ", names[i], "~", count.N)
			}
		}
		rows = append(rows, row)
	}
	return strings.Join(rows, "; ")
}

const (
	chatRequest = `{"model":"m","messages":[{"role":"user","content":"hi"}]}`
	chatStream  = `{"model":"m","messages":[{"role":"user","content":"hi"}],"stream":true}`
	sevenAndTwo = `"usage":{"prompt_tokens":7,"completion_tokens":2}`

	messageStart = `{"type":"message_start","message":{"usage":{"input_tokens":10,"output_tokens":1,"cache_creation_input_tokens":20000,` +
		`"cache_creation":{"ephemeral_1h_input_tokens":5000}}}}`
	messageText   = `{"type":"content_block_delta","delta":{"text":"a"}}`
	messageEnd    = `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":100}}`
	responseText  = `{"type":"response.output_text.delta","delta":"a"}`
	responseUsage = `"usage":{"input_tokens":70,"input_tokens_details":{"cache_write_tokens":30},"output_tokens":20}`
)

func events(payloads ...string) http.HandlerFunc { return streaming(wiretest.Events(payloads...)) }

func TestEveryBilledTokenIsRecorded(t *testing.T) {
	whole := func(body string) http.HandlerFunc { return answering(http.StatusOK, body) }
	itemised := func(steps string) http.HandlerFunc {
		return whole(`{"type":"message","stop_reason":"end_turn","content":[],"usage":{"input_tokens":23,"output_tokens":10,"iterations":[` + steps + `]}}`)
	}
	const answered, text = `{"type":"message","input_tokens":23,"output_tokens":10}`, `{"choices":[{"text":"a"}]}`
	const advice = `{"type":"advisor_message","model":"wise","input_tokens":50,"output_tokens":7},`
	chat := whole(`{"model":"gpt","choices":[{"message":{"content":"a"},"finish_reason":"stop"}],` + sevenAndTwo + `}`)
	for name, tc := range map[string]struct {
		path, request string
		answer        http.HandlerFunc
		want          string
	}{
		"cache writes": {"/v1/messages", chatStream, events(messageStart, messageText, messageEnd), "anthropic m ok in=20010 write=20000 hour=5000 out=100"},
		"compaction": {"/v1/messages", chatRequest,
			itemised(`{"type":"compaction","input_tokens":180,"cache_read_input_tokens":20,"output_tokens":35},` + answered),
			"anthropic m ok in=223 cached=20 out=45"},
		"an advisor": {"/v1/messages", chatRequest, itemised(advice + advice + answered), "anthropic m ok in=23 out=10; anthropic wise ok in=100 out=14"},
		"a fallback": {"/v1/messages", chatRequest,
			itemised(`{"type":"message","model":"m","input_tokens":20,"output_tokens":3},{"type":"fallback_message","model":"spare","input_tokens":23}`),
			"anthropic spare ok in=23 out=10; anthropic m ok in=20 out=3"},

		"a failed response": {"/v1/responses", `{"input":"a","stream":true}`,
			events(responseText, `{"type":"response.failed","response":{"error":{"code":"server_error"},`+responseUsage+`}}`),
			"openai-responses m stream_error in=70 write=30 out=20"},
		"a whole one": {"/v1/responses", `{"input":"a"}`, whole(`{"status":"failed","error":{"code":"x"},"output":[],` + responseUsage + `}`),
			"openai-responses m stream_error in=70 write=30 out=20"},
		"an error with usage": {textPath, usageRequest, events(text, `{"error":{"message":"x"},`+sevenAndTwo+`}`), "openai-completions m stream_error in=7 out=2"},
		"usage after an abort": {textPath, streamRequest, streaming(textEvent("a"), strings.Replace(finishEvent, "stop", "abort", 1), usageEvent),
			"openai-completions m stream_error in=7 out=2"},
		"a status with usage": {textPath, wholeRequest, answering(400, `{"error":"x",`+sevenAndTwo+`}`), "openai-completions m http in=7 out=2"},
		"a running count, then an error": {textPath, usageRequest,
			streaming(wiretest.Events(`{"choices":[{"text":"a"}],`+sevenAndTwo+`}`), wiretest.Events(`{"error":"x"}`)), "openai-completions m stream_error in=7 out~2"},
		"an overload in mid-answer": {"/v1/messages", chatStream, events(messageStart, messageText, `{"type":"error","error":{"type":"overloaded_error"}}`),
			"anthropic m rate_limited in=20010 write=20000 hour=5000 out~1"},

		"Azure":            {"/openai/deployments/prod-4o/chat/completions", `{"messages":[]}`, chat, "openai-chat prod-4o ok in=7 out=2"},
		"Azure, and audio": {"/openai/deployments/whisper-1/audio/transcriptions", "--", whole(`{"text":"a"}`), "unmetered /openai/deployments/*/audio/transcriptions whisper-1 ok"},
		"Gemini": {"/v1beta/models/gemini-2.5:generateContent", `{}`, whole(`{"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":2}}`),
			"/v1beta/models/*:generateContent gemini-2.5 ok in=7 out=2"},
		"Bedrock, by ARN": {"/model/arn%3Aaws%3Abedrock%3Aus%3A1%3Ainference-profile%2Fbig/converse", `{}`, whole(`{"usage":{"inputTokens":7,"outputTokens":2}}`),
			"/model/*/converse arn:aws:bedrock:us:1:inference-profile/big ok in=7 out=2"},
		"Vertex, overloaded in mid-answer": {"/models/m:streamRawPredict", chatStream, events(messageStart, messageText, `{"type":"error","error":{"type":"overloaded_error"}}`),
			"/models/*:streamRawPredict m rate_limited in=20010 write=20000 hour=5000"},
		"Vertex, ended early": {"/models/m:streamRawPredict", chatStream, events(messageStart, messageText), "/models/*:streamRawPredict m ok in=20010 write=20000 hour=5000"},
		"Gemini, failed in mid-answer": {"/models/m:streamGenerateContent", `{}`,
			events(`{"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":2}}`, `{"error":{"code":500}}`), "/models/*:streamGenerateContent m stream_error in=7 out~2"},
		"vLLM's free cache":  {"/v1/score", `{}`, whole(`{"usage":{"prompt_tokens":7,"prompt_tokens_details":{"created_cache_tokens":4}}}`), "/v1/score m ok in=7 out=0"},
		"embed":              {"/api/embed", `{"model":"e"}`, whole(`{"embeddings":[[1]],"prompt_eval_count":8}`), "/api/embed e ok in=8 out=0"},
		"rerank":             {"/v1/rerank", `{"model":"e"}`, whole(`{"usage":{"total_tokens":8}}`), "/v1/rerank e ok in=8 out=0"},
		"compact":            {"/v1/responses/compact", `{}`, whole(`{` + responseUsage + `}`), "/v1/responses/compact m ok in=70 write=30 out=20"},
		"a batch of chats":   {"/v1/chat/completions/batch", chatRequest, chat, "/v1/chat/completions/batch m ok in=7 out=2"},
		"an invocation":      {"/invocations", chatRequest, chat, "/invocations m ok in=7 out=2"},
		"a streamed one":     {"/invocations", chatStream, streaming(textEvent("a"), finishEvent, usageEvent, doneEvent), "openai-chat m ok in=7 out=2"},
		"tokens in and out":  {"/inference/v1/generate", `{"token_ids":[1]}`, chat, "/inference/v1/generate m ok in=7 out=2"},
		"another's generate": {"/generate", `{"prompt":"a"}`, whole(`{"text":["a"]}`), "unmetered /generate m ok"},
		"compressed":         {"/v1/score", `{}`, encoded("gzip", gzipped(`{`+sevenAndTwo+`}`)), "/v1/score m ok in=7 out=2"},

		"a batch":         {"/v1/batches", `{}`, whole(`{"usage":{"input_tokens":0,"output_tokens":0}}`), "unmetered /v1/batches m ok"},
		"a receipt":       {"/v1/responses", `{"input":"a","background":true}`, whole(`{"status":"queued","output":[]}`), "unmetered /v1/responses m ok"},
		"a page":          {textPath, wholeRequest, streaming("<html>"), "unmetered /v1/completions m malformed"},
		"ids in the path": {"/t/CANARY123/v1/threads/thread_9x/runs", `{}`, answering(500, `{}`), "unmetered /*/v1/threads/*/runs m http"},

		"no such route":    {"/v1/nothing", `{}`, answering(404, `{}`), ""},
		"a probe":          {textPath, wire.ProbeBody, answering(400, `{}`), ""},
		"a count":          {"/v1/responses/input_tokens", `{}`, whole(`{"input_tokens":7}`), ""},
		"usage told again": {"/v1/chat/completions/chatcmpl-1", `{}`, chat, ""},
		"a cancelled one":  {"/v1/responses/resp_1/cancel", `{}`, chat, ""},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, tc.answer, func(r *rig) {
				r.post(tc.path, tc.request)
				same(r, "entries", r.ledger(), tc.want)
			})
		})
	}
}

func TestUsageIsAwaitedAfterTheCallerLeaves(t *testing.T) {
	const textDone, blockStop = `{"type":"response.output_text.done"}`, `{"type":"content_block_stop"}`
	for name, tc := range map[string]struct {
		path, request, seen, rest, want string
	}{
		"at the finish reason": {textPath, streamRequest, textEvent("a") + finishEvent, usageEvent, "openai-completions m ok in=7 out=2"},
		"at the text's end": {"/v1/responses", `{"input":"a","stream":true}`, wiretest.Events(responseText, textDone),
			wiretest.Events(`{"type":"response.completed","response":{` + responseUsage + `}}`), "openai-responses m ok in=70 write=30 out=20"},
		"at the last block's end": {"/v1/messages", chatStream, wiretest.Events(messageStart, messageText, blockStop),
			wiretest.Events(messageEnd), "anthropic m ok in=20010 write=20000 hour=5000 out=100"},
		"at another block's end": {"/v1/messages", chatStream, wiretest.Events(messageStart, messageText, blockStop),
			wiretest.Events(messageText), "anthropic m cut_off in=20010 write=20000 hour=5000 out~2"},
		"and none comes": {textPath, streamRequest, textEvent("a") + finishEvent, "", "openai-completions m ok in=3 out=1"},
	} {
		for mode, change := range map[string]func(*Config){"edited": func(*Config) {}, "passed through": passthrough} {
			t.Run(name+", "+mode, func(t *testing.T) {
				cancelled := make(chan time.Time, 1)
				test(t, func(w http.ResponseWriter, req *http.Request) {
					streaming(tc.seen, "", tc.rest)(w, req)
					<-req.Context().Done()
					cancelled <- time.Now()
				}, func(r *rig) {
					resp := r.open(tc.path, tc.request)
					_, err := io.ReadFull(resp.Body, make([]byte, len(tc.seen)))
					r.must(err)
					resp.Body.Close()
					left := time.Now()
					same(r, "entries", r.ledger(), tc.want)
					if after := (<-cancelled).Sub(left); after < 20*ms || after > usagePatience || strings.Contains(tc.want, "cut_off") && after != 20*ms {
						r.Errorf("the upstream's request was cancelled after %v", after)
					}
				}, change)
			})
		}
	}
}

func TestALargeAnswerIsCountedByTheServer(t *testing.T) {
	answer := `{"data":[` + strings.Repeat(`{"embedding":[0.125,0.25,0.5,0.75]},`, maxHeldResponse/32) + `{}],"usage":{"prompt_tokens":77777}}`
	for name, send := range map[string]http.HandlerFunc{"plain": answering(http.StatusOK, answer), "gzip": encoded("gzip", gzipped(answer))} {
		t.Run(name, func(t *testing.T) {
			test(t, send, func(r *rig) {
				if got := r.post("/v1/embeddings", `{"input":["a","b"]}`); name == "plain" && got != answer {
					r.Error("the answer was changed")
				}
				same(r, "entries", r.ledger(), "openai-embeddings m ok in=77777")
				same(r, "faults", r.faults, nil)
			})
		})
	}
}
