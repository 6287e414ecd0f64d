package openai_test

import (
	"fmt"
	"strings"
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/wiretest"
)

const (
	stop = `{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`
	done = "[DONE]"
	x    = `{"choices":[{"index":0,"delta":{"content":"x"}}]}`
)

func delta(fields string) string { return `{"choices":[{"index":0,"delta":{` + fields + `}}]}` }

func usageEvent(input, output int) string {
	return fmt.Sprintf(`{"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`, input, output)
}

// finished is a stream of the payloads with a clean end.
func finished(payloads ...string) string { return wiretest.Events(append(payloads, stop, done)...) }

func hardCases() []wiretest.Case {
	events := wiretest.Events
	justX := result{Text: "x", Outputs: 1, Finish: "stop"}
	counted := func(u wire.Usage) result { return result{Text: "x", Outputs: 1, Finish: "stop", Usage: u} }
	afterX := func(outcome wiretest.Outcome, message string) result {
		return result{Text: "x", Outputs: 1, Outcome: outcome, Message: message}
	}
	malformed := func(problem string) result { return result{Outcome: wiretest.Malformed, Message: problem} }
	const whole = `{"choices":[{"message":{"content":"x"},"finish_reason":"stop"}]}`
	wholeX := result{Text: "x", Outputs: 1, Whole: true, Finish: "stop"}

	var cases []wiretest.Case
	add := func(name, body string, want result) {
		cases = append(cases, wiretest.Case{Name: name, Body: body, Want: want})
	}

	// Framing.
	add("comments", ":\n\n: still here\n\n"+finished(x), justX)
	add("CRLF", strings.ReplaceAll(finished(x), "\n", "\r\n"), justX)
	add("CR", strings.ReplaceAll(finished(x), "\n", "\r"), justX)
	add("no space after the colon", strings.ReplaceAll(finished(x), "data: ", "data:"), justX)
	add("byte order mark", "\ufeff"+finished(x), justX)
	add("ping and empty events", "event: ping\ndata: alive\n\ndata:\n\n"+finished(x), justX)
	add("no last blank line", strings.TrimSpace(finished(x)), justX)
	add("bytes after the end", finished(x)+events("{oops", x), justX)
	add("characters of several bytes", finished(delta(`"content":"€"`), delta(`"content":"\ud83d\ude00\n"`)),
		result{Text: "€😀\n", Outputs: 2, Finish: "stop"})

	// What is output.
	add("role only", finished(delta(`"role":"assistant","content":""`), x), justX)
	add("null content", finished(delta(`"role":"assistant","content":null,"tool_calls":null,"reasoning":null`), x), justX)
	add("content in parts", finished(delta(`"content":[{"type":"text","text":"x"}]`)), justX)
	add("refusal", finished(delta(`"content":null,"refusal":"x"`)), justX)
	add("fields of the wrong type", finished(`{"choices":7,"usage":"a","id":[]}`, `{"choices":[null]}`, delta(`"content":5`), x), justX)
	add("reasoning under either name", finished(delta(`"reasoning":"hm"`), delta(`"reasoning_content":" so"`), x),
		result{Text: "x", Reasoning: "hm so", Outputs: 3, Finish: "stop"})
	add("reasoning under both names", finished(delta(`"reasoning":"hm","reasoning_content":"hm"`)),
		result{Reasoning: "hm", Outputs: 1, Finish: "stop"})
	add("tool call", finished(delta(`"tool_calls":[]`),
		delta(`"tool_calls":[{"index":0,"id":"c1","function":{"name":"f","arguments":""}}]`),
		delta(`"tool_calls":[{"index":0,"function":{"arguments":"{}"}}]`)),
		result{ToolCall: "f{}", Outputs: 2, Finish: "stop"})
	add("function call", finished(delta(`"function_call":{"name":"f","arguments":"{}"}`)), result{ToolCall: "f{}", Outputs: 1, Finish: "stop"})

	// Counts.
	const sevenOne = `"usage":{"prompt_tokens":7,"completion_tokens":1}}`
	add("empty choices", finished(x, usageEvent(7, 1)), counted(usage(7, 1)))
	add("null choices", finished(x, `{"choices":null,`+sevenOne), counted(usage(7, 1)))
	add("missing choices", finished(x, `{`+sevenOne), counted(usage(7, 1)))
	add("a reported zero stays zero", finished(x, usageEvent(0, 0)), counted(usage(0, 0)))
	add("the latest usage stands", finished(usageEvent(7, 1), x, usageEvent(7, 2), `{"usage":null}`), counted(usage(7, 2)))
	add("impossible counts", finished(x, `{"usage":{"prompt_tokens":-1,"completion_tokens":1e30}}`), justX)
	add("usage on the finish event", events(x, `{"choices":[{"text":"","finish_reason":"stop"}],"usage":{"completion_tokens":2}}`, done),
		counted(wire.Usage{Output: new(2)}))
	add("nested details", finished(x, `{"usage":{"prompt_tokens_details":{"cached_tokens":3},"completion_tokens_details":{"reasoning_tokens":9}}}`),
		counted(wire.Usage{Cached: new(3), Reasoning: new(9)}))
	add("flat details", finished(x, `{"usage":{"prompt_cache_hit_tokens":3,"reasoning_tokens":9}}`),
		counted(wire.Usage{Cached: new(3), Reasoning: new(9)}))
	add("Groq's usage", finished(x, `{"x_groq":{`+sevenOne+`,"usage":null}`), counted(usage(7, 1)))

	// Ends.
	add("finish reason without DONE", events(x, stop), justX)
	add("usage closes an answer", events(x, usageEvent(7, 1), done), result{Text: "x", Outputs: 1, Usage: usage(7, 1)})
	add("early usage closes nothing", events(usageEvent(7, 0), x), result{Text: "x", Outputs: 1, Usage: usage(7, 0), Outcome: wiretest.Truncated})
	add("EOF after the first event", events(x), afterX(wiretest.Truncated, ""))
	add("EOF inside an event", events(x)+`data: {"choi`, afterX(wiretest.Truncated, ""))
	add("DONE without a finish reason", events(x, done), afterX(wiretest.Truncated, ""))
	add("bare DONE", events(done), result{Outcome: wiretest.Truncated})
	add("empty body", "", result{Outcome: wiretest.Truncated})
	add("only comments", ": a\n\n: b\n\n", result{Outcome: wiretest.Truncated})

	// Failures under status 200.
	add("error event", events(x, `{"error":{"message":"worker died","code":500}}`, done), afterX(wiretest.Failed, "worker died"))
	add("flat error", events(x, `{"object":"error","message":"busy","code":429}`), afterX(wiretest.Overloaded, "busy"))
	add("named error", events(x)+"event: error\ndata: it broke\n\n", afterX(wiretest.Failed, "it broke"))
	add("error field", events(x)+"error: {\"message\":\"no slot\"}\n\n", afterX(wiretest.Failed, "no slot"))
	add("Groq's error", finished(x, `{"x_groq":{"error":"over_capacity"}}`), afterX(wiretest.Overloaded, "over_capacity"))
	add("error after the finish reason", events(stop, `{"error":"late"}`, done), result{Finish: "stop", Outcome: wiretest.Failed, Message: "late"})
	add("abort", events(`{"choices":[{"finish_reason":"abort"}]}`, done),
		result{Finish: "abort", Outcome: wiretest.Failed, Message: "the server gave up the answer, with the finish reason abort"})
	add("empty errors", finished(`{"error":null}`, `{"error":""}`, `{"error":false}`, `{"error":{ }}`, x), justX)
	add("invalid JSON", finished(x, "{oops"), afterX(wiretest.Malformed, "invalid JSON"))
	add("cut JSON", finished(x, x[:len(x)-1]), afterX(wiretest.Malformed, "invalid JSON"))
	add("not an object", finished("[1]"), malformed("not a JSON object"))
	add("HTML", "<!doctype html>\n<title>Sign in</title>\n\n", malformed("neither JSON nor an event stream"))

	// Whole bodies.
	add("whole body after keep-alive space", "\n \r\n"+whole, wholeX)
	add("whole body with a byte order mark", "\ufeff"+whole, wholeX)
	add("whole body cut", whole[:len(whole)-2], malformed("invalid JSON"))
	add("whole body without choices", `{"status":"ok"}`, malformed("a completion with no choices"))
	add("whole error", `{"error":{"message":"no credit"}}`, result{Outcome: wiretest.Failed, Message: "no credit"})
	return cases
}

