package wire_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/wiretest"
)

// describeUsage lists the known counts, as in "in=3 out=2".
func describeUsage(u wire.Usage) string {
	var words []string
	if u.Model != "" {
		words = append(words, u.Model)
	}
	names := []string{"in", "cached", "write", "hour", "out", "reasoning"}
	for i, count := range []*int{u.Input, u.Cached, u.CacheWrite, u.CacheWriteHour, u.Output, u.Reasoning} {
		if count != nil {
			words = append(words, fmt.Sprint(names[i], "=", *count))
		}
	}
	if u.Unexplained > 0 {
		words = append(words, fmt.Sprint("unexplained=", u.Unexplained))
	}
	for _, apart := range u.Apart {
		words = append(words, "+ "+describeUsage(apart))
	}
	return strings.Join(words, " ")
}

// usageCases are written after the providers' clients and docs. None is a capture.
func usageCases() map[string][2]string {
	const counted = `"usage":{"prompt_tokens":7,"completion_tokens":2}`
	message := func(usage string) string { return `{"type":"message","content":[],"usage":{` + usage + `}}` }
	step := func(kind, model string, input, output int) string {
		return fmt.Sprintf(`{"type":%q,"model":%q,"input_tokens":%d,"output_tokens":%d}`, kind, model, input, output)
	}
	itemised := func(input, output int, steps ...string) string {
		return message(fmt.Sprintf(`"input_tokens":%d,"output_tokens":%d,"iterations":[%s]`, input, output, strings.Join(steps, ",")))
	}
	vectors := `[` + strings.Repeat(`{"embedding":[0.1,-2e-3],"note":"]}\"\\"},`, 2000) + `{}]`
	return map[string][2]string{
		"Anthropic's cache writes": {message(`"input_tokens":10,"cache_creation_input_tokens":20000,"output_tokens":100,` +
			`"cache_creation":{"ephemeral_5m_input_tokens":15000,"ephemeral_1h_input_tokens":5000}`), "in=20010 write=20000 hour=5000 out=100"},
		"its stream, whose end lacks the lifetimes": {wiretest.Events(
			`{"type":"message_start","message":{"usage":{"input_tokens":10,"cache_creation_input_tokens":30,"output_tokens":1,`+
				`"cache_creation":{"ephemeral_1h_input_tokens":30}}}}`,
			`{"type":"message_delta","usage":{"output_tokens":9}}`), "in=40 write=30 hour=30 out=9"},
		"its stream, cut short": {wiretest.Events(`{"type":"message_start","message":{"usage":{"input_tokens":10,"output_tokens":1}}}`), "in=10"},
		"OpenAI's cache writes": {`{"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":60,"cache_write_tokens":30},` +
			`"output_tokens":5,"total_tokens":105}}`, "in=100 cached=60 write=30 out=5"},
		"LiteLLM's": {`{"usage":{"prompt_tokens":100,"completion_tokens":5,"prompt_tokens_details":{"cache_creation_tokens":30,` +
			`"cache_creation_token_details":{"ephemeral_1h_input_tokens":20}}}}`, "in=100 write=30 hour=20 out=5"},
		"Bedrock's": {`{"usage":{"inputTokens":10,"outputTokens":5,"totalTokens":105,"cacheReadInputTokens":60,"cacheWriteInputTokens":30,` +
			`"cacheDetails":[{"ttl":"5m","inputTokens":10},{"ttl":"1h","inputTokens":20}]}}`, "in=100 cached=60 write=30 hour=20 out=5"},
		"more written than read": {`{"usage":{"prompt_tokens":10,"completion_tokens":5,"cache_write_tokens":30}}`, "in=10 write=30 out=5 unexplained=20"},

		"compaction":           {itemised(23, 10, step("compaction", "m", 180, 35), step("message", "m", 23, 10)), "in=23 out=10 + in=180 out=35"},
		"compaction alone":     {itemised(0, 0, step("compaction", "", 180, 35)), "in=0 out=0 + in=180 out=35"},
		"compaction, added up": {itemised(203, 45, step("compaction", "", 180, 35), step("message", "m", 23, 10)), "in=203 out=45"},
		"an advisor": {itemised(3, 9, step("message", "m", 1, 4), step("advisor_message", "wise", 50, 7), step("message", "m", 2, 5)),
			"in=3 out=9 + wise in=50 out=7"},
		"a fallback": {itemised(9, 5, step("message", "a", 8, 0), step("message", "b", 10, 3), step("fallback_message", "c", 9, 5)),
			"c in=9 out=5 + b in=10 out=3"},

		"Gemini's list": {`[{"usageMetadata":{"promptTokenCount":9,"totalTokenCount":9}},` + "\r\n" + `{"usageMetadata":{"promptTokenCount":9,` +
			`"toolUsePromptTokenCount":6,"candidatesTokenCount":3,"thoughtsTokenCount":20,"totalTokenCount":38}}]`, "in=15 out=23 reasoning=20"},
		"Ollama's embed":    {`{"embeddings":` + vectors + `,"prompt_eval_count":8}`, "in=8"},
		"Cohere's embed":    {`{"meta":{"billed_units":{"input_tokens":8}}}`, "in=8"},
		"Cohere's chat":     {`{"usage":{"billed_units":{"input_tokens":8,"output_tokens":2},"tokens":{"input_tokens":70}}}`, "in=8 out=2"},
		"only a total":      {`{"usage":{"total_tokens":8}}`, "in=8"},
		"SGLang's batch":    {`[{"meta_info":{"prompt_tokens":3}},{"meta_info":{"prompt_tokens":4}}]`, "in=7"},
		"a failed response": {wiretest.Events(`{"type":"response.failed","response":{"error":{"code":"x"},` + counted + `}}`), "in=7 out=2"},

		"white space":           {"{\n  \"usage\" : {\n    \"prompt_tokens\" : 7\n  }\n}\n", "in=7"},
		"after a long text":     {`{"text":"` + strings.Repeat(`\"\\{`, 30_000) + `",` + counted + `}`, "in=7 out=2"},
		"before a long list":    {`{` + counted + `,"data":` + vectors + `}`, "in=7 out=2"},
		"after a broken event":  {wiretest.Events(`{"choices":[`, `{"text":"a`, `{`+counted+`}`), "in=7 out=2"},
		"in the model's output": {`{"text":"{\"usage\":{\"prompt_tokens\":7}}","input":{` + counted + `}}`, ""},
		"in seconds":            {`{"usage":{"type":"duration","seconds":3},"word_count":2}`, ""},
		"all zeros":             {`{"usage":{"input_tokens":0,"output_tokens":0}}`, ""},
	}
}

