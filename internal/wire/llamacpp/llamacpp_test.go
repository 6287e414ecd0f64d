package llamacpp_test

import (
	"os"
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/llamacpp"
	"tokenmeter/internal/wire/wiretest"
)

type result = wiretest.Result

func captures(t testing.TB) []wiretest.Case {
	const words = " par pos using wi expression oper"
	usage, micros := wiretest.CachedUsage, wiretest.Micros
	return wiretest.Captures(t, os.DirFS("testdata"), map[string]result{
		"native-completion-stream":        {Text: words, Outputs: 6, Finish: "limit", Usage: usage(16, 0, 6), Timings: micros(1686, 1117)},
		"native-completion-stream-repeat": {Text: words, Outputs: 6, Finish: "limit", Usage: usage(16, 15, 6), Timings: micros(378, 961)},
		"native-completion-nonstream":     {Text: words, Outputs: 1, Whole: true, Finish: "limit", Usage: usage(16, 15, 6), Timings: micros(450, 1120)},
		"eos-native-completion":           {Text: " the and for", Outputs: 3, Finish: "eos", Usage: usage(14, 13, 4), Timings: micros(491, 1032)},
		"utf8-native-completion":          {Text: " the😀 and", Outputs: 3, Finish: "limit", Usage: usage(14, 0, 6), Timings: micros(1319, 948)},
	})
}

func hardCases() []wiretest.Case {
	const x = `{"content":"x","stop":false,"tokens_predicted":1,"tokens_evaluated":9}`
	events := wiretest.Events
	afterX := func(outcome wiretest.Outcome, message string) result {
		return result{Text: "x", Outputs: 1, Usage: wiretest.Usage(9, 1), Outcome: outcome, Message: message}
	}
	return []wiretest.Case{
		{Name: "a build without cache_n", Body: events(x, `{"content":"","stop":true,"tokens_cached":9,"timings":{"prompt_n":2}}`),
			Want: result{Text: "x", Outputs: 1, Usage: wiretest.CachedUsage(9, 7, 1)}},
		{Name: "more computed than sent", Body: events(x, `{"stop":true,"timings":{"prompt_n":20}}`), Want: afterX(wiretest.OK, "")},
		{Name: "bytes after the end", Body: events(x, `{"stop":true}`, "{oops"), Want: afterX(wiretest.OK, "")},
		{Name: "progress holds an earlier request's figures",
			Body: events(`{"content":"","stop":false,"prompt_progress":{"total":9},"timings":{"predicted_n":6,"predicted_ms":1}}`),
			Want: result{Outcome: wiretest.Truncated}},
		{Name: "no last event", Body: events(x) + ":\n\n", Want: afterX(wiretest.Truncated, "")},
		{Name: "error event", Body: events(x, `{"error":{"code":500,"message":"no slot"}}`), Want: afterX(wiretest.Failed, "no slot")},
		{Name: "the error field of older builds", Body: events(x) + "error: {\"code\":500,\"message\":\"no slot\"}\n\n", Want: afterX(wiretest.Failed, "no slot")},
		{Name: "invalid JSON", Body: events(x, "{oops"), Want: afterX(wiretest.Malformed, "invalid JSON")},
		{Name: "whole error", Body: `{"error":{"message":"no"}}`, Want: result{Outcome: wiretest.Failed, Message: "no"}},
		{Name: "whole of another protocol", Body: `{"choices":[]}`, Want: result{Outcome: wiretest.Malformed, Message: "a response with no content"}},
	}
}

func TestCaptures(t *testing.T) { wiretest.Run(t, llamacpp.Protocol{}, captures(t)) }

func TestHardCases(t *testing.T) { wiretest.Run(t, llamacpp.Protocol{}, hardCases()) }

func TestCuts(t *testing.T) {
	for _, c := range captures(t) {
		wiretest.RunCuts(t, llamacpp.Protocol{}, c.Body, `"timings"`)
	}
}

func FuzzDecode(f *testing.F) { wiretest.Fuzz(f, llamacpp.Protocol{}, hardCases()) }

func TestEncode(t *testing.T) {
	wiretest.CheckEncode(t, llamacpp.Protocol{}, wire.Request{Prompt: "a", MaxTokens: 5}, "/completion", `{"prompt":"a","n_predict":5,"stream":false}`)
	wiretest.CheckEncode(t, llamacpp.Protocol{}, wire.Request{Model: "m", Prompt: "a", MaxTokens: 5, Stream: true, ForceLength: true},
		"/completion", `{"model":"m","prompt":"a","n_predict":5,"ignore_eos":true,"stream":true}`)
}
