package sglang_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/sglang"
	"tokenmeter/internal/wire/wiretest"
)

type result = wiretest.Result

const (
	done   = "[DONE]"
	length = `"finish_reason":{"type":"length","length":2}`
)

// event is in the shape of SGLang's source. No capture of a live SGLang backs it.
// It has as many ids as asked, and tokens is the count so far.
func event(text string, ids, tokens int, meta string) string {
	list := strings.TrimSuffix(strings.Repeat("7,", ids), ",")
	return fmt.Sprintf(`{"text":%q,"output_ids":[%s],"meta_info":{"id":"r1","prompt_tokens":9,"cached_tokens":3,"reasoning_tokens":0,"completion_tokens":%d,%s}}`,
		text, list, tokens, meta)
}

// stream has an event for each text, one token apart. ids gives the ids of the nth.
func stream(ids func(n int) int, texts ...string) string {
	var events []string
	for i, text := range texts {
		meta := `"finish_reason":null`
		if i == len(texts)-1 {
			meta = length
		}
		events = append(events, event(text, ids(i+1), i+1, meta))
	}
	return wiretest.Events(append(events, done)...)
}

func allIDs(n int) int { return n }
func newIDs(int) int   { return 1 }
func noIDs(int) int    { return 0 }

func textCases() []wiretest.Case {
	var cases []wiretest.Case
	add := func(name string, ids func(int) int, texts []string, text string, outputs int) {
		cases = append(cases, wiretest.Case{Name: name, Body: stream(ids, texts...),
			Want: result{Text: text, Outputs: outputs, Finish: "length", Usage: wiretest.CachedUsage(9, 3, len(texts))}})
	}
	add("cumulative", allIDs, []string{"a", "a\n", "a\n€"}, "a\n€", 3)
	add("cumulative with text held back", allIDs, []string{"", "a", "a", "a€"}, "a€", 2)
	add("cumulative with a stop string trimmed", allIDs, []string{"a EN", "a"}, "a EN", 1)
	add("cumulative with a character mended", allIDs, []string{"a\ufffd", "a€", "a€b"}, "a\ufffd€b", 3)
	add("cumulative without ids", noIDs, []string{"a", "a", "ab"}, "ab", 2)
	add("incremental", newIDs, []string{"a", "", "b", "bc"}, "abbc", 3)
	add("incremental that looks cumulative", newIDs, []string{" a", " an", " ox"}, " a an ox", 3)
	add("incremental that repeats itself", newIDs, []string{"a", "a", "a", "a"}, "aaaa", 4)
	add("all the text beside new ids repeats only its first piece", newIDs, []string{"a", "ab", "abc", "abcd"}, "aabcd", 4)
	return cases
}

func hardCases() []wiretest.Case {
	events := wiretest.Events
	x := event("x", 1, 1, `"finish_reason":null`)
	usage := wiretest.CachedUsage(9, 3, 1)
	afterX := func(finish string, outcome wiretest.Outcome, message string) result {
		return result{Text: "x", Outputs: 1, Usage: usage, Finish: finish, Outcome: outcome, Message: message}
	}
	abort := func(fields string) string { return event("x", 0, 0, `"finish_reason":{"type":"abort"`+fields+`}`) }
	whole := func(timings wire.Timings) result {
		return result{Text: "x", Outputs: 1, Whole: true, Finish: "length", Usage: usage, Timings: timings}
	}
	timed := wiretest.Micros(40_000, 1_200_001)
	timed.Queue = new(15 * time.Millisecond)
	return []wiretest.Case{
		{Name: "no finish reason", Body: events(x, done), Want: afterX("", wiretest.Truncated, "")},
		{Name: "abort", Body: events(x, abort(`,"message":"out of memory","status_code":500`), done), Want: afterX("abort", wiretest.Failed, "out of memory")},
		{Name: "a full queue", Body: events(x, abort(`,"message":"queue is full","status_code":503`), done), Want: afterX("abort", wiretest.Overloaded, "queue is full")},
		{Name: "abort without words", Body: events(x, abort(""), done),
			Want: afterX("abort", wiretest.Failed, "the server gave up the answer, with the finish reason abort")},
		{Name: "error event", Body: events(x, `{"error":{"message":"too long"}}`, done), Want: afterX("", wiretest.Failed, "too long")},
		{Name: "invalid JSON", Body: events(x, "{oops"), Want: afterX("", wiretest.Malformed, "invalid JSON")},
		{Name: "whole", Body: event("x", 1, 1, length+`,"e2e_latency":1.3,"decode_throughput":50`), Want: whole(wire.Timings{})},
		{Name: "timings", Want: whole(timed), Body: event("x", 1, 1, length+
			`,"queue_time":0.015,"forward_entry_time":1798172786.1,"prefill_finished_time":1798172786.14,"request_finished_ts":1798172787.340001`)},
		{Name: "moments that never came or run backwards", Want: whole(wire.Timings{}),
			Body: event("x", 1, 1, length+`,"forward_entry_time":0,"prefill_finished_time":100,"request_finished_ts":99`)},
		{Name: "whole abort", Body: abort(`,"message":"no"`), Want: result{Finish: "abort", Outcome: wiretest.Failed, Message: "no"}},
		{Name: "whole error", Body: `{"object":"error","message":"no"}`, Want: result{Outcome: wiretest.Failed, Message: "no"}},
		{Name: "TGI's answer on the same route", Body: `{"generated_text":"x"}`, Want: result{Outcome: wiretest.Malformed, Message: "a response with no meta_info"}},
	}
}

func TestText(t *testing.T) { wiretest.Run(t, sglang.Protocol{}, textCases()) }

func TestHardCases(t *testing.T) { wiretest.Run(t, sglang.Protocol{}, hardCases()) }

func TestCuts(t *testing.T) {
	wiretest.RunCuts(t, sglang.Protocol{}, stream(allIDs, "a", "ab", "abc"), length)
}

func FuzzDecode(f *testing.F) {
	wiretest.Fuzz(f, sglang.Protocol{}, append(textCases(), hardCases()...))
}

func TestEncode(t *testing.T) {
	req := wire.Request{Model: "m", Prompt: "a", MaxTokens: 5}
	wiretest.CheckEncode(t, sglang.Protocol{}, req, "/generate", `{"text":"a","sampling_params":{"max_new_tokens":5},"stream":false}`)
	req.Stream, req.ForceLength = true, true
	wiretest.CheckEncode(t, sglang.Protocol{}, req, "/generate", `{"text":"a","sampling_params":{"max_new_tokens":5,"ignore_eos":true},"stream":true}`)
}
