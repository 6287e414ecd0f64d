package tune

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/benchmark"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/rank"
	"tokenmeter/internal/tune/search"
	"tokenmeter/internal/view"
)

// programs puts some on the PATH. No test here starts one.
func programs(t *testing.T, names ...string) {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
}

// with sets keys of the workload, each as KEY=VALUE.
func with(t *testing.T, spec Spec, keys ...string) Spec {
	t.Helper()
	for _, text := range keys {
		key, value, _ := strings.Cut(text, "=")
		if err := spec.Workload.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	return spec
}

func mustNew(t *testing.T, spec Spec) *Tuning {
	t.Helper()
	tuning, err := New(t.Context(), spec, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return tuning
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if _, invalid := errors.AsType[*benchmark.Error](err); !invalid || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

func TestBadInputIsRefusedBeforeAnythingStarts(t *testing.T) {
	programs(t, "serve", "docker", "vllm")
	const slo = "slo=ttft<1s"
	usual := Spec{Serve: "serve {port} {a}", Sets: []string{"a=1,2"}}
	but := func(change func(*Spec)) Spec {
		spec := with(t, usual, slo)
		change(&spec)
		return spec
	}
	for want, spec := range map[string]Spec{
		"needs the command":         but(func(s *Spec) { s.Serve = "" }),
		"executable file not found": but(func(s *Spec) { s.Serve = "KEY=s3cr3t-value s3cr3t-value {port} {a}" }),
		"where the server listens":  but(func(s *Spec) { s.Serve = "docker run vllm/vllm-openai {a}" }),
		"detached":                  but(func(s *Spec) { s.Serve = "docker run -d -p {port}:80 image {a}" }),
		"in both the URL":           but(func(s *Spec) { s.URL = "localhost:1" }),
		"whole numbers":             but(func(s *Spec) { s.GPUs = "{a}*0.5" }),
		"one cost cannot be":        but(func(s *Spec) { s.Serve, s.Cost = "vllm serve -tp {a}", "2" }),
		"--minimize takes":          but(func(s *Spec) { s.Workload.Minimize, s.Workload.Rate = "speed", []float64{1} }),
		"needs the load":            but(func(s *Spec) { s.Workload.Minimize = "ttft" }),
		"needs a goal":              usual,
		"is not an objective":       with(t, usual, "slo=quick"),
		"one workload":              with(t, usual, "concurrency=1,2"),
		"at one load":               with(t, usual, slo, "concurrency=4", "by=rate"),
		"in place of -":             with(t, usual, slo, "dataset=-"),
		"missing.jsonl":             with(t, usual, slo, "dataset=missing.jsonl"),
		"from this machine":         with(t, usual, slo, "kubernetes=2"),
	} {
		_, err := New(t.Context(), spec, Options{})
		wantRefusal(t, err, want)
	}
}

func TestAConfigFileCannotStartAServer(t *testing.T) {
	for _, text := range []string{"bench:\n  serve: rm x\n", "bench:\n  set: a=--rm\n", "serve: rm x\n", "tune:\n  serve: rm x\n"} {
		path := filepath.Join(t.TempDir(), "config.yaml")
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := benchmark.ReadConfig(path)
		wantRefusal(t, err, "line")
	}
}

func TestGPUsAreCountedUnasked(t *testing.T) {
	programs(t, "vllm")
	spec := with(t, Spec{Serve: "vllm serve m -tp {tp}", Sets: []string{"tp=,4"}}, "slo=ttft<1s", "url=example.test")
	tuning := mustNew(t, spec)
	w := tuning.workload(search.Point{1}, 77)
	if tuning.per != rank.PerGPU || tuning.plan.Price(search.Point{0}) != 1 || w.GPUCount != 4 || w.URL != "http://127.0.0.1:77" {
		t.Errorf("per %q, with %d GPUs at %s", tuning.per, w.GPUCount, w.URL)
	}
	spec.Cost = "{tp:=2,4=6}"
	if tuning = mustNew(t, spec); tuning.per != rank.PerCost || tuning.plan.Price(search.Point{1}) != 6 {
		t.Errorf("per %q", tuning.per)
	}
}

// stored returns the Spec that made testdata/format1, with a copy of that as its folder.
func stored(t *testing.T) Spec {
	t.Helper()
	programs(t, "tokenmeter")
	dir := filepath.Join(t.TempDir(), "out")
	if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	return with(t, Spec{
		Serve: "tokenmeter sim --listen 127.0.0.1:{port} --engine vllm --ttft 20ms --itl 15ms --batch-slowdown 1ms --max-batch {seqs} --api-key another-key",
		Sets:  []string{"seqs=2,4,8,32"},
	}, "output-tokens=8", "input-tokens=32", "slo=ttft<300ms,tpot<26ms", "duration=3s", "out="+dir)
}

// The fixture stands for the folders that users have, so it is never written anew.
func TestFormat1IsResumed(t *testing.T) {
	tuning := mustNew(t, with(t, stored(t), "wait=1m"))
	j, release, err := tuning.claim()
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	if order, goesOn := tuning.plan.Next(j.trials()); goesOn {
		t.Errorf("it would go on with %v", order)
	}
	result := tuning.conclude(j, false)
	if err := tuning.store(t.Context(), j, result); err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := view.Text(&text, view.Style{}, result.Section()); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"✓ seqs=8 is the best", "38.2 requests/s", "+148% to +480%", "dropped", "The batch is full", "--max-batch 8 --api-key '***'"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is not in\n%s", want, &text)
		}
	}
	// Whatever a kill leaves of it has a result, which claims no gain before the rounds have ended.
	for all := j.Trials; len(j.Trials) > 1; {
		j.Trials = all[:len(j.Trials)-1]
		if r := tuning.conclude(j, true); r.Confirmed != (len(j.Trials) == len(all)-1) || r.Confirmed != (r.Gain != nil) || r.Best.Trustworthy ||
			strings.Contains(strings.Join(r.Warnings, " "), "The search ended") || len(r.Section().Cards) == 0 {
			t.Errorf("after %d trials: %+v", len(j.Trials), r)
		}
	}
}

func TestAWinnerIsConfirmedOnlyIfItsAnswersAreShownRight(t *testing.T) {
	tuning := mustNew(t, stored(t))
	for name, c := range map[string]struct {
		checks    search.Checks // of every setting
		unchecked string
		confirmed bool
	}{
		"right":                {search.Checks{Passed: []string{"load"}}, "", true},
		"alike in a feature":   {search.Checks{Passed: []string{"load"}, Failed: []string{"stop"}}, "", true},
		"random words":         {search.Checks{Passed: []string{"limit", "usage"}, Blocked: []string{"load"}}, "", false},
		"not asked":            {search.Checks{Blocked: []string{"load"}}, "embeddings have no text to check", false},
		"all wrong under load": {search.Checks{Passed: []string{"leak"}, Failed: []string{"load"}}, "", false},
		"all leak":             {search.Checks{Failed: []string{"leak"}, Blocked: []string{"load"}}, "", false},
	} {
		j, err := tuning.readJournal()
		if err != nil {
			t.Fatal(err)
		}
		for i := range j.Trials {
			if r := &j.Trials[i]; r.Checks != nil {
				r.Checks, r.Unchecked = &c.checks, c.unchecked
			}
		}
		r := tuning.conclude(j, false)
		saysSo := strings.HasPrefix(r.Verdict, "Not confirmed: no check has shown that seqs=8 answers rightly") && r.Section().Verdicts[0].Sign == "?"
		if r.Confirmed != c.confirmed || r.Best.Checked != c.confirmed || saysSo == c.confirmed || r.Outcome != Better || r.Gain == nil {
			t.Errorf("%s: got %+v", name, r)
		}
		if fails := r.Suite(true).Count(view.Failed) > 0; fails == c.confirmed || r.Suite(false).Count(view.Failed) > 0 {
			t.Errorf("%s: got the cases %+v", name, r.Suite(true).Cases)
		}
	}
}

func TestAConfigFileGivesTheGoalAndTheBudget(t *testing.T) {
	programs(t, "serve")
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte("bench: {concurrency: 4, minimize: ttft.p99, grid: true, budget: 2h}"), 0o644); err != nil {
		t.Fatal(err)
	}
	workload, err := benchmark.ReadConfig(path)
	if err != nil {
		t.Fatal(err)
	}
	spec := Spec{Serve: "serve {port} {a}", Sets: []string{"a=1,2"}, Workload: workload}
	tuning := mustNew(t, spec)
	if tuning.axis != rank.Tail(meter.TTFT) || !tuning.plan.Grid || tuning.plan.Budget != 2*time.Hour {
		t.Errorf("it lowers %s by %+v", tuning.axis, tuning.plan)
	}
	if longer := mustNew(t, with(t, spec, "budget=3h", "grid=false")); longer.dir != tuning.dir || longer.plan.Budget != 3*time.Hour {
		t.Errorf("a budget of %s goes on in %s, and not in %s", longer.plan.Budget, longer.dir, tuning.dir)
	}
}

