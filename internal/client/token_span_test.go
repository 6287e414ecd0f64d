package client

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/meter"
)

// every sends an event so many times, a number of milliseconds apart.
func every(from, gap, count int, event string) step {
	var steps script
	for i := range count {
		steps = append(steps, at(from+gap*i, event))
	}
	return steps.play
}

// counted ends a stream at a time, with so many tokens.
func counted(end, tokens int, steps ...step) script {
	return append(begun(steps...), at(end, finishEvent), chunk(usage(5, tokens)), chunk(doneEvent), endBody)
}

// reasoned is counted, where some of the tokens were reasoning.
func reasoned(end, tokens, reasoning int, steps ...step) script {
	details := fmt.Sprintf(`"usage":{"completion_tokens_details":{"reasoning_tokens":%d},`, reasoning)
	return append(begun(steps...), at(end, finishEvent), chunk(strings.Replace(usage(5, tokens), `"usage":{`, details, 1)), chunk(doneEvent), endBody)
}

func call(field, value string) string {
	return delta(fmt.Sprintf(`"tool_calls":[{"function":{%q:%q}}]`, field, value))
}

// relayed makes a token every 10 ms from 100 ms on, and sends a buffer whenever it is full.
func relayed(tokens, bufferSize int) script {
	var steps []step
	var held string
	for i := range tokens {
		if held += text(" word"); len(held) >= bufferSize {
			steps, held = append(steps, at(100+10*i, held[:bufferSize])), held[bufferSize:]
		}
	}
	end := 90 + 10*tokens
	return append(begun(steps...), at(end, held+finishEvent+usage(5, tokens)+doneEvent), endBody)
}

