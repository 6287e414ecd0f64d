package ollama_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/ollama"
	"tokenmeter/internal/wire/wiretest"
)

type result = wiretest.Result

func nanos(load, prefill, decode time.Duration) wire.Timings {
	return wire.Timings{Load: &load, Prefill: &prefill, Decode: &decode}
}

const words = " operations wi expression oper defined keyword"

func chatCaptures(t testing.TB) []wiretest.Case {
	usage := wiretest.Usage
	return wiretest.Captures(t, os.DirFS("testdata"), map[string]result{
		"api-chat-stream":    {Text: words, Outputs: 6, Finish: "length", Usage: usage(29, 6), Timings: nanos(2621259, 881631, 562092)},
		"api-chat-nonstream": {Text: words, Outputs: 1, Whole: true, Finish: "length", Usage: usage(29, 6), Timings: nanos(2942380, 467986, 2205761)},
		"api-chat-cold-load": {Text: words, Outputs: 6, Finish: "length", Usage: usage(15, 6), Timings: nanos(299043627, 1273746, 744295)},
		"cache-warm": {Text: " definition annotation that by should di", Outputs: 6, Finish: "length",
			Usage: usage(414, 6), Timings: nanos(7461663, 23357561, 153714796)},
		"eos-api-chat":      {Text: " for", Outputs: 1, Finish: "stop", Usage: usage(27, 2), Timings: nanos(2561306, 324659, 114254)},
		"overlong-api-chat": {Text: words, Outputs: 6, Finish: "length", Usage: usage(512, 6), Timings: nanos(3092321, 23848971, 3677287)},
		"utf8-api-chat":     {Text: " the😀 and", Outputs: 3, Finish: "length", Usage: usage(27, 6), Timings: nanos(2681732, 254807, 483074)},
		"one-token-api-chat": {Text: " operations", Outputs: 1, Finish: "length", Usage: usage(27, 1),
			Timings: wire.Timings{Load: new(7937384 * time.Nanosecond), Prefill: new(1526138 * time.Nanosecond)}},
		"repeated-token-api-chat": {Text: " operations" + strings.Repeat(" the", 31), Outputs: 32, Outcome: wiretest.Truncated},
	})
}

func generateCaptures(t testing.TB) []wiretest.Case {
	usage := wiretest.Usage(29, 6)
	return wiretest.Captures(t, os.DirFS("testdata"), map[string]result{
		"api-generate-stream":    {Text: words, Outputs: 6, Finish: "length", Usage: usage, Timings: nanos(2609286, 1040689, 3088184)},
		"api-generate-nonstream": {Text: words, Outputs: 1, Whole: true, Finish: "length", Usage: usage, Timings: nanos(3082733, 256931, 440645)},
	})
}

func hardCases() []wiretest.Case {
	const x, done = `{"message":{"content":"x"},"done":false}`, `{"done":true,"done_reason":"stop"}`
	lines := wiretest.Lines
	afterX := func(outcome wiretest.Outcome, message string) result {
		return result{Text: "x", Outputs: 1, Outcome: outcome, Message: message}
	}
	return []wiretest.Case{
		{Name: "cache hits are part of the prompt",
			Body: wiretest.Lines(`{"done":true,"done_reason":"stop","prompt_eval_count":601,"prompt_eval_cached_count":597,"eval_count":1}`),
			Want: result{Finish: "stop", Usage: wiretest.CachedUsage(601, 597, 1)}},
		{Name: "thinking on both routes", Body: lines(`{"message":{"content":"","thinking":"h"},"done":false}`, `{"response":"","thinking":"m","done":false}`, x, done),
			Want: result{Text: "x", Reasoning: "hm", Outputs: 3, Finish: "stop"}},
		{Name: "tool calls", Body: lines(`{"message":{"tool_calls":[{"function":{"name":"f","arguments":{"a":1}}}]},"done":false}`, done),
			Want: result{ToolCall: `f{"a":1}`, Outputs: 1, Finish: "stop"}},
		{Name: "text on the last line", Body: lines(x, `{"response":"y","done":true}`), Want: result{Text: "xy", Outputs: 2}},
		{Name: "impossible figures", Body: lines(x, `{"done":true,"eval_count":-1,"prompt_eval_count":"7","eval_duration":1e30}`), Want: result{Text: "x", Outputs: 1}},
		{Name: "failure in mid-stream", Body: lines(x, `{"error":"runner stopped"}`), Want: afterX(wiretest.Failed, "runner stopped")},
		{Name: "whole error", Body: `{"error":"no"}`, Want: result{Outcome: wiretest.Failed, Message: "no"}},
		{Name: "whole but abandoned", Body: x, Want: result{Text: "x", Outputs: 1, Whole: true, Outcome: wiretest.Truncated}},
		{Name: "only a load", Body: `{"response":"","done":true,"done_reason":"load"}`,
			Want: result{Finish: "load", Outcome: wiretest.Failed, Message: "the server took the prompt for empty and generated nothing, with the done reason load"}},
		{Name: "another protocol", Body: `{"choices":[]}`, Want: result{Outcome: wiretest.Malformed, Message: "an object that does not say whether it is done"}},
	}
}

func TestChatCaptures(t *testing.T) { wiretest.Run(t, ollama.Chat{}, chatCaptures(t)) }

func TestGenerateCaptures(t *testing.T) { wiretest.Run(t, ollama.Generate{}, generateCaptures(t)) }

func TestHardCases(t *testing.T) { wiretest.Run(t, ollama.Chat{}, hardCases()) }

func TestCuts(t *testing.T) {
	for _, c := range generateCaptures(t) {
		wiretest.RunCuts(t, ollama.Generate{}, c.Body, `"eval_duration"`)
	}
}

func FuzzChat(f *testing.F) { wiretest.Fuzz(f, ollama.Chat{}, hardCases()) }

func FuzzGenerate(f *testing.F) { wiretest.Fuzz(f, ollama.Generate{}, generateCaptures(f)) }

func TestEncode(t *testing.T) {
	req := wire.Request{Model: "m", Prompt: "a", MaxTokens: 5}
	wiretest.CheckEncode(t, ollama.Chat{}, req, "/api/chat", `{"model":"m","messages":[{"role":"user","content":"a"}],"options":{"num_predict":5},"stream":false}`)
	req.Stream, req.ForceLength = true, true
	wiretest.CheckEncode(t, ollama.Generate{}, req, "/api/generate", `{"model":"m","prompt":"a","options":{"num_predict":5},"stream":true}`)
}

func TestASettingOutsideOptionsIsRefused(t *testing.T) {
	for text, advice := range map[string]string{
		"temperature=0":         "set options.temperature instead",
		"num_ctx=8192":          "set options.num_ctx instead",
		"max_tokens=5":          "set options.num_predict instead",
		"repetition_penalty=1":  "set options.repeat_penalty instead",
		"options.temperature=0": "",
		"think=false":           "",
		"truncate=false":        "",
	} {
		field, err := wire.ParseField(text)
		if err != nil {
			t.Fatal(err)
		}
		for _, protocol := range []wire.Protocol{ollama.Chat{}, ollama.Generate{}} {
			call, err := wire.Build(protocol, wire.Request{Model: "m", Prompt: "temperature"}, wire.Extra{field})
			switch {
			case advice == "" && (err != nil || len(call.Body) == 0):
				t.Errorf("%s: got %q, %v; want a body", text, call.Body, err)
			case advice != "" && (err == nil || !strings.HasSuffix(err.Error(), advice)):
				t.Errorf("%s: got %v, want the advice to %s", text, err, advice)
			}
		}
	}
}