// Any journal that is accepted has a next step and a result.
func FuzzJournal(f *testing.F) {
	text, err := os.ReadFile(filepath.Join("testdata/format1", journalFile))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		tuning := mustNew(t, stored(t))
		if err := os.WriteFile(filepath.Join(tuning.dir, journalFile), text, 0o644); err != nil {
			t.Fatal(err)
		}
		j, err := tuning.readJournal()
		if err != nil {
			wantRefusal(t, err, "--out")
			return
		}
		if order, goesOn := tuning.plan.Next(j.trials()); goesOn && len(order.Point) != 1 {
			t.Errorf("it would go on with %v", order)
		}
		if len(j.Trials) > 0 && len(tuning.conclude(j, false).Section().Cards) == 0 {
			t.Error("its result is empty")
		}
	})
}

func TestAFolderThatIsNotThisTuningsIsLeftAlone(t *testing.T) {
	edit := func(from, to string) func(*Spec) error {
		return func(s *Spec) error {
			path := filepath.Join(s.Workload.Out, journalFile)
			text, _ := os.ReadFile(path)
			return os.WriteFile(path, []byte(strings.Replace(string(text), from, to, 1)), 0o644)
		}
	}
	for _, c := range []struct {
		want   string
		change func(*Spec) error
	}{
		{"another --serve", func(s *Spec) error { s.Serve += " --jitter 0.1"; return nil }},
		{"other values", func(s *Spec) error { s.Sets = []string{"seqs=4,2,8,32"}; return nil }},
		{"other objectives", func(s *Spec) error { return s.Workload.Set("slo", "ttft<1s") }},
		{"another goal", func(s *Spec) error { s.GPUs = "{seqs}"; return nil }},
		{"a newer tokenmeter", edit(`"format": 1`, `"format": 2`)},
		{"damaged", edit(`"trials": [`, `"trials": `)},
		{"damaged", edit(`"point": [`, `"point": [7,`)},
		{"damaged", edit(`"phase": "search"`, `"phase": "confirm"`)},
		{"holds other files", func(s *Spec) error {
			return os.Rename(filepath.Join(s.Workload.Out, journalFile), filepath.Join(s.Workload.Out, "mine"))
		}},
	} {
		spec := stored(t)
		if err := c.change(&spec); err != nil {
			t.Fatal(err)
		}
		_, err := mustNew(t, spec).Run(t.Context())
		wantRefusal(t, err, c.want)
		if entries, _ := os.ReadDir(spec.Workload.Out); len(entries) != 1 {
			t.Errorf("%s: the folder now holds %v", c.want, entries)
		}
	}
}

