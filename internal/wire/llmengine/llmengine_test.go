package llmengine_test

import (
	"fmt"
	"strings"
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/llmengine"
	"tokenmeter/internal/wire/wiretest"
)

type result = wiretest.Result

// event is in the shape of LLM Engine's source. No capture of a live server backs it.
func event(text string, finished bool, input, output string) string {
	return fmt.Sprintf(`{"request_id":"r1","output":{"text":%q,"finished":%t,"num_prompt_tokens":%s,"num_completion_tokens":%s,"token":null},"error":null}`,
		text, finished, input, output)
}

func events(payloads ...string) string {
	return strings.ReplaceAll(wiretest.Events(payloads...), "\n", "\r\n")
}

func cases() []wiretest.Case {
	const failure = `{"request_id":"r1","output":null,"error":{"status_code":500,"content":{"error":"upstream error","timestamp":"now"}}}`
	a, uncountedA, tensorRTA := event("a", false, "null", "1"), event("a", false, "null", "null"), event("a", false, "9", "1")
	ab := result{Text: "ab", Outputs: 2, Usage: wiretest.Usage(9, 2)}
	return []wiretest.Case{
		{Name: "stream", Body: ": ping - now\r\n\r\n" + events(a, `{"output":null,"error":null}`, event("b", true, "9", "2"), "{oops"), Want: ab},
		{Name: "zeros are no counts", Body: events(event("a", false, "null", "0"), event("b", true, "0", "0")), Want: result{Text: "ab", Outputs: 2}},
		{Name: "the last token may repeat the text", Body: events(a, event("a", true, "9", "2")), Want: result{Text: "aa", Outputs: 2, Usage: wiretest.Usage(9, 2)}},
		{Name: "a cut stream", Body: events(a), Want: result{Text: "a", Outputs: 1, Usage: wire.Usage{Output: new(1)}, Outcome: wiretest.Truncated}},
		{Name: "DeepSpeed repeats the text", Body: events(uncountedA, event("b", false, "null", "null"), event("ab", true, "9", "2")), Want: ab},
		{Name: "DeepSpeed with only its last event", Body: events(event("ab", true, "9", "2")), Want: result{Text: "ab", Outputs: 1, Usage: wiretest.Usage(9, 2)}},
		{Name: "DeepSpeed cut", Body: events(uncountedA), Want: result{Text: "a", Outputs: 1, Outcome: wiretest.Truncated}},
		{Name: "TensorRT-LLM never finishes", Body: events(tensorRTA, event("b", false, "9", "2")), Want: ab},
		{Name: "TensorRT-LLM cut inside an event", Body: events(tensorRTA) + `data: {"requ`,
			Want: result{Text: "a", Outputs: 1, Usage: wiretest.Usage(9, 1), Outcome: wiretest.Truncated}},
		{Name: "TensorRT-LLM fails", Body: events(tensorRTA, failure),
			Want: result{Text: "a", Outputs: 1, Usage: wiretest.Usage(9, 1), Outcome: wiretest.Failed, Message: "upstream error"}},
		{Name: "no output at all", Body: events(`{"output":null}`), Want: result{Outcome: wiretest.Truncated}},
		{Name: "invalid JSON", Body: events("{oops"), Want: result{Outcome: wiretest.Malformed, Message: "invalid JSON"}},
		{Name: "whole", Body: `{"request_id":"r1","output":{"text":"ab","num_prompt_tokens":9,"num_completion_tokens":2}}`,
			Want: result{Text: "ab", Outputs: 1, Whole: true, Usage: wiretest.Usage(9, 2)}},
		{Name: "whole without output", Body: `{"request_id":"r1","output":null}`, Want: result{Outcome: wiretest.Malformed, Message: "a response with no output"}},
		{Name: "whole error", Body: failure, Want: result{Outcome: wiretest.Failed, Message: "upstream error"}},
	}
}

func TestDecode(t *testing.T) { wiretest.Run(t, llmengine.Protocol{}, cases()) }

func TestCuts(t *testing.T) {
	wiretest.RunCuts(t, llmengine.Protocol{}, cases()[0].Body, `"finished":true`)
}

func FuzzDecode(f *testing.F) { wiretest.Fuzz(f, llmengine.Protocol{}, cases()) }

func TestEncode(t *testing.T) {
	for stream, path := range map[bool]string{true: "/llm/completions-stream", false: "/llm/completions-sync"} {
		req := wire.Request{Model: "a&b", Prompt: "a", MaxTokens: 5, Stream: stream}
		wiretest.CheckEncode(t, llmengine.Protocol{}, req, path, `{"prompt":"a","max_new_tokens":5,"temperature":0.2}`)
		if call, err := (llmengine.Protocol{}).Encode(req); err != nil || call.Query.Encode() != "model_endpoint_name=a%26b" {
			t.Errorf("got the query %q, %v; want the model's name", call.Query.Encode(), err)
		}
	}
}
