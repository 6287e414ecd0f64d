package openai_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/wire/wiretest"
)

const (
	wantsUsage = `{"model":"m","stream":true,"stream_options":{"include_usage":true}}`
	noUsage    = `{"stream":true}`
	ourUsage   = `"usage":{"prompt_tokens":70,"completion_tokens":30,"total_tokens":100,` + wiretest.Label + `}`
)

func chatAsks() (cases []wiretest.AskCase) {
	add := func(name, request string, want wiretest.Ask) {
		want.Chat = request
		cases = append(cases, wiretest.AskCase{Name: name, Request: request, Want: want})
	}
	add("whole", `{"model":"m","messages":[{"role":"user","content":"a"}],"n":1}`, wiretest.Ask{Model: "m"})
	add("several", `{"n":2}`, wiretest.Ask{Several: true})
	add("the last of a repeated key", `{"model":"a","model":"b"}`, wiretest.Ask{Model: "b"})
	add("usage wanted", wantsUsage, wiretest.Ask{Model: "m", Stream: true})
	add("no options", "{ \"stream\": true }\n", wiretest.Ask{Stream: true, Sent: "{ \"stream\": true ,\"stream_options\":{\"include_usage\":true}}\n"})
	for given, sent := range map[string]string{
		`null`:                    `{"include_usage":true}`,
		`{"include_usage":false}`: `{"include_usage":true}`,
		`{"other":1}`:             `{"other":1,"include_usage":true}`,
		`7`:                       "",
		`{"include_usage":[]}`:    "",
	} {
		if sent != "" {
			sent = `{"stream":true,"stream_options":` + sent + `}`
		}
		add("options "+given, `{"stream":true,"stream_options":`+given+`}`, wiretest.Ask{Stream: true, Sent: sent})
	}
	return cases
}