func TestAChangedScriptOrDatasetIsNotResumed(t *testing.T) {
	programs(t, "python")
	t.Chdir(t.TempDir())
	write := func(name, text string) {
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"serve.py", "prompts.txt"} {
		for _, fault := range []search.Fault{"", search.DidNotStart} {
			write("serve.py", "first")
			write("prompts.txt", "first")
			unnamed := with(t, Spec{Serve: "python serve.py {port} {a}", Sets: []string{"a=1,2"}}, "slo=ttft<1s", "dataset=prompts.txt")
			spec := with(t, unnamed, "out="+t.TempDir())
			tuning, usualDir := mustNew(t, spec), mustNew(t, unnamed).dir
			first := record{Trial: search.Trial{Order: search.Order{Phase: search.Searching, Point: search.Point{0}}, Fault: fault}}
			if err := tuning.save(&journal{journalFormat, tuning.identity, []record{first}}); err != nil {
				t.Fatal(err)
			}
			write(name, "other")
			if j, err := mustNew(t, spec).readJournal(); fault == "" {
				wantRefusal(t, err, name+" has changed")
			} else if err != nil || len(j.Trials) > 0 {
				t.Errorf("with %s mended, it does not begin anew: %v", name, err)
			}
			if mustNew(t, unnamed).dir == usualDir {
				t.Errorf("with another %s, the folder is still %s", name, usualDir)
			}
		}
	}
}

func TestLimitsOfOtherPoints(t *testing.T) {
	programs(t, "vllm")
	tuning := mustNew(t, with(t, Spec{
		Serve: "vllm serve --max-num-seqs {a} --max-num-batched-tokens {b} --num-gpu-blocks-override {c} --gpu-memory-utilization {d}",
		Sets:  []string{"a=8,16", "b=512,", "c=100,300", "d=0.8,0.9"},
	}, "slo=ttft<1s"))
	from, own := search.Point{0, 0, 0, 0}, benchmark.Limits{MaxBatch: 8, TokenBudget: 500, KVTokens: 1600}
	if got, known := tuning.limitsOf(search.Point{1, 0, 1, 0}, from, own); !known || got != (benchmark.Limits{MaxBatch: 16, TokenBudget: 500, KVTokens: 4800}) {
		t.Errorf("got %+v", got)
	}
	for _, point := range []search.Point{{0, 1, 0, 0}, {0, 0, 0, 1}} {
		if _, known := tuning.limitsOf(point, from, own); known {
			t.Errorf("the limits of %v are said to be known", point)
		}
	}
}

