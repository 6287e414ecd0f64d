package anthropic_test

import (
	"os"
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/anthropic"
	"tokenmeter/internal/wire/wiretest"
)

type result = wiretest.Result

const (
	x    = `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"x"}}`
	stop = `{"type":"message_stop"}`
)

func start(usage string) string {
	return `{"type":"message_start","message":{"id":"m1","usage":{` + usage + `}}}`
}
func block(fields string) string {
	return `{"type":"content_block_start","content_block":{` + fields + `}}`
}
func delta(fields string) string { return `{"type":"content_block_delta","delta":{` + fields + `}}` }

func end(usage string) string {
	return `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{` + usage + `}}`
}

func captures(t testing.TB) []wiretest.Case {
	const words = " operations wi expression oper defined keyword"
	return wiretest.Captures(t, os.DirFS("testdata"), map[string]result{
		"llama.cpp/messages-stream":    {Text: words, Outputs: 6, Finish: "max_tokens", Usage: wiretest.CachedUsage(29, 4, 6)},
		"llama.cpp/messages-nonstream": {Text: words, Outputs: 1, Whole: true, Finish: "max_tokens", Usage: wiretest.CachedUsage(29, 28, 6)},
		"llama.cpp/eos-messages":       {Text: " for", Outputs: 1, Finish: "end_turn", Usage: wiretest.CachedUsage(27, 26, 2)},
		"ollama/messages-stream":       {Text: words, Outputs: 6, Finish: "max_tokens", Usage: wiretest.Usage(29, 6)},
		"ollama/messages-nonstream":    {Text: words, Outputs: 1, Whole: true, Finish: "max_tokens", Usage: wiretest.Usage(29, 6)},
		"ollama/eos-messages":          {Text: " for", Outputs: 1, Finish: "end_turn", Usage: wiretest.Usage(27, 2)},
	})
}

