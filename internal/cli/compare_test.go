package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/run"
)

// storedRun writes a run folder, so that no figure depends on this machine's speed.
// With no TTFT every request fails.
func storedRun(t *testing.T, requests int, ttft meter.Micros, ending meter.Reason) string {
	t.Helper()
	w, err := run.Create(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := w.Describe(run.Manifest{Format: run.Format}); err != nil {
		t.Fatal(err)
	}
	w.Begin(meter.Stage{Model: "m", Protocol: "openai-chat", Stream: true, Concurrency: 1})
	var now meter.Micros
	for i := range requests {
		first := ttft + meter.Micros(i%7*500)
		r := &meter.Record{
			Index: i, Outcome: meter.OK, Start: now, Streamed: true, FirstOutput: &first, Gaps: []meter.Micros{9000}, End: first + 9000,
			Asked: meter.Lengths{Input: 64, Output: 2},
			Input: meter.Count{N: 64, Source: meter.Server}, Output: meter.Count{N: 2, Source: meter.Server},
		}
		if ttft == 0 {
			r.Outcome = meter.StreamError
		}
		w.Record(r)
		now += r.End
	}
	w.End(meter.Ending{Reason: ending, Sent: requests})
	if err := w.Close(run.Result{}); err != nil {
		t.Fatal(err)
	}
	return w.Dir()
}

func TestCompareExitCodes(t *testing.T) {
	base, slow := storedRun(t, 100, 50_000, meter.EndedByCount), storedRun(t, 100, 75_000, meter.EndedByCount)
	partial, failed := storedRun(t, 100, 75_000, meter.Interrupted), storedRun(t, 100, 0, meter.EndedByCount)
	empty, newer := storedRun(t, 0, 0, meter.Interrupted), t.TempDir()
	if err := os.WriteFile(filepath.Join(newer, "run.json"), []byte(`{"format": 99}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		b, flags string
		code     int
		says     string
	}{
		{base, "--strict --fail-on ttft.p50>+0%", 0, "No change stands out"},
		{slow, "", 0, "B is worse in"},
		{slow, "--fail-on tpot.p50>+1% --fail-on e2e.p50>+90%,ttft.p50>+10%", 3, "a regression: ttft.p50>+10%\n"},
		{slow, "--json --fail-on ttft.p99>+10%", 0, "exceeded, but unproven"},
		{slow, "--fail-on goodput_per_s<-5%", 1, "neither run has"},
		{slow, "--confidence 99", 0, "99% interval"},
		{slow, "--confidence 99.99%", 0, "99.99% interval"},
		{slow, "--confidence 0.9 --format markdown", 0, "| 90% interval |"},
		{partial, "", 0, "B is partial"},
		{partial, "--strict --fail-on ttft.p50>+10%", 4, "not trustworthy"},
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
		`#(metric=="ttft.p99").[low,high,significant,requests_needed]`, `[null,null,false,500]`,
		`#(metric=="goodput_per_s").[a,b,change]`, `[null,null,null]`)
}

func TestCompareReadsRepeatedSweeps(t *testing.T) {
	url := startSim(t)
	a, b := bench(t, url, "--repeat", "2", "-c", "1,2").exits(0), bench(t, url, "--repeat", "2", "-c", "2").exits(0)
	r := tokenmeter(t, "compare", a.dir, b.dir, "--json").exits(0, "only A has it", "Both runs are simulated")
	lacks(t, r.stderr, "differ")
	hasJSON(t, r.stdout, `#(metric=="ttft.p50")#.[stage,method,samples_a]`, `[["concurrency 2, 64 in, 20 out","repeats",6]]`)
}
