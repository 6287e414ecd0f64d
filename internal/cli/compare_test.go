package cli_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/sim"
)

// A storedStage is written to a run folder, so that no figure depends on this machine's speed.
type storedStage struct {
	meter.Stage
	// Each stream sends so many requests, of so many tokens. With no TTFT every one fails.
	requests, tokens int
	ttft, gap        meter.Micros
	ending           meter.Reason
}

func (s storedStage) write(w *runfolder.Writer) {
	s.Model, s.Protocol, s.Stream = "m", "openai-chat", true
	w.Begin(s.Stage)
	var now meter.Micros
	for i := range s.requests {
		first, gaps := s.ttft+meter.Micros(i%7*500), slices.Repeat([]meter.Micros{s.gap}, s.tokens-1)
		end := first + s.gap*meter.Micros(len(gaps))
		for stream := range s.Concurrency {
			r := &meter.Record{
				Stage: s.Index, Index: i*s.Concurrency + stream, Outcome: meter.OK, Start: now, Streamed: true, FirstOutput: &first, Gaps: gaps, End: end,
				Asked: meter.Lengths{Input: 64, Output: s.tokens},
				Input: meter.Count{N: 64, Source: meter.Server}, Output: meter.Count{N: s.tokens, Source: meter.Server},
			}
			if s.ttft == 0 {
				r.Outcome = meter.StreamError
			}
			w.Record(r)
		}
		now += end
	}
	w.End(meter.Ending{Stage: s.Index, Reason: s.ending, Sent: s.requests * s.Concurrency})
}

