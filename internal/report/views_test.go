package report

import (
	"html"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/view"
)

func overload(s *meter.Summary) {
	s.Ended = meter.EndedOverloaded
	s.Verdict.Findings = append(s.Verdict.Findings, meter.Finding{Code: meter.Overloaded, Severity: meter.Note, Message: "The queue grows."})
}

// settled gives a run the fields of one that ended by its precision.
func settled(s scenario) runfolder.Result {
	result := resultOf(s)
	stage := &result.Stages[0]
	stage.Ended, stage.Lead = meter.EndedPrecise, meter.Lead{Ramp: 1.5, Warmup: 4}
	stage.Intervals = map[string]meter.Interval{
		"output_tokens_per_s": {Low: 640, High: 1301}, "requests_per_s": {Low: 5.01, High: 10.2}, "input_tokens_per_s": {Low: 1280, High: 2600},
		"ttft.p50": {Low: 80.1, High: 90.2}, "ttft_from_due.p50": {Low: 81.3, High: 91.4}, "tpot.p50": {Low: 11.2, High: 11.6}, "e2e.p50": {Low: 1490, High: 1580},
	}
	return result
}

// sweepOf has a stage for each latency, at twice the load of the last.
func sweepOf(lightest int, latencies ...float64) runfolder.Result {
	var stages []meter.Summary
	for i, latency := range latencies {
		s, streams := resultOf(healthy(104)).Stages[0], lightest<<i
		s.Point, s.Load.Asked.Concurrency, s.RequestsPerSecond = &meter.Point{Repeat: 1}, &streams, new(1000*float64(streams)/latency)
		s.Metrics[meter.E2E] = &meter.Distribution{Count: 104, Mean: latency, P50: latency, P99: latency}
		stages = append(stages, s)
	}
	return runfolder.NewResult(runfolder.Manifest{}, stages...)
}

// inEveryFormat checks for each phrase, or with a leading ! for its absence, however it is wrapped.
func inEveryFormat(t *testing.T, result runfolder.Result, phrases ...string) {
	t.Helper()
	text := render(t, plainText, result)
	checkWidth(t, text, 80)
	for format, page := range map[string]string{
		"text":     text,
		"Markdown": strings.ReplaceAll(render(t, Markdown, result), "`", ""),
		"HTML":     html.UnescapeString(markup.ReplaceAllString(withoutBundle(htmlOf(t, result)), " ")),
	} {
		words := strings.Join(strings.Fields(page), " ")
		for _, phrase := range phrases {
			if phrase, unwanted := strings.CutPrefix(phrase, "!"); strings.Contains(words, phrase) == unwanted {
				t.Errorf("the %s has %q: %v\n%s", format, phrase, unwanted, page)
			}
		}
	}
}

func TestHeadlinesShowTheirIntervals(t *testing.T) {
	result := settled(healthy(200))
	inEveryFormat(t, result, "640 to 1,301", "5.01 to 10.2", "80.1 to 90.2", "11.2 to 11.6", intervalLegend,
		"after a ramp of 1.5 s and a warm-up of 4 s", "precise enough", "!cold start")
	golden(t, "settled.txt", render(t, plainText, result))
	golden(t, "settled.md", render(t, Markdown, result))
	if card := OutlineRun(result).Cards[3]; card.Interval+" "+card.Unit != "1.49 to 1.58 s" {
		t.Errorf("the interval is not in the unit of its card: %+v", card)
	}
	inEveryFormat(t, settled(withObjectives(t)), "81.3 to 91.4", "!80.1 to")
	cold := resultOf(healthy(200))
	cold.Stages[0].Intervals = nil
	inEveryFormat(t, cold, "!interval", "from a cold start")

	result.Stages[0].Lead, result.Stages[0].Load.Achieved.Concurrency, result.Stages[0].Ended = meter.Lead{}, new(1.0), meter.EndedAtCap
	inEveryFormat(t, result, "!cold start", "ended at the cap")
}

func TestAnOverloadedStageShowsBounds(t *testing.T) {
	result := settled(withObjectives(t))
	s := &result.Stages[0]
	overload(s)
	inEveryFormat(t, result, "Overloaded: the queue grows without end", "!✓ Trustworthy", "640 to 1,301", "≥85.9", "!81.3 to", "!11.2 to", boundLegend)
	golden(t, "overloaded.txt", render(t, plainText, result))
	golden(t, "overloaded.md", render(t, Markdown, result))
	wantInPage(t, htmlOf(t, result), "began after at least 85.9")

	s.Requests.OK, s.Requests.CutOff, s.Metrics = 0, s.Requests.Sent, nil
	inEveryFormat(t, result, view.Figure(*s.OutputTokensPerSecond), noneFinished, "!No request succeeded")

	swept := sweepOf(1, 1000, 1000, 7777)
	overload(&swept.Stages[2])
	inEveryFormat(t, swept, "Overloaded: 1 stage of 3 (3)", "overloaded", "≥"+view.Figure(swept.Stages[2].Metrics[meter.TTFT].P50))
	if line := StageLine(3, 3, &swept.Stages[2]); !strings.Contains(line, "p99 ≥") {
		t.Errorf("got %q", line)
	}
}

