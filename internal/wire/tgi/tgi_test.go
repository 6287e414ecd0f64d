package tgi_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/tgi"
	"tokenmeter/internal/wire/wiretest"
)

type result = wiretest.Result

// event is in the shape of TGI's StreamResponse. No capture of a live TGI backs it.
func event(text string, special bool, generated, details string) string {
	return fmt.Sprintf(`{"index":1,"token":{"id":7,"text":%q,"logprob":-0.5,"special":%t},"generated_text":%s,"details":%s}`,
		text, special, generated, details)
}

func cases() []wiretest.Case {
	events := wiretest.Events
	red := event("red", false, "null", "null")
	output := func(n int) wire.Usage { return wire.Usage{Output: &n} }
	const whole = `{"generated_text":"red sky","details":{"finish_reason":"length","generated_tokens":2,"seed":null,"prefill":[],"tokens":[]}}`
	wholeResult := result{Text: "red sky", Outputs: 1, Whole: true, Finish: "length", Usage: output(2)}
	return []wiretest.Case{
		{Name: "the last event's full text is not output again",
			Body: ":\n\n" + events(red, event(" €", false, `"red €"`, `{"finish_reason":"length","generated_tokens":2,"seed":null,"input_length":4}`)),
			Want: result{Text: "red €", Outputs: 2, Finish: "length", Usage: wire.Usage{Input: new(4), Output: new(2)}}},
		{Name: "a special token counts but is no text",
			Body: events(red, event("</s>", true, `"red"`, `{"finish_reason":"eos_token","generated_tokens":2}`)),
			Want: result{Text: "red", Outputs: 1, Finish: "eos_token", Usage: output(2)}},
		{Name: "without details the events are counted", Body: events(red, event("", false, "null", "null"), event("€", false, `"red€"`, "null")),
			Want: result{Text: "red€", Outputs: 2, Usage: output(3)}},
		{Name: "an empty answer", Body: events(event("</s>", true, `""`, "null")), Want: result{Usage: output(1)}},
		{Name: "EOF after the first event", Body: events(red), Want: result{Text: "red", Outputs: 1, Usage: output(1), Outcome: wiretest.Truncated}},
		{Name: "failure in mid-stream", Body: events(red, `{"error":"out of memory","error_type":"generation"}`),
			Want: result{Text: "red", Outputs: 1, Usage: output(1), Outcome: wiretest.Failed, Message: "out of memory"}},
		{Name: "overload", Body: events(`{"error":"Model is overloaded","error_type":"overloaded"}`),
			Want: result{Outcome: wiretest.Overloaded, Message: "Model is overloaded"}},
		{Name: "nested error", Body: events(`{"error":{"message":"too long","http_status_code":422}}`),
			Want: result{Outcome: wiretest.Failed, Message: "too long"}},
		{Name: "invalid JSON", Body: events("{oops"), Want: result{Outcome: wiretest.Malformed, Message: "invalid JSON"}},
		{Name: "whole", Body: whole, Header: http.Header{"X-Prompt-Tokens": {"4"}, "X-Generated-Tokens": {"2"}, "X-Queue-Time": {"15"}},
			Want: result{Text: "red sky", Outputs: 1, Whole: true, Finish: "length",
				Usage: wire.Usage{Input: new(4), Output: new(2)}, Timings: wire.Timings{Queue: new(15 * time.Millisecond)}}},
		{Name: "an unreadable header is not zero", Body: whole, Header: http.Header{"X-Prompt-Tokens": {"none"}, "X-Queue-Time": {"15ms"}}, Want: wholeResult},
		{Name: "whole at the root", Body: "[" + whole + "]", Want: wholeResult},
		{Name: "whole error", Body: `[{"error":"bad input"}]`, Want: result{Outcome: wiretest.Failed, Message: "bad input"}},
		{Name: "empty array", Body: "[]", Want: result{Outcome: wiretest.Malformed, Message: "a response with no generated_text"}},
	}
}

func TestDecode(t *testing.T) { wiretest.Run(t, tgi.Protocol{}, cases()) }

func FuzzDecode(f *testing.F) { wiretest.Fuzz(f, tgi.Protocol{}, cases()) }

func TestEncode(t *testing.T) {
	root, _ := tgi.Protocol{}.Adapt(http.StatusNotFound, "")
	for _, c := range []struct {
		protocol wire.Protocol
		stream   bool
		path     string
	}{{tgi.Protocol{}, true, "/generate_stream"}, {tgi.Protocol{}, false, "/generate"}, {root, true, "/"}, {root, false, "/"}} {
		want := fmt.Sprintf(`{"inputs":"a","parameters":{"max_new_tokens":5,"details":true,"return_full_text":false},"stream":%t}`, c.stream)
		call, err := c.protocol.Encode(wire.Request{Model: "m", Prompt: "a", MaxTokens: 5, Stream: c.stream, ForceLength: true})
		if err != nil || call.Route != (wire.Route{Path: c.path}) || string(call.Body) != want {
			t.Errorf("got %+v %s, %v\nwant %s %s", call.Route, call.Body, err, c.path, want)
		}
	}
}

func TestAdaptOnlyOnceAndOnlyToAMissingRoute(t *testing.T) {
	for status, want := range map[int]bool{404: true, 405: true, 401: false, 422: false, 500: false} {
		root, got := tgi.Protocol{}.Adapt(status, "")
		if got != want {
			t.Errorf("status %d: adapted %t, want %t", status, got, want)
		}
		if _, again := root.(wire.Adapter).Adapt(status, ""); again {
			t.Errorf("status %d: adapted twice", status)
		}
	}
}
