package cli_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAWarmupMustLeaveSomeOfATrace(t *testing.T) {
	m := new(mock).start(t)
	path := writeFile(t, "timestamp,input_length,output_length\n0,50,2\n900,50,2\n")
	tokenmeter(t, "bench", m.url, "--dataset", path, "--warmup", "1s").exits(2, "leaves nothing of a trace that lasts 900ms")
	m.sawNothing(t)
}

func TestARowThatTheProtocolCannotCarryStopsTheRunBeforehand(t *testing.T) {
	m := new(mock).start(t)
	path := writeFile(t, `{"prompt":"Hello"}`+"\n"+`{"prompt":"What is this?","image":"http://127.0.0.1:1/a.png"}`)
	tokenmeter(t, "bench", m.url, "--out", t.TempDir(), "--protocol", "ollama-chat", "--dataset", path).exits(2, path+", line 2", "Ollama fetches none")
	m.sawNoPost(t)
}

func TestOnlyAWrongNameOnTheHubIsWrongUsage(t *testing.T) {
	for status, code := range map[int]int{http.StatusServiceUnavailable: 1, http.StatusNotFound: 2} {
		hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		t.Cleanup(hub.Close)
		m := new(mock).start(t)
		p := benchProcess(t, m.url, "--class", "dataset=hf://datasets/owner/name/rows.jsonl", "--class", "name=other")
		p.start("HF_ENDPOINT="+hub.URL, "HF_HUB_OFFLINE=0").wait().exits(code, "rows.jsonl")
		m.sawNothing(t)
	}
}

func TestWhatARowSends(t *testing.T) {
	m := new(mock).start(t)
	path := writeFile(t, `{"url":"/v1/chat/completions","body":{"n":3,"temperature":0.5,`+
		`"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Why?"}]}}`)
	tokenmeter(t, "bench", m.url, "--out", t.TempDir(), lenient, "--prefix-tokens", "20", "--dataset", path).exits(0, `The rows set "n", which is ignored`)
	sent := m.last(t)
	hasJSON(t, sent.body, "messages.#.role", `["system","user"]`, "temperature", "0.5")
	if system := sent.get("messages.0.content").Str; sent.get("n").Exists() || !strings.HasSuffix(system, "\n\nBe brief.") {
		t.Errorf("sent %s", sent.body)
	}
}

func TestEqualHashesGiveEqualText(t *testing.T) {
	m := (&mock{template: 3}).start(t)
	path := writeFile(t, strings.Repeat(`{"timestamp":0,"input_length":101,"output_length":2,"hash_ids":[1,2]}`+"\n", 12))
	tokenmeter(t, "bench", m.url, "--out", t.TempDir(), lenient, "--block-tokens", "64", "--dataset", path).exits(0)
	posts := m.posts()
	for _, post := range posts[len(posts)-12:] {
		if post.prompt() != m.last(t).prompt() {
			t.Fatalf("got %q and %q", post.prompt(), m.last(t).prompt())
		}
	}
}