// The server of each case makes a token every 10 ms.
func TestTPOTIsTheStepOrWithheld(t *testing.T) {
	const heldBack, buffered = meter.TokensHeldBack, meter.BufferedStream
	word, words := text(" word"), func(n int) string { return text(strings.Repeat(" word", n)) }
	for _, test := range []struct {
		name    string
		script  script
		basis   meter.Basis
		finding string
		says    string
	}{
		{"a token an event", counted(190, 10, every(100, 10, 10, word)), meter.ByEvents, "", ""},
		{"a slow finish", counted(900, 10, every(100, 10, 10, word)), meter.ByEvents, "", ""},
		{"an end of sequence", counted(200, 11, every(100, 10, 10, word)), meter.ByEvents, "", ""},
		{"an end of sequence that takes no time", counted(190, 11, every(100, 10, 10, word)), meter.ByEvents, "", ""},
		{"an end of sequence and a slow finish", counted(900, 11, every(100, 10, 10, word)), meter.ByEvents, "", ""},
		{"empty texts for tokens", counted(490, 40, every(100, 10, 10, word), every(200, 10, 30, text(""))), meter.ByEvents, heldBack, "after their last text"},
		{"empty texts for signs of life", counted(250, 10, every(0, 20, 5, text("")), every(100, 10, 10, word), every(200, 10, 5, text(""))), meter.ByEvents, "", ""},
		{"a silent tail", counted(490, 40, every(100, 10, 10, word)), meter.ByEvents, heldBack, "after their last text"},
		{"tokens dropped in the middle", counted(290, 20, every(100, 10, 5, word), every(250, 10, 5, word)), meter.ByEvents, "", ""},
		{"tokens dropped at an uneven pace", counted(210, 12, at(100, word), at(140, word), at(145, word), at(170, word), at(200, word), at(210, word)),
			meter.ByText, "", ""},
		{"tokens flushed at the end", counted(490, 40, every(100, 10, 10, word), at(490, words(30))), meter.ByEvents, "", ""},
		{"a tag dropped at the start, and one in the middle", counted(170, 8, every(110, 10, 4, word), every(160, 10, 2, word)), meter.ByEvents, "", ""},
		{"two tokens dropped at the start", counted(200, 11, every(120, 10, 9, word)), meter.ByEvents, heldBack, "by their first output"},
		{"many dropped at the start", counted(490, 40, every(400, 10, 10, word)), meter.Unplaced, heldBack, "have no TPOT"},
		{"many dropped at the start, and counted", counted(420, 33, at(400, runningCount("a", "31")), at(420, runningCount("b", "33"))),
			meter.ByUsage, heldBack, "by their first output"},
		{"a tail that is counted", begun(at(100, runningCount("a", "1")), at(400, strings.Replace(runningCount("", "31"), "}}]", `},"finish_reason":"stop"}]`, 1)), endBody),
			meter.ByUsage, heldBack, "after their last text"},
		{"a tool call in two events", counted(652, 61, at(650, call("name", "f")), at(652, call("arguments", `{"city": "Paris", "days": 3}`))),
			meter.Unplaced, heldBack, "have no TPOT"},
		{"a tool call in a few", counted(680, 61, at(650, call("name", "f")), every(660, 10, 3, call("arguments", `"city": "Paris", `))),
			meter.Unplaced, heldBack, "have no TPOT"},
		{"32 tokens in every event", counted(1060, 128, every(100, 320, 4, words(32))), meter.ByText, heldBack, "by their first output"},
		{"several tokens in every word", counted(1060, 128, every(100, 320, 4, text("word"))), meter.ByText, heldBack, "by their first output"},
		{"phrases and a silent tail", counted(900, 81, at(100, word), every(140, 40, 10, words(4))), meter.Unplaced, heldBack, "have no TPOT"},
		{"a summary of far more tokens", counted(5400, 540, every(5040, 40, 10, words(4))), meter.Unplaced, heldBack, "have no TPOT"},
		{"most of the text at the start", counted(190, 40, at(160, words(31)), every(170, 10, 3, words(3))), meter.Unplaced, heldBack, "have no TPOT"},
		{"a filter that lags by ten tokens", counted(490, 40, every(200, 10, 29, word), at(490, strings.Repeat(word, 11))), meter.ByEvents, heldBack, "by their first output"},
		{"the last ten tokens held to the end", counted(490, 40, every(100, 10, 29, word), at(490, strings.Repeat(word, 11))), meter.ByEvents, "", ""},
		{"lumps whose events trickle out", counted(909, 80, every(290, 1, 20, word), every(490, 1, 20, word), every(690, 1, 20, word), every(890, 1, 20, word)),
			meter.ByEvents, heldBack, "by their first output"},
		{"hidden reasoning before the text", reasoned(590, 50, 20, every(300, 10, 30, word)), meter.ByEvents, "", ""},
		{"hidden reasoning amid the text", reasoned(590, 50, 20, every(100, 10, 10, word), every(400, 10, 20, word)), meter.Unplaced, heldBack, "have no TPOT"},
		{"no text at all", counted(190, 10, every(100, 10, 10, text(""))), "", heldBack, "no TTFT"},

		{"speculation in one event", counted(900, 81, at(100, word), every(140, 40, 20, words(4))), meter.ByText, "", ""},
		{"speculation in several", counted(900, 81, at(100, word), every(140, 40, 20, strings.Repeat(word, 4))), meter.ByEvents, "", ""},
		{"speculation in many", counted(1700, 161, at(100, word), every(260, 160, 10, strings.Repeat(word, 16))), meter.ByEvents, "", ""},
		{"speculation from the first step", counted(820, 80, every(100, 80, 10, strings.Repeat(word, 8))), meter.ByEvents, heldBack, "by their first output"},

		{"a timer that flushes", counted(740, 57, at(140, strings.Repeat(word, 5)), every(240, 100, 5, strings.Repeat(word, 10)), at(740, strings.Repeat(word, 2))),
			meter.ByEvents, heldBack, "by their first output"},
		{"a timer that lets the first token pass", counted(700, 53, at(100, word), every(200, 100, 5, strings.Repeat(word, 10)), at(700, strings.Repeat(word, 2))),
			meter.ByEvents, "", ""},
		{"a timer that joins the texts", counted(430, 31, every(130, 50, 6, words(5)), at(430, word)), meter.ByText, heldBack, "by their first output"},
		{"a buffer of bytes", relayed(128, 1000), meter.InLumps, buffered, "in lumps"},
		{"a buffer that fills once", relayed(14, 500), meter.InLumps, buffered, "in lumps"},
		{"a buffer of whole events", relayed(128, 12*len(word)), meter.InLumps, buffered, "in lumps"},
		{"a buffer that never fills", relayed(20, 4096), meter.AtOnce, buffered, "all at once"},
		{"a short answer in a buffer", relayed(8, 4096), meter.AtOnce, heldBack, "TTFT includes"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, _ := serve(t, test.script)
				r := &send(t.Context(), c).Record
				if err := r.Validate(); err != nil || r.Outcome != meter.OK || r.Span.Basis != test.basis {
					t.Fatalf("outcome %s (%s, %v) with %+v, want the basis %q", r.Outcome, r.Error, err, r.Span, test.basis)
				}
				want := figures{meter.TPOT: undefined, meter.DecodeSpeed: undefined}
				if slices.Contains([]meter.Basis{meter.ByUsage, meter.ByEvents, meter.ByText}, test.basis) {
					want = figures{meter.TPOT: 10, meter.DecodeSpeed: 100}
				}
				checkFigures(t, r, want)

				var code, message string
				for _, f := range summarize(r).Verdict.Findings {
					if f.Code == heldBack || f.Code == buffered {
						code, message = code+f.Code, f.Message
					}
				}
				if code != test.finding || !strings.Contains(message, test.says) {
					t.Errorf("got the finding %q (%s), want %q with %q", code, message, test.finding, test.says)
				}
			})
		})
	}
}

