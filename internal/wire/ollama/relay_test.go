package ollama_test

import (
	"os"
	"testing"

	"tokenmeter/internal/wire/ollama"
	"tokenmeter/internal/wire/wiretest"
)

const (
	chatRequest     = `{"messages":[{"role":"user","content":"a","images":[]}]}`
	generateRequest = `{"prompt":"a"}`
)

func asks() []wiretest.AskCase {
	const hello = `{"messages":[{"role":"user","content":"a"}]}`
	return []wiretest.AskCase{
		{Name: "a stream by default", Request: `{"model":"m","prompt":"a","raw":false,"images":[],"context":null}`, Want: wiretest.Ask{Model: "m", Stream: true, Chat: hello}},
		{
			Name: "system", Request: `{"prompt":"a","system":"s","stream":false}`,
			Want: wiretest.Ask{Chat: `{"messages":[{"role":"system","content":"s"},{"role":"user","content":"a"}]}`},
		},
		{Name: "raw", Request: `{"prompt":"a","raw":true}`, Want: wiretest.Ask{Stream: true, Texts: []string{"a"}}},
		{Name: "suffix", Request: `{"prompt":"a","suffix":"b"}`, Want: wiretest.Ask{Stream: true, Texts: []string{"a", "b"}, Partial: true}},
		{Name: "context", Request: `{"prompt":"a","context":[1]}`, Want: wiretest.Ask{Stream: true, Chat: hello, Partial: true}},
		{Name: "load", Request: `{"model":"m","prompt":""}`, Want: wiretest.Ask{Model: "m"}},
	}
}

func relays() []wiretest.RelayCase {
	const piece, last = `{"response":"a","done":false}`, `{"done":true,"eval_count":1`
	return []wiretest.RelayCase{
		{
			Name: "one count", Request: generateRequest, Response: wiretest.Lines(piece, last+`}`),
			Want: wiretest.Lines(piece, last+`,"prompt_eval_count":70,`+wiretest.Label+`}`),
		},
		{Name: "abandoned", Request: generateRequest, Response: wiretest.Lines(piece, piece)},
		{Name: "load", Request: `{}`, Response: `{"done":true,"done_reason":"load"}`, Meter: &wiretest.Result{Whole: true, Finish: "load", Usage: wiretest.Usage(0, 0)}},
		{Name: "unload", Request: `{}`, Response: wiretest.Lines(`{"done":true,"done_reason":"unload"}`), Meter: &wiretest.Result{Finish: "unload", Usage: wiretest.Usage(0, 0)}},
		{Name: "a load that fails", Request: `{}`, Response: `{"error":"a"}`, Meter: &wiretest.Result{Outcome: wiretest.Failed, Message: "a"}},
	}
}

func TestRelayGenerate(t *testing.T) {
	p := ollama.Generate{}
	wiretest.RunAsks(t, p, asks())
	wiretest.RunRelays(t, p, relays())
	wiretest.RunCaptures(t, p, generateRequest, os.DirFS("testdata"), "api-generate-*", "prompt_eval_count", "eval_count")
	wiretest.CheckMiddle(t, p, generateRequest, `{"response":"a","done":false}`)
	wiretest.CheckFailure(t, p, `{"error":"down"}`)
}

func chatAsks() []wiretest.AskCase {
	const image = `{"stream":false,"messages":[{"role":"user","images":["b"]}]}`
	return []wiretest.AskCase{
		{Name: "text", Request: chatRequest, Want: wiretest.Ask{Stream: true, Chat: chatRequest}},
		{Name: "an image", Request: image, Want: wiretest.Ask{Chat: image, Partial: true}},
		{Name: "load", Request: `{"messages":[]}`},
	}
}

func TestRelayChat(t *testing.T) {
	wiretest.RunAsks(t, ollama.Chat{}, chatAsks())
	wiretest.RunCaptures(t, ollama.Chat{}, chatRequest, os.DirFS("testdata"), "api-chat-*", "prompt_eval_count", "eval_count")
}

func FuzzRelayChat(f *testing.F) { wiretest.FuzzRelay(f, ollama.Chat{}, chatAsks(), relays()) }

func FuzzRelay(f *testing.F) { wiretest.FuzzRelay(f, ollama.Generate{}, asks(), relays()) }
