package openai_test

import (
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/wiretest"
)

// providerCases are written after the providers' clients and docs. None is a capture.
func providerCases() (cases []wiretest.Case) {
	events := wiretest.Events
	add := func(name, body string, want result) {
		cases = append(cases, wiretest.Case{Name: name, Body: body, Want: want})
	}
	counted := func(u wire.Usage) result { return result{Text: "x", Outputs: 1, Finish: "stop", Usage: u} }
	count := func(name, model, fields string, want wire.Usage) {
		add(name, events(x, stop, `{"model":"`+model+`","choices":[],"usage":{`+fields+`}}`, done), counted(want))
	}
	detailed := func(input, output int) wire.Usage {
		return wire.Usage{Input: &input, Cached: new(64), Output: &output, Reasoning: new(300)}
	}
	off := func(u wire.Usage, by int) wire.Usage {
		u.Unexplained = by
		return u
	}

	const details = `,"prompt_tokens_details":{"cached_tokens":64},"completion_tokens_details":{"reasoning_tokens":300}`
	count("OpenAI", "o3", `"prompt_tokens":100,"completion_tokens":320,"total_tokens":420`+details, detailed(100, 320))
	count("xAI", "grok-4", `"prompt_tokens":100,"completion_tokens":20,"total_tokens":420`+details, detailed(100, 320))
	count("xAI, with more text than reasoning", "grok-4", `"prompt_tokens":100,"completion_tokens":500,"total_tokens":900`+details, detailed(100, 800))
	count("the cache apart", "m", `"prompt_tokens":36,"completion_tokens":320,"total_tokens":420`+details, detailed(100, 320))
	count("the cache and reasoning apart", "m", `"prompt_tokens":36,"completion_tokens":20,"total_tokens":420`+details, detailed(100, 320))
	count("no total", "m", `"prompt_tokens":100,"completion_tokens":320`+details, detailed(100, 320))
	count("Gemini", "gemini-2.5-flash", `"completion_tokens":3,"prompt_tokens":9,"total_tokens":105`,
		wire.Usage{Input: new(9), Output: new(96), Reasoning: new(93)})
	count("only the total has the output", "m", `"prompt_tokens":9,"total_tokens":105`, usage(9, 96))
	count("DeepSeek", "deepseek-reasoner", `"prompt_tokens":100,"completion_tokens":320,"total_tokens":420,"prompt_cache_hit_tokens":64,`+
		`"prompt_cache_miss_tokens":36,"completion_tokens_details":{"reasoning_tokens":300}`, detailed(100, 320))
	count("OpenRouter", "m", `"prompt_tokens":100,"completion_tokens":20,"total_tokens":120,"cost":0.1,`+
		`"prompt_tokens_details":{"cached_tokens":64,"cache_write_tokens":30}`, wiretest.WrittenUsage(100, 64, 30, 20))
	count("a gateway to Anthropic", "m", `"prompt_tokens":6,"completion_tokens":20,"total_tokens":120,`+
		`"cache_read_input_tokens":64,"cache_creation_input_tokens":30`, wiretest.WrittenUsage(100, 64, 30, 20))
	count("one of two keys left at 0", "m", `"prompt_tokens":100,"completion_tokens":320`+details+`,"reasoning_tokens":0`, detailed(100, 320))
	count("a total left at 0", "m", `"prompt_tokens":7,"total_tokens":0,"completion_tokens":1`, usage(7, 1))
	count("a total in the details", "m", `"prompt_tokens":7,"completion_tokens":1,"prompt_tokens_details":{"total_tokens":7}`, usage(7, 1))
	add("Kimi", events(x, `{"choices":[{"delta":{},"finish_reason":"stop","usage":{"prompt_tokens":100,"completion_tokens":20,`+
		`"total_tokens":120,"cached_tokens":64}}]}`, done), counted(cachedUsage(100, 64, 20)))
	add("the usage of all outranks that of a choice", finished(x, `{"usage":{"prompt_tokens":7,"completion_tokens":2},`+
		`"choices":[{"usage":{"prompt_tokens":7,"completion_tokens":1}}]}`), counted(usage(7, 2)))
	add("streamed reasoning is never 0 tokens", finished(delta(`"reasoning_content":"hm"`), `{"usage":{"completion_tokens":1,"reasoning_tokens":0}}`),
		result{Reasoning: "hm", Outputs: 1, Finish: "stop", Usage: wire.Usage{Output: new(1)}})

	count("a total too large", "m", `"prompt_tokens":100,"completion_tokens":20,"total_tokens":420`, off(usage(100, 20), 300))
	count("a total too small", "gemini", `"prompt_tokens":100,"completion_tokens":20,"total_tokens":100`, off(usage(100, 20), 20))
	count("more reasoning than output", "m", `"prompt_tokens":100,"completion_tokens":20,"total_tokens":120`+details, off(detailed(100, 20), 280))
	count("more cached than input", "m", `"prompt_tokens":60,"completion_tokens":320`+details, off(detailed(60, 320), 4))
	add("a later usage that adds up", finished(x, `{"usage":{"prompt_tokens":7,"completion_tokens":0,"total_tokens":9}}`, usageEvent(7, 2)), counted(usage(7, 2)))

	thought := result{Text: "x", Reasoning: "hm", Outputs: 2, Finish: "stop"}
	const thinking = `{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}`
	const reasoningText = `"reasoning_details":[{"type":"reasoning.text","text":"hm"}]`
	add("Mistral's thinking", finished(delta(`"content":[`+thinking+`]`), x), thought)
	add("Mistral's whole answer", `{"choices":[{"message":{"content":[`+thinking+`,{"type":"text","text":"x"},`+
		`{"type":"reference","reference_ids":[1]}]},"finish_reason":"model_length"}]}`,
		result{Text: "x", Reasoning: "hm", Outputs: 1, Whole: true, Finish: "model_length"})
	add("thinking as a string", finished(delta(`"content":[{"type":"thinking","thinking":"hm"}]`), x), thought)
	add("reasoning details", finished(delta(reasoningText), delta(`"reasoning_details":[{"type":"reasoning.encrypted","data":"e30"}]`), x), thought)
	add("a summary of reasoning", finished(delta(`"reasoning_details":[{"type":"reasoning.summary","summary":"hm"}]`), x), thought)
	add("reasoning, then its details", finished(delta(`"reasoning":"hm",`+reasoningText), x), thought)
	add("details, then the reasoning", finished(delta(reasoningText+`,"reasoning":"hm"`), x), thought)
	add("a refusal as a part", finished(delta(`"content":[{"type":"refusal","refusal":"x"}]`)), counted(wire.Usage{}))
	add("a custom tool", finished(delta(`"tool_calls":[{"type":"custom","custom":{"name":"f","input":"1"}}]`)), result{ToolCall: "f1", Outputs: 1, Finish: "stop"})
	add("what is not output", finished(`{"id":"","choices":[],"prompt_filter_results":[{"prompt_index":0}]}`,
		delta(`"role":"assistant","audio":null,"images":[],"token_id":5`), delta(`"content":"x","channel":"final"`),
		`{"choices":[{"content_filter_offsets":{"check_offset":0},"finish_reason":null}]}`,
		delta(`"extra_content":{"google":{"thought_signature":"e30"}}`)), counted(wire.Usage{}))

	unread := func(name string, events int) result {
		return result{Text: "x", Outputs: 1, Finish: "stop", Unread: wire.Unread{Name: name, Events: events}}
	}
	audio := delta(`"audio":{"data":"e30"}`)
	add("an unknown key", finished(audio, audio, x), unread("audio", 2))
	add("an unknown part", finished(delta(`"content":[{"type":"musing","text":"hm"}]`), x), unread("musing", 1))
	add("an unknown part beside text", finished(delta(`"content":[{"type":"text","text":"x"},{"type":"image_url"}]`)), unread("image_url", 0))

	for _, end := range []struct {
		reason  string
		outcome wiretest.Outcome
	}{
		{"server_interrupted", wiretest.Failed}, {"aborted", wiretest.Failed}, {"ERROR", wiretest.Failed},
		{"function_call_filter: MALFORMED_FUNCTION_CALL", wiretest.Failed}, {"insufficient_system_resource", wiretest.Overloaded},
		{"content_filter", wiretest.OK}, {"novel", wiretest.OK},
	} {
		last := `{"choices":[{"finish_reason":"` + end.reason + `"},{"finish_reason":null}]}`
		want := result{Finish: end.reason, Outcome: end.outcome}
		if end.outcome != wiretest.OK {
			want.Message = "the server gave up the answer, with the finish reason " + end.reason
		}
		add(end.reason, events(last, done), want)
		want.Whole = end.outcome == wiretest.OK
		add(end.reason+", whole", last, want)
	}
	add("one choice of two fails", `{"choices":[{"finish_reason":"aborted"},{"finish_reason":"stop"}]}`,
		result{Finish: "aborted", Outcome: wiretest.Failed, Message: "the server gave up the answer, with the finish reason aborted"})
	add("an error in a choice", events(`{"choices":[{"error":{"code":429,"message":"slow down"},"finish_reason":"error"}]}`),
		result{Outcome: wiretest.Overloaded, Message: "slow down"})
	add("SGLang's full queue", events(`{"error":{"object":"error","message":"The request queue is full.","type":"SERVICE_UNAVAILABLE","code":503}}`, done),
		result{Outcome: wiretest.Overloaded, Message: "The request queue is full."})
	return cases
}

func TestProviders(t *testing.T) { wiretest.Run(t, openai.Chat{}, providerCases()) }