func chatRelays() (cases []wiretest.RelayCase) {
	const (
		head    = `{"id":"c","object":"chat.completion.chunk","created":5,"model":"tiny",`
		text    = head + `"choices":[{"delta":{"content":"say \"usage\":null"}}]}`
		finish  = head + `"choices":[{"delta":{},"finish_reason":"stop"}]}`
		empty   = head + `"choices":[]}`
		ours    = head + `"choices":[],` + ourUsage + `}`
		counted = `{"prompt_tokens":7,"completion_tokens":1}`
		zeros   = `{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}`
		end     = "[DONE]"
	)
	stream := wiretest.Events
	with := func(event, usage string) string { return strings.TrimSuffix(event, "}") + `,"usage":` + usage + "}" }
	add := func(name, request, response, want string) {
		cases = append(cases, wiretest.RelayCase{Name: name, Request: request, Response: response, Want: want})
	}
	add("added before DONE", wantsUsage, stream(text, finish, end), stream(text, finish, ours, end))
	add("added at a clean end", wantsUsage, stream(text, finish), stream(text, finish, ours))
	add("added after placeholders", wantsUsage, stream(with(text, "null"), with(finish, zeros), end), stream(with(text, "null"), with(finish, zeros), ours, end))
	add("added after an opening with no id", wantsUsage, stream(`{"id":"","choices":[]}`, finish, end), stream(`{"id":"","choices":[]}`, finish, ours, end))
	const bare = `{"choices":[{"finish_reason":"stop"}]}`
	add("added to a bare stream", wantsUsage, stream(bare), stream(bare, `{"id":"","object":"chat.completion.chunk","created":0,"model":"m","choices":[],`+ourUsage+`}`))
	add("one count added", wantsUsage, stream(finish, with(empty, `{"prompt_tokens":7}`), end),
		stream(finish, with(empty, `{"prompt_tokens":7,"completion_tokens":30,"total_tokens":37,`+wiretest.Label+`}`), end))
	add("zero stays zero", wantsUsage, stream(finish, with(empty, zeros), end), "")
	add("not added to a cut stream", wantsUsage, stream(text, end), "")
	add("not added after an error", wantsUsage, stream(text, `{"error":"a"}`, end), "")

	plain := stream(text, finish, end)
	add("not added unasked", noUsage, plain, "")
	for _, placeholder := range []string{"null", " null", zeros, `{"completion_tokens":0,"prompt_tokens":0}`} {
		add("hidden "+placeholder, noUsage, stream(with(text, placeholder), with(finish, placeholder), with(empty, counted), end), plain)
	}
	add("hidden zero counts", noUsage, stream(text, finish, with(empty, zeros), end), plain)
	add("running counts hidden, and the last kept", noUsage, stream(with(text, counted), with(finish, counted), end), stream(text, with(finish, counted), end))
	add("hidden wherever the key is", noUsage,
		stream(`{"usage":null, "id":"c"}`, `{"id":"c","usage":null,"obfuscation":"}"}`, `{"id":"c" , "usage" : null }`, `{"usage":null}`),
		stream(`{"id":"c"}`, `{"id":"c","obfuscation":"}"}`, `{"id":"c" }`, `{}`))
	add("an inner key stays", noUsage, stream(`{"x_groq":{"id":"a","usage":null}}`), "")
	add("an error stays", noUsage, stream(text, `{"error":{"message":"a"},"usage":`+counted+`}`, `{"usage":`, end), "")
	const llamaFinish = `{"choices":[{"finish_reason":"stop","index":0,"delta":{}}],"system_fingerprint":"b1-3c585b3"}`
	add("a held finish goes before DONE", noUsage, stream(text, llamaFinish, end), "")
	add("a held finish goes at the end", noUsage, stream(text, llamaFinish), "")

	const whole = `{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]}`
	add("whole", `{}`, " "+whole+"\n", " "+strings.TrimSuffix(whole, "}")+","+ourUsage+"}\n")
	add("whole in place of a stream", noUsage, with(whole, "null"), strings.TrimSuffix(whole, "}")+","+ourUsage+"}")
	add("whole with zeros", `{}`, with(whole, zeros), "")
	add("whole with a usage of the wrong type", `{}`, with(whole, `"a"`), "")
	add("whole with one count and a total", `{}`, with(whole, `{"completion_tokens":2,"total_tokens":9}`),
		with(whole, `{"completion_tokens":2,"total_tokens":9,"prompt_tokens":70,`+wiretest.Label+`}`))

	meter := func(name, response string, want wiretest.Result) {
		cases = append(cases, wiretest.RelayCase{Name: name, Request: `{"n":2}`, Response: response, Meter: &want})
	}
	meter("every choice of a whole answer", `{"choices":[{"message":{"content":"a","reasoning":"r","reasoning_content":"r"},"finish_reason":"stop",`+
		`"logprobs":{"content":[{"token":"a"}]}},{"message":{"content":"b","reasoning":"s","tool_calls":[{"function":{"name":"f","arguments":"{}"}}]},`+
		`"finish_reason":null}],"usage":`+counted+`}`,
		wiretest.Result{Text: "ab", Reasoning: "rs", ToolCall: "f{}", Outputs: 1, Whole: true, Finish: "stop", Usage: wiretest.Usage(7, 1)})
	meter("every choice of an event", stream(`{"choices":[{"text":"a"},{"text":"b"}]}`, `{"choices":[{"text":"a"},{"text":"c"}]}`, bare, end),
		wiretest.Result{Text: "abac", Outputs: 2, Finish: "stop"})
	const second, timings = `{"choices":[{"index":1,"text":"b"}]}`, `,"timings":{"predicted_n":1}`
	const secondFinish = `{"choices":[{"index":1,"finish_reason":"stop"}]}`
	b := wiretest.Result{Text: "b", Outputs: 1, Finish: "stop"}
	meter("llama.cpp counts each choice apart", stream(second, bare, with(empty, counted+timings), secondFinish, with(empty, counted+timings), end), b)
	meter("usage beside a choice is no total", stream(second, with(bare, counted), with(secondFinish, counted), end), b)
	b.Usage = wiretest.Usage(7, 1)
	meter("usage on its own is the total", stream(second, bare, secondFinish, with(empty, counted), end), b)
	meter("llama.cpp counts the first choice", with(whole, counted+timings), wiretest.Result{Text: "a", Outputs: 1, Whole: true, Finish: "stop"})
	meter("one choice cut", stream(second, bare, end), wiretest.Result{Text: "b", Outputs: 1, Finish: "stop", Outcome: wiretest.Truncated})
	meter("one choice given up", `{"choices":[{"finish_reason":"abort"},{"finish_reason":"stop"}]}`,
		wiretest.Result{Finish: "abort", Outcome: wiretest.Failed, Message: "the server gave up the answer, with the finish reason abort"})
	return cases
}

func TestRelayChat(t *testing.T) {
	p, dir := openai.Chat{}, os.DirFS("testdata")
	wiretest.RunAsks(t, p, chatAsks())
	wiretest.RunRelays(t, p, chatRelays())
	for _, pattern := range []string{"*/chat-nonstream", "*/chat-stream-usage"} {
		wiretest.RunCaptures(t, p, wantsUsage, dir, pattern, "usage", "timings")
	}
	wiretest.CheckFailure(t, p, `{"error":{"message":"down","type":"server_error","param":null,"code":null}}`)
	for _, usage := range []string{``, `,"usage":null`, `, "usage": null, "obfuscation":"a"`, `,"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}`} {
		for _, request := range []string{wantsUsage, noUsage} {
			wiretest.CheckMiddle(t, p, request, `{"choices":[{"delta":{"content":"a"}}]`+usage+`}`)
		}
	}
}

