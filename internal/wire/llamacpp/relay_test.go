package llamacpp_test

import (
	"os"
	"testing"

	"tokenmeter/internal/wire/llamacpp"
	"tokenmeter/internal/wire/wiretest"
)

func asks() []wiretest.AskCase {
	a := []string{"a"}
	return []wiretest.AskCase{
		{Name: "text among ids", Request: `{"model":"m","stream":true,"prompt":[1,"a"]}`, Want: wiretest.Ask{Model: "m", Stream: true, Texts: a, TokenIDs: 1}},
		{Name: "media", Request: `{"prompt":{"prompt_string":"a","multimodal_data":["b"]}}`, Want: wiretest.Ask{Texts: a, Partial: true}},
		{Name: "copies", Request: `{"prompt":"a","n_cmpl":2}`, Want: wiretest.Ask{Texts: a, Several: true}},
	}
}

func relays() []wiretest.RelayCase {
	const (
		batch  = `{"prompt":["p","q"]}`
		chosen = `{"response_fields":["content"]}`
		piece  = `{"content":"a","stop":false}`
		filled = `{"content":"","tokens_evaluated":70,"tokens_predicted":30,` + wiretest.Label + `}`
		first  = `{"index":0,"content":"a","stop":true,"tokens_evaluated":3,"tokens_predicted":1}`
		second = `{"index":1,"content":"b","stop":true,"tokens_evaluated":4,"tokens_predicted":2}`
		last   = `{"content":"","stop":true,"tokens_predicted":0`
	)
	return []wiretest.RelayCase{
		{Name: "one count", Request: `{}`, Response: "\n" + last + "}\n", Want: "\n" + last + `,"tokens_evaluated":70,` + wiretest.Label + "}\n"},
		{Name: "chosen fields", Request: chosen, Response: `{"content":""}`, Want: filled},
		{Name: "chosen fields in a stream", Request: chosen, Response: wiretest.Events(piece, `{"content":""}`), Want: wiretest.Events(piece, filled)},
		{Name: "a batch", Request: batch, Response: wiretest.Events(second, first), Meter: &wiretest.Result{Text: "ba", Outputs: 2, Usage: wiretest.Usage(7, 3)}},
		{
			Name: "a whole batch", Request: batch, Response: "[" + first + "," + second + "]",
			Meter: &wiretest.Result{Text: "ab", Outputs: 1, Whole: true, Usage: wiretest.Usage(7, 3)},
		},
	}
}

func TestRelay(t *testing.T) {
	p := llamacpp.Protocol{}
	wiretest.RunAsks(t, p, asks())
	wiretest.RunRelays(t, p, relays())
	wiretest.RunCaptures(t, p, `{}`, os.DirFS("testdata"), "*", "tokens_evaluated", "tokens_predicted", "timings")
	wiretest.CheckMiddle(t, p, `{}`, `{"content":"a"}`)
	wiretest.CheckFailure(t, p, `{"error":{"code":502,"message":"down","type":"server_error"}}`)
}

func FuzzRelay(f *testing.F) { wiretest.FuzzRelay(f, llamacpp.Protocol{}, asks(), relays()) }
