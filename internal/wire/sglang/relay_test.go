package sglang_test

import (
	"fmt"
	"testing"

	"tokenmeter/internal/wire/sglang"
	"tokenmeter/internal/wire/wiretest"
)

func asks() []wiretest.AskCase {
	a := []string{"a"}
	return []wiretest.AskCase{
		{Name: "text", Request: `{"text":"a","input_ids":null,"stream":true}`, Want: wiretest.Ask{Texts: a, Stream: true}},
		{Name: "ids", Request: `{"input_ids":[1,2]}`, Want: wiretest.Ask{TokenIDs: 2}},
		{Name: "a batch", Request: `{"input_ids":[[1,2],[3]]}`, Want: wiretest.Ask{TokenIDs: 3, Several: true}},
		{Name: "n", Request: `{"text":"a","sampling_params":{"n":1e30}}`, Want: wiretest.Ask{Texts: a, Several: true}},
		{Name: "an image", Request: `{"text":"a","image_data":"b"}`, Want: wiretest.Ask{Texts: a, Partial: true}},
		{Name: "a batch of vectors", Request: `{"input_embeds":[[[1]],[[2]]]}`, Want: wiretest.Ask{Several: true, Partial: true}},
		{Name: "TGI's", Request: `{"inputs":"a"}`, Want: wiretest.Ask{Foreign: true}},
	}
}

func relays() []wiretest.RelayCase {
	const (
		one    = `{"text":"p"}`
		two    = `{"text":["p","q"]}`
		stop   = `{"type":"stop"}`
		last   = `{"text":"ab","meta_info":{"finish_reason":` + stop
		filled = last + `,"prompt_tokens":70,"completion_tokens":30,` + wiretest.Label + `}}`
	)
	step := func(index int, text, finish string) string {
		return fmt.Sprintf(`{"index":%d,"text":%q,"meta_info":{"prompt_tokens":4,"completion_tokens":%d,"finish_reason":%s}}`, index, text, len(text), finish)
	}
	both := wiretest.Events(step(0, "a", "null"), step(1, "x", "null"), step(0, "ab", stop), step(1, "xyz", stop), "[DONE]")
	return []wiretest.RelayCase{
		{Name: "stream", Request: one, Response: wiretest.Events(`{"text":"a"}`, last+`}}`, "[DONE]"), Want: wiretest.Events(`{"text":"a"}`, filled, "[DONE]")},
		{Name: "whole", Request: one, Response: last + `}}`, Want: filled},
		{Name: "counted", Request: one, Response: step(0, "", stop)},
		{Name: "a batch", Request: two, Response: both, Meter: &wiretest.Result{Text: "axbyz", Outputs: 4, Finish: "stop", Usage: wiretest.Usage(8, 5)}},
		{
			Name: "a prompt counts once", Request: `{"text":"p","sampling_params":{"n":2}}`, Response: both,
			Meter: &wiretest.Result{Text: "axbyz", Outputs: 4, Finish: "stop", Usage: wiretest.Usage(4, 5)},
		},
		{
			Name: "a batch cut short", Request: two, Response: wiretest.Events(step(0, "a", stop), step(1, "x", "null"), "[DONE]"),
			Meter: &wiretest.Result{Text: "ax", Outputs: 2, Finish: "stop", Usage: wiretest.Usage(8, 2), Outcome: wiretest.Truncated},
		},
		{
			Name: "a part is no total", Request: two, Response: "[" + step(0, "a", stop) + "," + last + "}}]",
			Meter: &wiretest.Result{Text: "aab", Outputs: 1, Whole: true, Finish: "stop"},
		},
		{
			Name: "a batch of one", Request: `{"text":["p"]}`, Response: "[" + step(0, "a", stop) + "]",
			Meter: &wiretest.Result{Text: "a", Outputs: 1, Whole: true, Finish: "stop", Usage: wiretest.Usage(4, 1)},
		},
		{
			Name: "an index out of range", Request: two, Response: wiretest.Events(step(2, "a", stop)),
			Meter: &wiretest.Result{Outcome: wiretest.Malformed, Message: "more answers than were asked for"},
		},
	}
}

func TestRelay(t *testing.T) {
	p := sglang.Protocol{}
	wiretest.RunAsks(t, p, asks())
	wiretest.RunRelays(t, p, relays())
	wiretest.CheckMiddle(t, p, `{"text":"p"}`, `{"text":"a"}`)
	wiretest.CheckFailure(t, p, `{"error":{"message":"down","code":502}}`)
}

func FuzzRelay(f *testing.F) { wiretest.FuzzRelay(f, sglang.Protocol{}, asks(), relays()) }