// newTrial returns one that has no server, and is given its stages.
func newTrial(t *testing.T, before ...record) *trial {
	t.Helper()
	programs(t, "serve")
	tuning := mustNew(t, with(t, Spec{Serve: "serve {port} {a}", Sets: []string{"a=1,2"}}, "slo=tpot<50ms"))
	return &trial{display: &display{Tuning: tuning}, journal: &journal{Trials: before}, record: record{Unit: "requests/s"}}
}

func TestATuningStopsWhereTokenmeterIsTheLimit(t *testing.T) {
	const serversLimit = 20
	for name, c := range map[string]struct {
		ours  func(load float64, earlier int) bool
		stops bool
	}{
		"under the server's limit": {func(load float64, _ int) bool { return load > 12 }, true},
		"at every load":            {func(float64, int) bool { return true }, true},
		"far over it":              {func(load float64, _ int) bool { return load > 1.4*serversLimit }, false},
		"for a moment":             {func(_ float64, earlier int) bool { return earlier == 1 }, false},
	} {
		tr := newTrial(t)
		var stages []meter.Summary
		for step, ok := tr.plan.NextStep(tr.Order, nil, 8); ok; step, ok = tr.plan.NextStep(tr.Order, tr.Probes, 8) {
			probe := meter.Probe{Load: step.Load}
			switch {
			case c.ours(step.Load, len(stages)):
				probe.Limit = "client"
			case step.Load > serversLimit:
				probe.Limit = "queue"
			default:
				probe.Passed = true
			}
			stages = append(stages, meter.Summary{Probe: &probe})
			if err := tr.learn(stages, step); err != nil {
				t.Fatal(err)
			}
		}
		err := tr.judge(stages, nil)
		if _, stops := errors.AsType[abort](err); stops != c.stops || stops && !strings.Contains(err.Error(), "requests/s tokenmeter was the limit") {
			t.Errorf("%s: got %v", name, err)
		}
		if figure := tr.plan.Figure(&tr.Trial); !c.stops && math.Abs(figure/serversLimit-1) > 0.05 {
			t.Errorf("%s: the limit is given as %g", name, figure)
		}
	}
}

func TestAProbeKeepsHowAServerSavedItselfWork(t *testing.T) {
	tr := newTrial(t)
	tr.plan.Latency, tr.Point = true, search.Point{0}
	tr.axis, _ = rank.ParseAxis("e2e.mean")
	stage := meter.Summary{
		Requests: meter.Requests{Sent: 50, OK: 40, Failed: 10},
		Asked:    meter.Asked{InputTokens: new(1000.0), OutputTokens: new(100.0), ForcedLength: true},
		Metrics:  map[meter.Key]*meter.Distribution{meter.E2E: {Mean: 9}, meter.InputTokens: {Mean: 500}, meter.OutputTokens: {Mean: 90}},
		Verdict:  meter.Verdict{Findings: []meter.Finding{{Code: "input_mismatch", Severity: meter.Invalid, Message: "Cut."}}},
	}
	p := tr.probeOf(&stage, search.Step{})
	tr.Probes = []search.Probe{p}
	if words := tr.trialWords(tr.journal, &tr.record); p.Passed || p.CutTo != 0.5 || p.Answered != 0.9 || p.Stops || words != "fails 20% of the requests" {
		t.Errorf("got %+v, and %q", p, words)
	}
}

func TestTheTimeLeftIsNotGivenOnceItIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &display{title: "Trial 9", began: time.Now(), left: 3 * time.Minute}
		for _, want := range []string{"Trial 9 · about 1 min left", "Trial 9"} {
			time.Sleep(2 * time.Minute)
			if got := d.progress().Heading[1]; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestOneSettingsEmptyAnswersDoNotEndTheTuning(t *testing.T) {
	stages := []meter.Summary{{Verdict: meter.Verdict{Findings: []meter.Finding{{Code: "objective_untested", Severity: meter.Invalid, Message: "Too short."}}}}}
	for wantStop, tr := range map[bool]*trial{true: newTrial(t), false: newTrial(t, record{Trial: search.Trial{Probes: make([]search.Probe, 1)}})} {
		err := tr.learn(stages, search.Step{Load: 1})
		if _, stops := errors.AsType[abort](err); err == nil || stops != wantStop {
			t.Errorf("as the first trial (%t): got %#v", wantStop, err)
		}
	}
}

func TestAnOverloadInWhichNoRequestEndedIsAFailedProbe(t *testing.T) {
	tr := newTrial(t)
	stage := meter.Summary{Ended: meter.EndedOverloaded, Verdict: meter.Verdict{Findings: []meter.Finding{{Code: meter.Overloaded}}}}
	if err := tr.learn([]meter.Summary{stage}, search.Step{Load: 30}); err != nil || len(tr.Probes) != 1 || tr.Probes[0].Passed || tr.Probes[0].Load != 30 {
		t.Errorf("got %v and %+v", err, tr.Probes)
	}
}