func TestARunStoppedInItsWarmUpSaysSo(t *testing.T) {
	s := healthy(0)
	s.reason = meter.Interrupted
	for _, s.stage.Point = range []*meter.Point{nil, {Repeat: 1}} {
		inEveryFormat(t, resultOf(s), notMeasured, "!0 sent", "!Requests/s", "!req/s", "!Latency")
	}
}

func TestRequestsThatAnInterruptCutOffFailNoObjective(t *testing.T) {
	s := interrupted()
	s.stage.Share = 0.99
	if err := s.stage.Objectives.UnmarshalText([]byte("ttft<1h")); err != nil {
		t.Fatal(err)
	}
	result := resultOf(s)
	inEveryFormat(t, result, "Objectives not judged", "!Objectives missed")
	if cases := objectiveCases(&result.Stages[0]); cases[0].Result != view.Skipped {
		t.Errorf("got %+v", cases)
	}

	s.reason = meter.EndedByCount
	inEveryFormat(t, resultOf(s), "Objectives missed")
}

func TestASweepWithNoKneeSaysWhereToGo(t *testing.T) {
	inEveryFormat(t, sweepOf(8, 1000, 2000, 4000), "so go lower", "!go higher")
	inEveryFormat(t, sweepOf(1, 1000, 2000, 4000), "to go lower, use --rate")
	inEveryFormat(t, sweepOf(8, 1000, 1000, 1000), "so go higher", "!go lower")

	stages := slices.Concat(sweepOf(8, 1000, 2000).Stages, sweepOf(8, 1000, 1000).Stages)
	for i := range stages {
		stages[i].Point.Output = strconv.Itoa(10 + i/2)
	}
	inEveryFormat(t, runfolder.NewResult(runfolder.Manifest{}, stages...), "with 10 out, the server is saturated", "with 11 out, none of these loads")
}

func TestAServerThatDiesMakesNoKnee(t *testing.T) {
	dead := allFailed()
	dead.stage.Concurrency, dead.stage.Point = 4, &meter.Point{Repeat: 1}
	result := runfolder.NewResult(runfolder.Manifest{}, append(sweepOf(1, 1000, 1000).Stages, resultOf(dead).Stages...)...)
	inEveryFormat(t, result, "the stages that would show it are not trustworthy", "!◀", "!is the knee", "!go higher", "!none failed")
	wantInPage(t, htmlOf(t, result), "Of 216 requests in all 3 stages, 8 failed")
	if problems := OutlineRun(result).Findings; len(problems) == 0 || !strings.HasPrefix(problems[0].Text, "Stage 3") {
		t.Errorf("the lead's problems are %+v", problems)
	}
}

func TestASweepOverInputShowsPrefillAndDecode(t *testing.T) {
	result := sweepOf(1, 1000, 1000)
	for i := range result.Stages {
		s := &result.Stages[i]
		s.Point.Input, s.Load.Asked.Concurrency = strconv.Itoa(100<<i), new(1)
		s.Metrics[meter.PrefillSpeed].P50, s.Metrics[meter.DecodeSpeed].P50 = 4321, 98.7
	}
	result = runfolder.NewResult(runfolder.Manifest{}, result.Stages...)
	inEveryFormat(t, result, "4,321", "98.7", "are under prefill and decode")
	if cells := overviewSection(result).Tables[0].Rows[0].Cells; strings.Join(cells[len(cells)-2:], " ") != "4,321 98.7" {
		t.Errorf("the row ends in %q", cells)
	}
}

func TestAFailedProbeShowsTheFigureThatFailed(t *testing.T) {
	for _, c := range []struct {
		probe     meter.Probe
		row, line string
	}{
		{meter.Probe{Limit: "tpot<40ms", Metric: meter.TPOT, Figure: new(43.1)}, "p99 43.1 ms", "TPOT p99 43.1 ms, ✗ tpot<40ms"},
		{meter.Probe{Limit: "decode_tokens_per_s>25", Metric: meter.DecodeSpeed, Figure: new(23.2)}, "p1 23.2 tokens/s", "Decode p1 23.2 tokens/s"},
		{meter.Probe{Limit: "rate_limit", Metric: meter.TPOT, Figure: new(12.0)}, "rate limit", "✗ rate limit"},
		{meter.Probe{Limit: "not_steady"}, "not steady", "✗ not steady"},
	} {
		result := resultOf(withObjectives(t), withObjectives(t))
		for i := range result.Stages {
			result.Stages[i].Probe, result.Stages[i].Load.Asked.Concurrency = &c.probe, nil
		}
		result.Capacity = &meter.Capacity{Unit: meter.ByRate, Result: meter.Unconfirmed}
		inEveryFormat(t, result, c.row)
		if text := render(t, plainText, result); strings.Contains(text, " 11.4") == isObjective(c.probe.Limit) {
			t.Errorf("the median should give way to a figure that failed, and only to that:\n%s", text)
		}
		if line := StageLine(1, 1, &result.Stages[0]); !strings.Contains(line, c.line) {
			t.Errorf("no %q in %q", c.line, line)
		}
	}
}
