package openai_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/wiretest"
)

type result = wiretest.Result

var (
	usage       = wiretest.Usage
	cachedUsage = wiretest.CachedUsage
	micros      = wiretest.Micros
)

func readCapture(t testing.TB, name string) (int, http.Header, string) {
	t.Helper()
	return wiretest.ReadCapture(t, os.DirFS("testdata"), name)
}

func captures(t testing.TB, results map[string]result) []wiretest.Case {
	t.Helper()
	return wiretest.Captures(t, os.DirFS("testdata"), results)
}

const sixWords = " operations wi expression oper defined keyword"

func chatCaptures(t testing.TB) []wiretest.Case {
	const slowWords = " definition annotation that by should di"
	looping := " operations" + strings.Repeat(" the", 31)
	return captures(t, map[string]result{
		"llama.cpp/chat-stream":                   {Text: sixWords, Outputs: 6, Finish: "length", Usage: cachedUsage(27, 26, 6), Timings: micros(445, 1180)},
		"llama.cpp/chat-stream-usage":             {Text: sixWords, Outputs: 6, Finish: "length", Usage: cachedUsage(27, 0, 6), Timings: micros(7044, 1269)},
		"llama.cpp/chat-stream-timings-per-token": {Text: sixWords, Outputs: 6, Finish: "length", Usage: cachedUsage(27, 26, 6), Timings: micros(916, 1234)},
		"llama.cpp/chat-nonstream":                {Text: sixWords, Outputs: 1, Whole: true, Finish: "length", Usage: cachedUsage(27, 26, 6), Timings: micros(759, 955)},
		"llama.cpp/cache-cold":                    {Text: slowWords, Outputs: 6, Finish: "length", Usage: cachedUsage(414, 4, 6), Timings: micros(1086931, 225672)},
		"llama.cpp/cache-warm":                    {Text: slowWords, Outputs: 6, Finish: "length", Usage: cachedUsage(414, 413, 6), Timings: micros(55990, 233742)},
		"llama.cpp/context-full-chat":             {Text: " operations local contain", Outputs: 3, Finish: "length", Usage: cachedUsage(509, 0, 3), Timings: micros(51405, 1987)},
		"llama.cpp/eos-chat":                      {Text: " for", Outputs: 1, Finish: "stop", Usage: cachedUsage(27, 26, 2), Timings: micros(534, 230)},
		"llama.cpp/ignore-eos-chat":               {Text: strings.Repeat(" for", 6), Outputs: 6, Finish: "length", Usage: cachedUsage(27, 26, 6), Timings: micros(485, 1440)},
		"llama.cpp/one-token-chat":                {Text: " operations", Outputs: 1, Finish: "length", Usage: cachedUsage(27, 26, 1), Timings: micros(515, 1)},
		"llama.cpp/stop-string-chat":              {Text: " operations", Outputs: 1, Finish: "stop", Usage: cachedUsage(27, 26, 3), Timings: micros(676, 782)},
		"llama.cpp/utf8-chat":                     {Text: " the😀 and", Outputs: 3, Finish: "length", Usage: cachedUsage(27, 0, 6), Timings: micros(2981, 1123)},
		"llama.cpp/utf8-chat-cut":                 {Text: " the", Outputs: 1, Finish: "length", Usage: cachedUsage(27, 26, 3), Timings: micros(454, 423)},
		"llama.cpp/utf8-chat-cut-nonstream":       {Text: " the", Outputs: 1, Whole: true, Finish: "length", Usage: cachedUsage(27, 26, 3), Timings: micros(459, 408)},

		"ollama/chat-stream":                   {Text: sixWords, Outputs: 6, Finish: "length"},
		"ollama/chat-stream-usage":             {Text: sixWords, Outputs: 6, Finish: "length", Usage: usage(27, 6)},
		"ollama/chat-nonstream":                {Text: sixWords, Outputs: 1, Whole: true, Finish: "length", Usage: usage(27, 6)},
		"ollama/eos-chat":                      {Text: " for", Outputs: 1, Finish: "stop", Usage: usage(27, 2)},
		"ollama/overlong-chat":                 {Text: sixWords, Outputs: 6, Finish: "length", Usage: usage(512, 6)},
		"ollama/stop-string-chat":              {Text: " operations", Outputs: 1, Finish: "stop", Usage: usage(27, 3)},
		"ollama/utf8-chat":                     {Text: " the😀 and", Outputs: 3, Finish: "length", Usage: usage(27, 6)},
		"ollama/utf8-chat-cut":                 {Text: " the", Outputs: 1, Finish: "length", Usage: usage(27, 3)},
		"ollama/utf8-chat-cut-nonstream":       {Text: " the", Outputs: 1, Whole: true, Finish: "length", Usage: usage(27, 3)},
		"ollama/repeated-token-chat":           {Text: looping, Outputs: 32, Outcome: wiretest.Truncated},
		"ollama/repeated-token-chat-nonstream": {Text: looping, Outputs: 1, Whole: true, Outcome: wiretest.Truncated},
	})
}

