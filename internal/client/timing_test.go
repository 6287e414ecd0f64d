package client

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/meter"
)

const undefined = -1

type figures map[meter.Key]float64

func summarize(r *meter.Record) meter.Summary {
	tally := meter.NewTally(meter.Stage{Stream: r.Streamed, Concurrency: 1})
	tally.Add(r)
	return tally.Summarize(meter.Ending{Reason: meter.EndedByCount, Sent: 1})
}

func checkFigures(t *testing.T, r *meter.Record, want figures) {
	t.Helper()
	if err := r.Validate(); err != nil {
		t.Error(err)
	}
	got, summary := figures{}, summarize(r)
	for key := range want {
		got[key] = undefined
		if d := summary.Metrics[key]; d != nil {
			got[key] = d.Max
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func hiddenReasoning() script {
	var steps []step
	for i := range 101 {
		steps = append(steps, at(100+10*i, text("a")))
	}
	return stream(append(steps, chunk(`data: {"choices":[],"usage":{"prompt_tokens":5,"completion_tokens":1001,`+
		`"completion_tokens_details":{"reasoning_tokens":900}}}`+"\n\n"))...)
}

func runningCount(content, tokens string) string {
	return `data: {"choices":[{"delta":{"content":"` + content + `"}}],"usage":{"prompt_tokens":5,"completion_tokens":` + tokens + "}}\n\n"
}

func TestFiguresOfOneAnswer(t *testing.T) {
	const wholeAnswer = `{"choices":[{"message":{"content":"It is four, I think."},"finish_reason":"stop"}]`
	for _, test := range []struct {
		name    string
		script  script
		want    figures
		source  meter.Source // of the output's count
		finding string
	}{
		{name: "a role is not output", script: stream(at(5, delta(`"role":"assistant","content":""`)), at(200, text("Hi"))),
			want: figures{meter.TTFT: 200, meter.ITL: undefined, meter.TPOT: undefined, meter.ConnectTime: 7}},
		{name: "nor is null content", script: stream(at(5, delta(`"role":"assistant","content":null`)), at(200, text("Hi"))),
			want: figures{meter.TTFT: 200, meter.ITL: undefined}},
		{name: "reasoning is output",
			script: stream(at(100, delta(`"reasoning":"hm"`)), at(120, delta(`"reasoning_content":" so"`)), at(900, text("4")), chunk(usage(9, 3))),
			want:   figures{meter.TTFT: 100, meter.FirstAnswer: 900, meter.OutputTokens: 3, meter.Stall: 780}, source: meter.Server},
		{name: "reasoning alone",
			script: stream(at(100, delta(`"reasoning":"hm"`)), at(120, delta(`"reasoning_content":" so"`)), chunk(usage(9, 3))),
			want:   figures{meter.TTFT: 100, meter.FirstAnswer: undefined, meter.OutputTokens: 3}},
		{name: "a tool call is output", script: stream(at(80, delta(`"tool_calls":[{"function":{"name":"f"}}]`))),
			want: figures{meter.TTFT: 80, meter.FirstAnswer: 80}},
		{name: "prefill is not in TPOT",
			script: stream(at(1000, text("a")), at(1010, text("b")), at(1020, text("c")), at(1030, text("d")), at(1100, usage(5, 4))),
			want:   figures{meter.TTFT: 1000, meter.TPOT: 10, meter.DecodeSpeed: 100, meter.E2E: 1100}},
		{name: "chunks are not tokens",
			script: stream(at(100, text("a")), at(140, text(" b c d e")), at(180, text(" f g h i")), chunk(usage(5, 9))),
			want:   figures{meter.OutputTokens: 9, meter.TPOT: 10, meter.ITL: 40}},
		{name: "a running count sizes the first event", script: stream(at(100, runningCount("a b c", "3")), at(140, runningCount(" d e", "5"))),
			want: figures{meter.OutputTokens: 5, meter.TPOT: 20}},
		{name: "a count that never grows does not", script: stream(at(100, runningCount("a", "2")), at(140, runningCount(" b", "2"))),
			want: figures{meter.OutputTokens: 2, meter.TPOT: 40}},
		{name: "the length asked for is not the count",
			script: begun(at(10, text("a")), at(20, text("b")),
				chunk(`data: {"choices":[{"text":"","finish_reason":"stop"}],"usage":{"completion_tokens":2}}`+"\n\n"), chunk(doneEvent), endBody),
			want: figures{meter.OutputTokens: 2}, source: meter.Server},
		{name: "nor is it the estimate", script: stream(at(10, text("a")), at(20, text("b"))),
			want:   figures{meter.OutputTokens: 2, meter.InputTokens: 5, meter.CachedTokens: undefined},
			source: meter.Estimate, finding: "estimated_counts"},
		{name: "large chunks are estimated by their text", script: stream(at(10, text(strings.Repeat("word", 10)+"語語語"))),
			want: figures{meter.OutputTokens: 13}, source: meter.Estimate},
		{name: "comments", script: stream(at(10, ":\n\n"), at(20, ": still here\n\n"), at(500, text("x"))), want: figures{meter.TTFT: 500}},
		{name: "an event comes with its last byte", script: stream(at(10, text("x")[:20]), at(60, text("x")[20:])), want: figures{meter.TTFT: 60}},
		{name: "a 2 MiB event", script: stream(at(10, text(strings.Repeat("z", 2<<20)))), want: figures{meter.TTFT: 10, meter.ITL: undefined}},
		{name: "empty choices", script: stream(at(10, text("x")), at(50, usage(7, 1))),
			want: figures{meter.InputTokens: 7, meter.OutputTokens: 1, meter.ITL: undefined}},
		{name: "null and missing choices",
			script: stream(at(10, text("x")), at(20, "data: {\"choices\":null}\n\n"), at(50, `data: {"usage":{"prompt_tokens":7,"completion_tokens":1}}`+"\n\n")),
			want:   figures{meter.InputTokens: 7, meter.OutputTokens: 1, meter.ITL: undefined}},
		{name: "hidden reasoning", script: hiddenReasoning(),
			want: figures{meter.OutputTokens: 1001, meter.ReasoningTokens: 900, meter.TPOT: 10}, finding: "hidden_reasoning"},
		{name: "a reported zero stays zero", script: stream(at(10, text("a")), at(20, text("b")), chunk(usage(0, 0))),
			want: figures{meter.InputTokens: 0, meter.OutputTokens: 0, meter.TPOT: undefined}, source: meter.Server},
		{name: "no output at all", script: stream(at(10, usage(5, 0))), want: figures{meter.TTFT: undefined, meter.E2E: 10}},
		{name: "the server's own times",
			script: stream(at(300, text("a")), chunk(`data: {"timings":{"cache_n":4,"prompt_n":20,"prompt_ms":100,"predicted_n":3,"predicted_ms":50}}`+"\n\n")),
			want:   figures{meter.CachedTokens: 4, meter.PrefillSpeed: 200, meter.DecodeSpeed: 40}},
		{name: "a finish reason and the body's end", script: begun(at(10, text("a")), at(20, finishEvent), endBody), want: figures{meter.E2E: 20}},
		{name: "not streamed", script: script{until(250), whole(200, wholeAnswer+`,"usage":{"prompt_tokens":5,"completion_tokens":10}}`)},
			want: figures{meter.TTFT: undefined, meter.TPOT: undefined, meter.ITL: undefined, meter.E2E: 250, meter.E2ESpeed: 40}},
		{name: "not streamed, and not counted", script: script{until(250), whole(200, wholeAnswer+"}")},
			want: figures{meter.OutputTokens: 5}, source: meter.Estimate},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, _ := serve(t, test.script)
				r := &send(t.Context(), c).Record
				if r.Outcome != meter.OK || r.Timing != meter.UserspaceTiming {
					t.Fatalf("outcome %s (%s), timing %q", r.Outcome, r.Error, r.Timing)
				}
				checkFigures(t, r, test.want)
				if test.source != "" && r.Output.Source != test.source {
					t.Errorf("the count's source is %q, want %q", r.Output.Source, test.source)
				}
				findings := summarize(r).Verdict.Findings
				if test.finding != "" && !slices.ContainsFunc(findings, func(f meter.Finding) bool { return f.Code == test.finding }) {
					t.Errorf("no %s in %v", test.finding, findings)
				}
			})
		})
	}
}

func TestTextIsKeptOnlyOnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var steps []step
		for _, b := range []byte(text("€")) {
			steps = append(steps, chunk(string([]byte{b})))
		}
		c, _ := serve(t, stream(steps...))
		if r := send(t.Context(), c).Record; r.Prompt != "" || r.Answer != "" {
			t.Errorf("kept %q and %q", r.Prompt, r.Answer)
		}
		c.KeepText = true
		if r := send(t.Context(), c).Record; r.Prompt != request().Prompt || r.Answer != "€" {
			t.Errorf("kept %q and %q", r.Prompt, r.Answer)
		}
	})
}