func scanUsage(body []byte, size int) (wire.Usage, int) {
	var scanner wire.UsageScanner
	for piece := range slices.Chunk(body, size) {
		scanner.Push(piece)
	}
	return scanner.Usage, scanner.Found
}

func TestUsageIsFoundInAnyAnswer(t *testing.T) {
	for name, c := range usageCases() {
		for _, size := range []int{1, 7, 1 << 20} {
			if usage, found := scanUsage([]byte(c[0]), size); describeUsage(usage) != c[1] || (found > 0) != (c[1] != "") {
				t.Errorf("%s, in pieces of %d: got %q from %d objects, want %q", name, size, describeUsage(usage), found, c[1])
			}
		}
	}
}

func FuzzUsageScanner(f *testing.F) {
	for _, c := range usageCases() {
		f.Add([]byte(c[0][:min(len(c[0]), 1000)]), uint8(len(c[0])))
	}
	f.Fuzz(func(t *testing.T, body []byte, size uint8) {
		whole, _ := scanUsage(body, len(body)+1)
		if pieces, _ := scanUsage(body, 1+int(size)); !reflect.DeepEqual(whole, pieces) {
			t.Fatalf("got %q in one piece, and %q in several", describeUsage(whole), describeUsage(pieces))
		}
	})
}