func TestAWithheldTPOTMissesItsObjective(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := serve(t, counted(652, 61, at(650, call("name", "f")), at(652, call("arguments", `{"city": "Paris"}`))))
		objectives, err := meter.ParseObjectives("tpot<10ms")
		if err != nil {
			t.Fatal(err)
		}
		tally := meter.NewTally(meter.Stage{Stream: true, Concurrency: 1, Objectives: objectives, Share: 0.99})
		tally.Add(&send(t.Context(), c).Record)
		got := tally.Summarize(meter.Ending{Reason: meter.EndedByCount, Sent: 1})
		if findings := fmt.Sprint(got.Verdict.Findings); got.Objectives.Met || !strings.Contains(findings, "misses any objective") {
			t.Errorf("met: %t, with %s", got.Objectives.Met, findings)
		}
	})
}

func TestASilentTailIsWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := serve(t, counted(490, 40, at(50, text("")), every(100, 10, 10, text(" word")), every(200, 10, 30, text(""))))
		req, steps := request(), 0
		req.OnOutput = func() { steps++ }
		result, _ := c.Do(t.Context(), &req, func() bool { return true })

		// Half of the tokens are made in the window.
		tally := meter.NewTally(meter.Stage{Stream: true, Concurrency: 1, Duration: 295_000})
		tally.Add(&result.Record)
		got := tally.Summarize(meter.Ending{Reason: meter.EndedByDuration, Sent: 1})
		if tokens := math.Round(*got.OutputTokensPerSecond * got.Window); steps != 40 || tokens != 20 {
			t.Errorf("%d steps were reported and %g tokens are in the window, want 40 and 20", steps, tokens)
		}
	})
}

func TestACountThatComesLaterScalesTheSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := serve(t, stream(every(100, 320, 4, text(strings.Repeat(" word", 32)))))
		r := &send(t.Context(), c).Record
		r.Recount(meter.Count{N: 128, Source: meter.Tokenizer})
		want := meter.TokenSpan{From: meter.Mark{At: 100_000, Tokens: 32}, Until: meter.Mark{At: 1_060_000, Tokens: 128}, Basis: meter.ByText}
		if diff := cmp.Diff(want, r.Span); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func TestAQuickStartBeforeAPauseIsNoLump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := serve(t, counted(414, 40, every(5, 1, 30, text(" word")), every(405, 1, 10, text(" word"))))
		if r := &send(t.Context(), c).Record; r.Span.From != (meter.Mark{At: 5_000, Tokens: 1}) {
			t.Errorf("got %+v, want a span from the first token", r.Span)
		}
	})
}

func TestACountFarBelowWhatWasStreamedIsAMismatch(t *testing.T) {
	for _, test := range []struct {
		name, event         string
		tokens, unexplained int
	}{
		{"the count of the last event alone", " and", 1, 39},
		{"tokens cut into letters", "a", 10, 0},
		{"long tokens", " internationalization", 40, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, _ := serve(t, counted(490, test.tokens, every(100, 10, 40, text(test.event))))
				r := &send(t.Context(), c).Record
				flagged := slices.ContainsFunc(summarize(r).Verdict.Findings, func(f meter.Finding) bool {
					return f.Code == meter.UsageMismatch && f.Severity == meter.Invalid
				})
				if r.UnexplainedTokens != test.unexplained || flagged != (test.unexplained > 0) {
					t.Errorf("%d tokens are unexplained and flagged is %t, want %d", r.UnexplainedTokens, flagged, test.unexplained)
				}
			})
		})
	}
}

func TestTheLastStepOfSpeculationIsTheEnginesTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		word := text(" word")
		c, _ := serve(t, counted(300, 18, at(100, word), every(140, 40, 4, strings.Repeat(word, 4)), at(300, word)))
		if r := &send(t.Context(), c).Record; r.Span.Until != (meter.Mark{At: 300_000, Tokens: 18}) {
			t.Errorf("got %+v, want a span to the last token", r.Span)
		}
	})
}
