package openai_test

import (
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/wiretest"
)

func responsesCaptures(t testing.TB) []wiretest.Case {
	ollamaUsage := cachedUsage(29, 0, 6)
	ollamaUsage.Reasoning = new(0)
	return captures(t, map[string]result{
		"llama.cpp/responses-stream":    {Text: sixWords, Outputs: 6, Finish: "completed", Usage: cachedUsage(29, 4, 6)},
		"llama.cpp/responses-nonstream": {Text: sixWords, Outputs: 1, Whole: true, Finish: "completed", Usage: cachedUsage(29, 28, 6)},
		"ollama/responses-stream":       {Text: sixWords, Outputs: 6, Finish: "completed", Usage: ollamaUsage},
		"ollama/responses-nonstream":    {Text: sixWords, Outputs: 1, Whole: true, Finish: "completed", Usage: ollamaUsage},
	})
}

func responsesCases() []wiretest.Case {
	events := wiretest.Events
	piece := func(kind, text string) string { return `{"type":"response.` + kind + `.delta","delta":"` + text + `"}` }
	end := func(kind, fields string) string {
		return `{"type":"response.` + kind + `","response":{` + fields + `}}`
	}
	reasoned := func(n string) string {
		return end("completed", `"usage":{"output_tokens_details":{"reasoning_tokens":`+n+`}}`)
	}
	x, completed := piece("output_text", "x"), end("completed", "")
	afterX := func(outcome wiretest.Outcome, message string) result {
		return result{Text: "x", Outputs: 1, Outcome: outcome, Message: message}
	}
	const outputX = `"output":[{"type":"message","content":[{"type":"output_text","text":"x"}]}]`
	return []wiretest.Case{
		{Name: "the limit is a normal end",
			Body: events(x, end("incomplete", `"incomplete_details":{"reason":"max_output_tokens"},"usage":{"input_tokens":7,"output_tokens":1}`), "{oops"),
			Want: result{Text: "x", Outputs: 1, Finish: "max_output_tokens", Usage: usage(7, 1)}},
		{Name: "reasoning that only the total holds",
			Body: events(x, end("completed", `"usage":{"input_tokens":100,"output_tokens":20,"total_tokens":420,"output_tokens_details":{"reasoning_tokens":300}}`)),
			Want: result{Text: "x", Outputs: 1, Finish: "completed", Usage: wire.Usage{Input: new(100), Output: new(320), Reasoning: new(300)}}},
		{Name: "an unknown delta", Body: events(piece("audio", "e30"), x, completed),
			Want: result{Text: "x", Outputs: 1, Finish: "completed", Unread: wire.Unread{Name: "response.audio.delta", Events: 1}}},
		{Name: "an unknown item", Body: `{"output":[{"type":"image_generation_call"}]}`,
			Want: result{Whole: true, Finish: "completed", Unread: wire.Unread{Name: "image_generation_call", Events: 1}}},
		{Name: "hidden reasoning", Body: events(piece("refusal", "x"), reasoned("64")),
			Want: result{Text: "x", Outputs: 1, Finish: "completed", Usage: wire.Usage{Reasoning: new(64)}}},
		{Name: "reasoning that the server does not count", Body: events(piece("reasoning_text", "h"), piece("reasoning_summary_text", "m"), reasoned("0")),
			Want: result{Reasoning: "hm", Outputs: 2, Finish: "completed"}},
		{Name: "tool call",
			Body: events(`{"type":"response.output_item.added","item":{"type":"function_call","name":"f"}}`, piece("function_call_arguments", "{}"),
				`{"type":"response.function_call_arguments.done","arguments":"{}"}`, piece("custom_tool_call_input", "a"), completed),
			Want: result{ToolCall: "f{}a", Outputs: 3, Finish: "completed"}},
		{Name: "output only in the last event", Body: events(end("completed", outputX)), Want: result{Text: "x", Outputs: 1, Finish: "completed"}},
		{Name: "DONE is no end", Body: events(x, done, completed), Want: afterX(wiretest.Truncated, "")},
		{Name: "failed", Body: events(x, end("failed", `"error":{"code":"server_error","message":"no"}`)), Want: afterX(wiretest.Failed, "no")},
		{Name: "failed without words", Body: events(x, end("failed", "")), Want: afterX(wiretest.Failed, "the server gave up the answer, with the status failed")},
		{Name: "completed in name only", Body: events(x, end("completed", `"status":"cancelled"`)),
			Want: afterX(wiretest.Failed, "the server gave up the answer, with the status cancelled")},
		{Name: "error event", Body: events(x, `{"type":"error","code":"rate_limit_exceeded","message":"slow down"}`), Want: afterX(wiretest.Overloaded, "slow down")},
		{Name: "invalid JSON", Body: events(x, "{oops"), Want: afterX(wiretest.Malformed, "invalid JSON")},
		{Name: "whole with every item",
			Body: `{"status":"completed","output":[{"type":"reasoning","content":[{"text":"h"}],"summary":[{"text":"no"}]},{"type":"reasoning","summary":[{"text":"m"}]},` +
				`{"type":"message","content":[{"refusal":"x"}]},{"type":"function_call","name":"f","arguments":"{}"}]}`,
			Want: result{Text: "x", Reasoning: "hm", ToolCall: "f{}", Outputs: 1, Whole: true, Finish: "completed"}},
		{Name: "whole but abandoned", Body: `{"status":"completed",` + outputX + `,"usage":{"input_tokens":0,"output_tokens":0}}`,
			Want: result{Text: "x", Outputs: 1, Whole: true, Outcome: wiretest.Truncated}},
		{Name: "whole but only queued", Body: `{"status":"queued","output":[]}`, Want: result{Whole: true, Outcome: wiretest.Truncated}},
		{Name: "whole error", Body: `{"object":"error","message":"no"}`, Want: result{Outcome: wiretest.Failed, Message: "no"}},
		{Name: "whole of another protocol", Body: `{"choices":[]}`, Want: result{Outcome: wiretest.Malformed, Message: "a response with no output"}},
	}
}

func TestResponsesCaptures(t *testing.T) { wiretest.Run(t, openai.Responses{}, responsesCaptures(t)) }

func TestResponsesHardCases(t *testing.T) { wiretest.Run(t, openai.Responses{}, responsesCases()) }

func TestResponsesCuts(t *testing.T) {
	for _, c := range responsesCaptures(t) {
		wiretest.RunCuts(t, openai.Responses{}, c.Body, `"total_tokens"`)
	}
}

func FuzzResponses(f *testing.F) { wiretest.Fuzz(f, openai.Responses{}, responsesCases()) }

func TestEncodeResponses(t *testing.T) {
	req := wire.Request{Model: "m", Prompt: "a", MaxTokens: 16}
	wiretest.CheckEncode(t, openai.Responses{}, req, "/responses", `{"model":"m","input":"a","max_output_tokens":16,"stream":false,"store":false}`)
	req.Stream, req.ForceLength = true, true
	wiretest.CheckEncode(t, openai.Responses{}, req, "/responses", `{"model":"m","input":"a","max_output_tokens":16,"ignore_eos":true,"stream":true,"store":false}`)
}