func completionCaptures(t testing.TB) []wiretest.Case {
	const words = " par pos using wi expression oper"
	return captures(t, map[string]result{
		"llama.cpp/completions-stream":       {Text: words, Outputs: 6, Finish: "length", Usage: cachedUsage(16, 15, 6), Timings: micros(532, 3390)},
		"llama.cpp/completions-stream-usage": {Text: words, Outputs: 6, Finish: "length", Usage: cachedUsage(16, 0, 6), Timings: micros(1461, 6239)},
		"llama.cpp/completions-nonstream":    {Text: words, Outputs: 1, Whole: true, Finish: "length", Usage: cachedUsage(16, 15, 6), Timings: micros(443, 971)},
		"llama.cpp/eos-completions":          {Text: " the and for", Outputs: 3, Finish: "stop", Usage: cachedUsage(14, 0, 4), Timings: micros(1399, 866)},

		"ollama/completions-stream":       {Text: sixWords, Outputs: 6, Finish: "length"},
		"ollama/completions-stream-usage": {Text: sixWords, Outputs: 6, Finish: "length", Usage: usage(29, 6)},
		"ollama/completions-nonstream":    {Text: sixWords, Outputs: 1, Whole: true, Finish: "length", Usage: usage(29, 6)},
		"ollama/eos-completions":          {Text: " for", Outputs: 1, Finish: "stop", Usage: usage(27, 2)},
	})
}

func TestChatCaptures(t *testing.T) { wiretest.Run(t, openai.Chat{}, chatCaptures(t)) }

func TestCompletionCaptures(t *testing.T) {
	wiretest.Run(t, openai.Completions{}, completionCaptures(t))
}

func TestCapturesCutShortGiveNoFalseCounts(t *testing.T) {
	firstEvents := func(name string, n int) string {
		_, _, body := readCapture(t, name)
		return strings.Join(strings.SplitAfter(body, "\n\n")[:n], "")
	}
	wiretest.Run(t, openai.Completions{}, []wiretest.Case{
		{Name: "Ollama's zeros on the finish event", Body: firstEvents("ollama/eos-completions", 2),
			Want: result{Text: " for", Outputs: 1, Finish: "stop"}},
		{Name: "llama.cpp's figures from an earlier request", Body: firstEvents("llama.cpp/chat-stream-timings-per-token", 1),
			Want: result{Outcome: wiretest.Truncated}},
	})
}

func TestCapturedRefusals(t *testing.T) {
	for name, want := range map[string]string{
		"llama.cpp/bad-json":        "[json.exception.parse_error.101] parse error at line 1, column 10",
		"llama.cpp/overlong-chat":   "request (713 tokens) exceeds the available context size (512 tokens)",
		"ollama/bad-json":           "unexpected EOF",
		"ollama/unknown-model-chat": "model 'no-such-model' not found",
	} {
		status, _, body := readCapture(t, name)
		message := wire.ErrorMessage(body)
		if !strings.HasPrefix(message, want) {
			t.Errorf("%s: message %q, want it to open with %q", name, message, want)
		}
		if _, adapted := (openai.Chat{}).Adapt(status, message); adapted {
			t.Errorf("%s: adapted to a refusal that points to no other form", name)
		}
	}
}

func FuzzChat(f *testing.F) { wiretest.Fuzz(f, openai.Chat{}, append(hardCases(), providerCases()...)) }

func FuzzCompletions(f *testing.F) { wiretest.Fuzz(f, openai.Completions{}, completionCaptures(f)) }

// An event with running usage differs from the last in more than its text, so it is parsed.
func BenchmarkChatEventWithUsage(b *testing.B) {
	var events [2][]byte
	for i, counts := range []string{`"total_tokens":101,"completion_tokens":1`, `"total_tokens":102,"completion_tokens":2`} {
		events[i] = []byte(wiretest.Events(`{"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"m",` +
			`"choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}],"usage":{"prompt_tokens":100,` + counts + `}}`))
	}
	decoder := wire.NewDecoder(openai.Chat{}, nil, func(wire.Delta) {})
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if err := decoder.Push(events[i%2]); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkChatEvent(b *testing.B) {
	_, header, body := readCapture(b, "llama.cpp/chat-stream")
	event := []byte(strings.SplitAfter(body, "\n\n")[1])
	decoder := wire.NewDecoder(openai.Chat{}, header, func(wire.Delta) {})
	b.ReportAllocs()
	b.SetBytes(int64(len(event)))
	for b.Loop() {
		if err := decoder.Push(event); err != nil {
			b.Fatal(err)
		}
	}
}