func storedStages(t *testing.T, search *meter.Search, stages ...storedStage) string {
	t.Helper()
	w, err := runfolder.Create(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := w.Describe(runfolder.Manifest{Format: runfolder.Format, Search: search}); err != nil {
		t.Fatal(err)
	}
	for i, s := range stages {
		s.Index = i
		s.write(w)
	}
	if err := w.Close(runfolder.Result{}); err != nil {
		t.Fatal(err)
	}
	return w.Dir()
}

func storedRun(t *testing.T, requests int, ttft meter.Micros, ending meter.Reason) string {
	t.Helper()
	return storedStages(t, nil, storedStage{meter.Stage{Concurrency: 1}, requests, 2, ttft, 9000, ending})
}

// In the same 15 seconds the slower server answers only three times on each stream.
func TestCompareFailsTheRunThatWasTooSlowForManySamples(t *testing.T) {
	timed := func(requests int, gap meter.Micros) string {
		return storedStages(t, nil, storedStage{meter.Stage{Concurrency: 16, Duration: 15e6}, requests, 128, 50_000, gap, meter.EndedByDuration})
	}
	fast, slow := timed(12, 10_000), timed(3, 50_000)
	for _, threshold := range []string{"tpot.p50>+10%", "tpot.p99>+10%", "itl.mean>+10%", "e2e.p90>+10%", "output_tokens_per_s<-10%"} {
		tokenmeter(t, "compare", fast, slow, "--fail-on", threshold).exits(3, "a regression: "+threshold)
	}
	for _, format := range []string{"text", "markdown"} {
		contains(t, tokenmeter(t, "compare", fast, slow, "--strict=false", "--format", format).exits(0).stdout, "+400% worse", "plainly apart")
	}
	hasJSON(t, tokenmeter(t, "compare", fast, slow, "--strict=false", "--json").exits(0).stdout,
		`#(metric=="tpot.p50").[change,low,confirmed,verdict]`, `[4,null,true,"worse"]`,
		`#(metric=="ttft.p50").[confirmed,verdict]`, `[false,"too_few"]`)
}

func TestBenchAgainstGatesOnTheChangeFromItsBaseline(t *testing.T) {
	taking := func(ttft time.Duration) string {
		return startSim(t, func(c *sim.Config) { c.TTFT = ttft })
	}
	quick, slow, out := taking(10*time.Millisecond), taking(100*time.Millisecond), filepath.Join(t.TempDir(), "run")
	load := []string{"-n", "3", "--repeat", "6", "--output-tokens", "1", "--fail-on", "ttft.p50>+50%", "--strict=false"}
	r := tokenmeter(t, append([]string{"bench", slow, "--against", quick, "--out", out}, load...)...).exits(3, "a regression: ttft.p50>+50%")
	contains(t, r.stdout, "A  "+quick, "B  "+slow, "The servers took turns")
	hasJSON(t, tokenmeter(t, "compare", filepath.Join(out, "against"), out, "--json", "--strict=false").exits(0).stdout, `0.method`, `"pairs"`)
	tokenmeter(t, "report", out).exits(0, "For its verdict, use tokenmeter compare")

	r = tokenmeter(t, append([]string{"bench", quick, "--against", slow, "--out", out + "2", "--json"}, load...)...).exits(0)
	hasJSON(t, r.stdout, `[target.url,against.target.url,stages.#]`, `["`+quick+`","`+slow+`",6]`, `changes.#(metric=="ttft.p50").method`, `"pairs"`)
}

func TestCompareCapacities(t *testing.T) {
	objectives, err := meter.ParseObjectives("ttft<100ms")
	if err != nil {
		t.Fatal(err)
	}
	search := func(streams int) string {
		stage := meter.Stage{Concurrency: streams, Searching: meter.ByConcurrency, Objectives: objectives, Share: 0.99}
		passes := storedStage{stage, 60, 2, 50_000, 9000, meter.EndedByCount}
		fails := passes
		fails.Concurrency, fails.ttft, fails.ending = streams+1, 200_000, meter.Hopeless
		return storedStages(t, &meter.Search{Unit: meter.ByConcurrency, CostPerHour: 2}, passes, fails, passes, fails)
	}
	a, b := search(20), search(10)
	r := tokenmeter(t, "compare", a, b, "--fail-on", "capacity<-10%").exits(3)
	contains(t, r.stdout, "A: 20 to 21 streams. B: 10 to 11 streams.", "-52.4 to -45.0%  -50.0% worse", "cost_per_million_output_tokens")
	lacks(t, r.stderr, "Warning")
	tokenmeter(t, "compare", b, a, "--fail-on", "capacity<-10%").exits(0)
	tokenmeter(t, "compare", a, storedRun(t, 100, 50_000, meter.EndedByCount)).exits(2, "A is a search for a capacity, and B is not")
}

func TestCompareExitCodes(t *testing.T) {
	base, slow := storedRun(t, 100, 50_000, meter.EndedByCount), storedRun(t, 100, 75_000, meter.EndedByCount)
	partial, failed := storedRun(t, 100, 75_000, meter.Interrupted), storedRun(t, 100, 0, meter.EndedByCount)
	single := storedRun(t, 1, 60_000, meter.EndedByCount)
	empty, newer := storedRun(t, 0, 0, meter.Interrupted), t.TempDir()
	if err := os.WriteFile(filepath.Join(newer, "run.json"), []byte(`{"format": 99}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		b, flags string
		code     int
		says     string
	}{
		{base, "--fail-on ttft.p50>+0%", 0, "No change stands out"},
		{slow, "", 0, "B is worse in"},
		{slow, "--fail-on tpot.p50>+1% --fail-on e2e.p50>+90%,ttft.p50>+10%", 3, "a regression: ttft.p50>+10%\n"},
		{slow, "--json --fail-on ttft.p99>+10%", 3, "a regression"},
		{single, "--strict=false --json --fail-on ttft.p50>+10%", 4, "Measure 16 requests"},
		{single, "--strict=false --fail-on ttft.p99>+50%", 4, "cannot judge ttft.p99>+50%"},
		{slow, "--fail-on goodput_per_s<-5%", 1, "neither run has"},
		{slow, "--confidence 99", 0, "99% interval"},
		{slow, "--confidence 99.99%", 0, "99.99% interval"},
		{slow, "--confidence 0.9 --format markdown", 0, "| 90% interval |"},
		{partial, "--strict=false", 0, "B is partial"},
		{partial, "", 4, "not trustworthy"},
		{partial, "--fail-on ttft.p50>+10%", 3, "not trustworthy"},
		{failed, "", 1, "no request succeeded"},
		{empty, "", 2, "measured no request"},
		{newer, "", 2, "upgrade it"},
		{filepath.Join(newer, "absent"), "", 2, "give the folder that bench printed"},
		{slow, "--fail-on ttft", 2, "--fail-on 'ttft.p99>+10%"},
		{slow, "--fail-on=", 2, "is not a threshold"},
		{slow, "--confidence 100", 2, "such as 0.99"},
		{slow, "--confidence NaN", 2, "such as 0.99"},
		{slow, "--format csv", 2, "text, json or markdown"},
		{slow, "--json --format markdown", 2, "contradicts"},
		{slow, "third", 2, "two run folders"},
	} {
		t.Run(c.flags+" "+c.says, func(t *testing.T) {
			r := tokenmeter(t, append([]string{"compare", base, c.b}, strings.Fields(c.flags)...)...).exits(c.code)
			contains(t, r.stdout+r.stderr, c.says)
		})
	}
	hasJSON(t, tokenmeter(t, "compare", base, slow, "--json").exits(0).stdout,
		`#(metric=="ttft.p50").[a,b,significant,method]`, `[51.5,76.5,true,"blocks"]`,
		`#(metric=="ttft.p99").[low,high,significant,requests_needed]`, `[null,null,true,500]`,
		`#(metric=="goodput_per_s").[a,b,change]`, `[null,null,null]`)
}

func TestCompareReadsRepeatedSweeps(t *testing.T) {
	url := startSim(t)
	a, b := bench(t, url, "--repeat", "2", "-c", "1,2").exits(0), bench(t, url, "--repeat", "2", "-c", "2").exits(0)
	r := tokenmeter(t, "compare", a.dir, b.dir, "--json", "--strict=false").exits(0, "only A has it", "Both runs are simulated")
	lacks(t, r.stderr, "differ")
	hasJSON(t, r.stdout, `#(metric=="ttft.p50")#.[stage,method,samples_a]`, `[["concurrency 2, 64 in, 20 out","repeats",6]]`)
}

func TestCompareSaysHowManySavedAnswersAgree(t *testing.T) {
	saved := func(drift float64, flags ...string) string {
		url := startSim(t, func(c *sim.Config) { c.Drift = drift })
		args, dir := benchArgs(t, url, append(flags, "-n", "12", "--output-tokens", "16", "--save-text", "--extra", "temperature=0", "--no-force-length")...)
		tokenmeter(t, args...).exits(0)
		return dir
	}
	compared := func(a, b string, flags ...string) string {
		return tokenmeter(t, append([]string{"compare", a, b, "--strict=false"}, flags...)...).exits(0).stdout
	}
	first, same, other := saved(0, "--salt", "7"), saved(0, "--salt", "7"), saved(50, "--salt", "7")
	contains(t, compared(first, same), "The answers agree on each of 12 prompts")
	contains(t, compared(first, other), "The answers agree on 0 of 12 prompts", "check --against")
	hasJSON(t, compared(first, other, "--json"), `#(metric=="agreement").[b,verdict,agreement.prompts]`, `[0,"unjudged",12]`)
	contains(t, compared(first, other, "--format", "junit"), `name="answers agree"`, `<skipped message="The answers agree on 0 of 12`)
	contains(t, compared(first, saved(0)), "no prompt in common", "--salt")
}