func hardCases() []wiretest.Case {
	events := wiretest.Events
	counted := func(u wire.Usage) result { return result{Text: "x", Outputs: 1, Finish: "end_turn", Usage: u} }
	afterX := func(outcome wiretest.Outcome, message string) result {
		return result{Text: "x", Outputs: 1, Outcome: outcome, Message: message}
	}
	const overloaded = `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`
	const parts = `"input_tokens":3,"cache_read_input_tokens":20,"cache_creation_input_tokens":100,"output_tokens":1`
	return []wiretest.Case{
		{Name: "the input has three parts", Body: events(start(parts), x, end(`"output_tokens":5`), stop), Want: counted(wiretest.WrittenUsage(123, 20, 100, 5))},
		{Name: "later usage overrides each part",
			Body: events(start(parts), x, end(`"input_tokens":4,"cache_read_input_tokens":null,"output_tokens":5`), end(`"output_tokens":6`), stop),
			Want: counted(wiretest.WrittenUsage(124, 20, 100, 6))},
		{Name: "a later zero is a placeholder", Body: events(start(`"input_tokens":7`), x, end(`"input_tokens":0,"output_tokens":5`), stop),
			Want: counted(wiretest.Usage(7, 5))},
		{Name: "an unknown block", Body: events(block(`"type":"compaction"`), delta(`"type":"compaction_delta","content":"so far"`), x, end(""), stop),
			Want: result{Text: "x", Outputs: 1, Finish: "end_turn", Unread: wire.Unread{Name: "compaction", Events: 2}}},
		{Name: "a stop reason of failure", Body: events(x, `{"type":"message_delta","delta":{"stop_reason":"server_timeout"}}`, stop),
			Want: result{Text: "x", Outputs: 1, Finish: "server_timeout", Outcome: wiretest.Failed,
				Message: "the server gave up the answer, with the finish reason server_timeout"}},
		{Name: "all zeros are no counts", Body: events(start(`"input_tokens":0`), x, end(`"output_tokens":0`), stop), Want: counted(wire.Usage{})},
		{Name: "thinking",
			Body: events(block(`"type":"thinking","thinking":""`), delta(`"type":"thinking_delta","thinking":"hm"`),
				delta(`"type":"signature_delta","signature":"abc"`), block(`"type":"redacted_thinking","data":"abc"`), x,
				end(`"output_tokens":5,"output_tokens_details":{"thinking_tokens":4}`), stop),
			Want: result{Text: "x", Reasoning: "hm", Outputs: 2, Finish: "end_turn", Usage: wire.Usage{Output: new(5), Reasoning: new(4)}}},
		{Name: "tool input",
			Body: events(block(`"type":"tool_use","name":"f","input":{}`), delta(`"type":"input_json_delta","partial_json":"{\"a\":1}"`), end(""), stop),
			Want: result{ToolCall: `f{"a":1}`, Outputs: 2, Finish: "end_turn"}},
		{Name: "events without output",
			Body: "event: ping\ndata: {}\n\n" + events(`{"type":"ping"}`, `{"type":"new"}`, delta(`"citation":{"text":"a"}`), delta(`"text":7`), x, end(""), stop, "{oops"),
			Want: counted(wire.Usage{})},
		{Name: "the type only in the event's name", Body: "event: content_block_delta\n" + events(`{"delta":{"text":"x"}}`, end(""), "[DONE]"),
			Want: counted(wire.Usage{})},
		{Name: "a cut stream has no output count", Body: events(start(`"input_tokens":7,"output_tokens":1`), x),
			Want: result{Text: "x", Outputs: 1, Usage: wire.Usage{Input: new(7)}, Outcome: wiretest.Truncated}},
		{Name: "a stop without a reason", Body: events(x, `{"type":"message_delta","delta":{"stop_reason":null}}`, stop), Want: afterX(wiretest.Truncated, "")},
		{Name: "overload", Body: events(x) + "event: error\n" + events(overloaded), Want: afterX(wiretest.Overloaded, "Overloaded")},
		{Name: "an unnamed error", Body: events(x, `{"type":"error","message":"no"}`, stop), Want: afterX(wiretest.Failed, "no")},
		{Name: "llama.cpp's error", Body: events(x) + "event: error\n" + events(`{"code":500,"message":"no","type":"server_error"}`), Want: afterX(wiretest.Failed, "no")},
		{Name: "invalid JSON", Body: events(x, "{oops"), Want: afterX(wiretest.Malformed, "invalid JSON")},
		{Name: "whole with every block",
			Body: `{"content":[{"type":"thinking","thinking":"hm"},{"type":"text","text":"x"},{"type":"tool_use","name":"f","input":{"a":1}}],"stop_reason":"tool_use"}`,
			Want: result{Text: "x", Reasoning: "hm", ToolCall: `f{"a":1}`, Outputs: 1, Whole: true, Finish: "tool_use"}},
		{Name: "whole but abandoned", Body: `{"content":[{"text":"x"}],"usage":{"input_tokens":0,"output_tokens":0}}`,
			Want: result{Text: "x", Outputs: 1, Whole: true, Outcome: wiretest.Truncated}},
		{Name: "whole error", Body: overloaded, Want: result{Outcome: wiretest.Overloaded, Message: "Overloaded"}},
		{Name: "whole of another protocol", Body: `{"choices":[]}`, Want: result{Outcome: wiretest.Malformed, Message: "a response that is not a message"}},
	}
}

func TestCaptures(t *testing.T) { wiretest.Run(t, anthropic.Messages{}, captures(t)) }

func TestHardCases(t *testing.T) { wiretest.Run(t, anthropic.Messages{}, hardCases()) }

func TestCuts(t *testing.T) {
	for _, c := range captures(t) {
		wiretest.RunCuts(t, anthropic.Messages{}, c.Body, `"stop_reason":"`)
	}
}

func FuzzDecode(f *testing.F) { wiretest.Fuzz(f, anthropic.Messages{}, hardCases()) }

func TestEncode(t *testing.T) {
	const opening = `{"model":"m","messages":[{"role":"user","content":"a"}],"max_tokens":5,`
	req := wire.Request{Model: "m", Prompt: "a", MaxTokens: 5}
	wiretest.CheckEncode(t, anthropic.Messages{}, req, "/messages", opening+`"stream":false}`)
	req.Stream, req.ForceLength = true, true
	wiretest.CheckEncode(t, anthropic.Messages{}, req, "/messages", opening+`"stream":true}`)
	if version := (anthropic.Messages{}).Traits().Header.Get("anthropic-version"); version != "2023-06-01" {
		t.Errorf("version %q, want 2023-06-01", version)
	}
}