func TestHardCases(t *testing.T) { wiretest.Run(t, openai.Chat{}, hardCases()) }

func TestLargeInput(t *testing.T) {
	long := strings.Repeat("z", 2<<20)
	nested := func(depth int) string {
		return `{"choices":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + "}"
	}
	wiretest.Run(t, openai.Chat{}, []wiretest.Case{
		{Name: "an event of 2 MiB", Body: finished(delta(`"content":"` + long + `"`)), Want: result{Text: long, Outputs: 1, Finish: "stop"}},
		{Name: "an endless line", Body: "data: " + strings.Repeat(long, 8),
			Want: result{Outcome: wiretest.Malformed, Message: "an event is larger than the limit of 16 MiB"}},
		{Name: "deep nesting", Body: finished(nested(9000)), Want: result{Finish: "stop"}},
		{Name: "nesting past the limit", Body: finished(nested(1 << 20)), Want: result{Outcome: wiretest.Malformed, Message: "invalid JSON"}},
	})
}

func TestReplyKeepsTheFirstID(t *testing.T) {
	decoder := wire.NewDecoder(openai.Chat{}, nil, func(wire.Delta) {})
	if err := decoder.Push([]byte(finished(`{"id":""}`, `{"id":"a"}`, `{"id":"b"}`))); err != nil {
		t.Fatal(err)
	}
	if reply := decoder.Reply(); reply.ID != "a" || !reply.Ended {
		t.Errorf("reply %+v, want the ID a and an end", reply)
	}
}