// The captures are pairs of the same request, with and without include_usage.
func TestHidingRestoresTheStream(t *testing.T) {
	varying := regexp.MustCompile(`cmpl-\w+|"timings":\{.*?\}|"(created|cached_tokens)":\d+`)
	for _, name := range []string{"llama.cpp/chat", "llama.cpp/completions", "ollama/chat", "ollama/completions"} {
		read := func(suffix string) string {
			_, _, body := wiretest.ReadCapture(t, os.DirFS("testdata"), name+suffix)
			return varying.ReplaceAllStringFunc(body, func(match string) string {
				key, value, found := strings.Cut(match, ":")
				switch {
				case !found:
					return "id"
				case value[0] == '{':
					return key + `:{"predicted_n":6}`
				}
				return key + ":1"
			})
		}
		wiretest.RunRelays(t, openai.Chat{}, []wiretest.RelayCase{{Name: name, Request: noUsage, Response: read("-stream-usage"), Want: read("-stream")}})
	}
}

func promptAsks(key string) (cases []wiretest.AskCase) {
	for prompt, want := range map[string]wiretest.Ask{
		`"a\n"`:                    {Texts: []string{"a\n"}},
		`["a"]`:                    {Texts: []string{"a"}},
		`["a","b"]`:                {Texts: []string{"a", "b"}, Several: true},
		`[1,2,3]`:                  {TokenIDs: 3},
		`[[1,2]]`:                  {TokenIDs: 2},
		`[[1,2],[3]]`:              {TokenIDs: 3, Several: true},
		`[1,"a",2]`:                {Texts: []string{"a"}, TokenIDs: 2},
		`{"prompt_string":"a"}`:    {Texts: []string{"a"}, Partial: true},
		`[[[1]]]`:                  {Partial: true},
		`null`:                     {Partial: true},
		`[]`:                       {},
		`"a","unknown":{"n":1000}`: {Texts: []string{"a"}},
	} {
		cases = append(cases, wiretest.AskCase{Name: prompt, Request: `{"` + key + `":` + prompt + `}`, Want: want})
	}
	return cases
}

func completionsRelays() []wiretest.RelayCase {
	const echo = `{"prompt":["p ","q "],"n":2,"echo":true}`
	return []wiretest.RelayCase{{
		Name: "echoes in a whole answer", Request: echo,
		Response: `{"choices":[{"text":"p a"},{"text":"p b"},{"text":"q c"},{"text":"q p d"}],"usage":{"prompt_tokens":2,"completion_tokens":5}}`,
		Meter:    &wiretest.Result{Text: "abcp d", Outputs: 1, Whole: true, Usage: wiretest.Usage(2, 5)},
	}, {
		Name: "echoes in a stream", Request: echo,
		Response: wiretest.Events(`{"choices":[{"text":"q a"}]}`, `{"choices":[{"text":"b"}]}`, `{"choices":[{"text":"p c","finish_reason":"stop"}]}`),
		Meter:    &wiretest.Result{Text: "abc", Outputs: 3, Finish: "stop"},
	}}
}

func TestRelayCompletions(t *testing.T) {
	p := openai.Completions{}
	wiretest.RunAsks(t, p, append(promptAsks("prompt"),
		wiretest.AskCase{Name: "best_of", Request: `{"prompt":"a","best_of":3}`, Want: wiretest.Ask{Texts: []string{"a"}, Several: true}},
		wiretest.AskCase{Name: "suffix", Request: `{"prompt":"a","suffix":"b"}`, Want: wiretest.Ask{Texts: []string{"a", "b"}, Partial: true}}))
	wiretest.RunRelays(t, p, completionsRelays())
	for _, pattern := range []string{"*/completions-nonstream", "*/completions-stream-usage"} {
		wiretest.RunCaptures(t, p, wantsUsage, os.DirFS("testdata"), pattern, "usage", "timings")
	}
}

func embeddingsRelays() []wiretest.RelayCase {
	const vectors = `{"data":[{"embedding":"AACAPw=="},{"embedding":"AACAPw=="}]`
	return []wiretest.RelayCase{
		{
			Name: "base64 without usage", Request: `{}`, Response: vectors + `}`, Meter: &wiretest.Result{Vectors: 2, Whole: true},
			Want: vectors + `,"usage":{"prompt_tokens":70,"total_tokens":70,` + wiretest.Label + `}}`,
		},
		{Name: "counted", Request: `{}`, Response: vectors + `,"usage":{"prompt_tokens":4}}`},
	}
}

func TestRelayEmbeddings(t *testing.T) {
	const chat = `{"messages":[{"role":"user","content":"a"}]}`
	wiretest.RunAsks(t, openai.Embeddings{}, append(promptAsks("input"), wiretest.AskCase{Name: "chat", Request: chat, Want: wiretest.Ask{Chat: chat}}))
	wiretest.RunRelays(t, openai.Embeddings{}, embeddingsRelays())
}

func FuzzRelayChat(f *testing.F) { wiretest.FuzzRelay(f, openai.Chat{}, chatAsks(), chatRelays()) }

func FuzzRelayCompletions(f *testing.F) {
	wiretest.FuzzRelay(f, openai.Completions{}, promptAsks("prompt"), completionsRelays())
}

func FuzzRelayEmbeddings(f *testing.F) {
	wiretest.FuzzRelay(f, openai.Embeddings{}, promptAsks("input"), embeddingsRelays())
}
