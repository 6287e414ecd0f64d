package rank_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/rank"
)

// stageOf is a steady load, with an interval of 1%.
func stageOf(streams int, tpot float64) meter.Summary {
	flat := func(v float64) *meter.Distribution {
		return &meter.Distribution{Count: 500, Mean: v, Min: v, P1: v, P10: v, P50: v, P90: v, P95: v, P99: v, Max: v}
	}
	rate := float64(streams) * 1000 / tpot
	s := meter.Summary{
		Model: "m", OutputTokensPerSecond: &rate, Requests: meter.Requests{Sent: 500, OK: 500}, Verdict: meter.Verdict{Trustworthy: true},
		Metrics:   map[meter.Key]*meter.Distribution{meter.TPOT: flat(tpot), meter.TTFT: flat(50), meter.InputTokens: flat(256), meter.OutputTokens: flat(128)},
		Intervals: map[string]meter.Interval{"output_tokens_per_s": {Low: rate * 0.99, High: rate * 1.01}, "tpot.p50": {Low: tpot * 0.99, High: tpot * 1.01}},
	}
	s.Load.Asked.Concurrency, s.Load.Achieved.Concurrency = &streams, new(float64(streams))
	return s
}

// sweep is of a server that takes step + perStream × streams for a token.
func sweep(name string, step, perStream float64, streams ...int) *rank.Run {
	run := &rank.Run{Path: "runs/" + name, Folder: name, Plan: []byte(`{"workload":{"input_tokens":"256","output_tokens":"128","salt":"` + name + `"}}`)}
	for _, n := range streams {
		run.Stages = append(run.Stages, stageOf(n, step+perStream*float64(n)))
	}
	return run
}

func with(run *rank.Run, change func(*rank.Run)) *rank.Run {
	change(run)
	return run
}

func gpus(n int) func(*rank.Run) { return func(r *rank.Run) { r.GPUCount = n } }

func spoiled(code string, failed int) func(*rank.Run) {
	return func(r *rank.Run) {
		for i := range r.Stages {
			s := &r.Stages[i]
			s.Verdict = meter.Verdict{Findings: []meter.Finding{{Code: code, Severity: meter.Invalid}}}
			s.Requests.Sent, s.Requests.Failed = s.Requests.Sent+failed, failed
		}
	}
}

// atRates turns each stage's streams into the rate that they gave.
func atRates(r *rank.Run) {
	for i := range r.Stages {
		s := &r.Stages[i]
		s.Load.Asked = meter.AskedLoad{Rate: new(*s.OutputTokensPerSecond / 128), Arrival: "poisson"}
	}
}

func ranked(t *testing.T, options rank.Options, runs ...*rank.Run) *rank.Ranking {
	t.Helper()
	for _, run := range runs {
		run.Standings = nil
		for i := range run.Stages {
			run.Standings = append(run.Standings, options.Objectives.Standing(&run.Stages[i], options.Share))
		}
	}
	r, err := rank.New(runs, options)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func withinLimit(t *testing.T) rank.Options {
	t.Helper()
	objectives, err := meter.ParseObjectives("tpot<20ms")
	if err != nil {
		t.Fatal(err)
	}
	return rank.Options{Goal: rank.Goal{Objectives: objectives, Share: 0.99}}
}

func TestWhoWins(t *testing.T) {
	loads := []int{1, 4, 16, 64}
	fast := func() *rank.Run { return sweep("fast", 8, 0.4, loads...) }
	slow := func() *rank.Run { return sweep("slow", 12, 0.4, loads...) }
	priced := func(gpus int, cost float64) func(*rank.Run) {
		return func(r *rank.Run) { r.GPUCount, r.CostPerHour = gpus, cost }
	}
	estimated := func(r *rank.Run) {
		for i := range r.Stages {
			r.Stages[i].Metrics[meter.OutputTokens].Source = meter.Estimate
		}
	}
	for name, c := range map[string]struct {
		runs    []*rank.Run
		leader  string
		outcome rank.Outcome
		doubt   rank.Reason
	}{
		"a plain lead":            {[]*rank.Run{slow(), fast()}, "fast", rank.Won, ""},
		"a lead of a hair":        {[]*rank.Run{sweep("near", 8.3, 0.4, loads...), fast()}, "fast", rank.Tied, ""},
		"twice the GPUs":          {[]*rank.Run{with(slow(), gpus(1)), with(fast(), gpus(4))}, "slow", rank.Won, ""},
		"cheaper GPUs":            {[]*rank.Run{with(slow(), priced(1, 1)), with(fast(), priced(1, 4))}, "slow", rank.Won, ""},
		"no count of GPUs":        {[]*rank.Run{with(slow(), gpus(2)), fast()}, "slow", rank.Unequal, rank.NoGPUCount},
		"no count, and no chance": {[]*rank.Run{sweep("poor", 18, 1, 1, 4), with(fast(), gpus(2))}, "fast", rank.Won, ""},
		"a rival stopped early":   {[]*rank.Run{slow(), sweep("fast", 8, 0.4, 1, 4)}, "slow", rank.Unequal, rank.StoppedEarly},
		"a rival stepped over":    {[]*rank.Run{slow(), sweep("fast", 8, 0.4, 1, 4, 64)}, "slow", rank.Unequal, rank.SteppedOver},
		"neither at its limit":    {[]*rank.Run{sweep("slow", 12, 0.4, 1, 4), sweep("fast", 8, 0.4, 1, 4)}, "fast", rank.Won, ""},
		"a rival with room left": {
			[]*rank.Run{with(sweep("slow", 12, 0.4, 1, 4), gpus(1)), with(sweep("fast", 8, 0.1, 1, 4), gpus(2))}, "slow", rank.Won, rank.StoppedEarly,
		},
		"either side of the limit": {[]*rank.Run{sweep("under", 13.5, 0.4, loads...), sweep("over", 13.7, 0.4, loads...)}, "under", rank.Tied, ""},
		"failures pass for speed":  {[]*rank.Run{slow(), with(fast(), spoiled("failures", 100))}, "slow", rank.Won, ""},
		"a lagging client":         {[]*rank.Run{slow(), with(fast(), spoiled(meter.ClientLag, 0))}, "slow", rank.Won, rank.Unmeasured},
		"estimated counts":         {[]*rank.Run{slow(), with(fast(), estimated)}, "fast", rank.Tied, ""},
		"random arrivals":          {[]*rank.Run{fast(), with(slow(), atRates)}, "fast", rank.Unequal, rank.HarderArrival},
		"none meets":               {[]*rank.Run{sweep("poor", 30, 1, loads...)}, "poor", rank.NoneMet, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := ranked(t, withinLimit(t), c.runs...)
			p := r.Panels[0]
			var doubt rank.Reason
			if len(p.Doubts) > 0 {
				doubt = p.Doubts[0].Reason
			}
			if leader := p.Curves[0].Setup.Name; len(r.Panels) != 1 || leader != c.leader || p.Outcome != c.outcome || doubt != c.doubt {
				t.Errorf("%d panels, led by %s: %s, with the doubt %q", len(r.Panels), leader, p.Outcome, doubt)
			}
			if named := r.Best() != nil; named != (c.outcome == rank.Won) {
				t.Errorf("a best is named: %t", named)
			}
		})
	}
}

func TestAnOverloadCountsOnlyAsTheMostThatAServerCanDo(t *testing.T) {
	run := with(sweep("a", 8, 0.1, 4, 16), atRates)
	run.Stages[1].Verdict.Findings = []meter.Finding{{Code: meter.Overloaded, Severity: meter.Note}}
	if lead := ranked(t, withinLimit(t), run).Panels[0].Lead(); lead.Overloaded {
		t.Error("an overloaded load met the objectives")
	}
	p := ranked(t, rank.Options{}, run).Panels[0]
	if frontier := p.Frontier(rank.UserSpeed()); !p.Lead().Overloaded || len(frontier) != 1 || frontier[0].Overloaded {
		t.Errorf("with no objectives the lead is %+v, and the frontier %+v", p.Lead(), frontier)
	}
}

func TestASearchCountsByItsCapacityAndNotByALuckyProbe(t *testing.T) {
	options := withinLimit(t)
	search := func(name string, low, high float64) *rank.Run {
		run := with(sweep(name, 8, 0.1, 4, 8, 12), atRates)
		for i, load := range []float64{low / 2, low, 1.3 * low} {
			s := &run.Stages[i]
			s.Load.Asked.Rate, s.OutputTokensPerSecond, s.Intervals = &load, new(128*load), map[string]meter.Interval{"output_tokens_per_s": {Low: 128 * load, High: 128 * load}}
			s.Probe = &meter.Probe{Load: load, Passed: true}
			s.Objectives = &meter.Attainment{ShareMet: new(1.0), ShareNeeded: 0.99, Each: []meter.ObjectiveResult{{Objective: "tpot<20ms"}}}
		}
		run.Capacity = &meter.Capacity{Unit: meter.ByRate, Result: meter.Found, Low: &low, High: &high, Stage: new(1)}
		return run
	}
	for outcome, rival := range map[rank.Outcome]*rank.Run{rank.Won: search("b", 8, 8.5), rank.Tied: search("b", 9, 10.5)} {
		if p := ranked(t, options, rival, search("a", 10, 11)).Panels[0]; p.Outcome != outcome || p.Lead().Throughput.Value != 1280 {
			t.Errorf("%s with %g tokens/s, want %s with 1280", p.Outcome, p.Lead().Throughput.Value, outcome)
		}
	}
	unsure := search("a", 10, 20)
	unsure.Capacity.Result = meter.Unconfirmed
	if lead := ranked(t, options, unsure).Panels[0].Lead(); lead.Load.Rate != 5 {
		t.Errorf("an unconfirmed search leads with a rate of %g", lead.Load.Rate)
	}
}

func TestRepeatsAreOnePoint(t *testing.T) {
	named := func(r *rank.Run) { r.Name = "a" }
	runs := []*rank.Run{with(sweep("x", 10, 0, 4), named), with(sweep("y", 13, 0, 4), named), with(sweep("z", 8, 0, 4), named), sweep("b", 11, 0, 4)}
	r := ranked(t, withinLimit(t), runs...)
	if lead := r.Panels[0].Lead(); len(r.Setups) != 2 || lead.Repeats() != 3 || r.Panels[0].Outcome != rank.Tied {
		t.Errorf("%d set-ups, %d repeats, and the outcome %s: a lucky repeat must not win", len(r.Setups), lead.Repeats(), r.Panels[0].Outcome)
	}
	spoiled("failures", 100)(runs[1])
	if best := ranked(t, withinLimit(t), runs...).Best(); best == nil || best.Name != "b" {
		t.Errorf("the best is %+v, though a repeat of a failed", best)
	}
	runs[1].GPUCount = 2
	var names []string
	for _, s := range ranked(t, rank.Options{}, runs...).Setups {
		names = append(names, s.Name)
	}
	if want := []string{"a (x)", "a (y)", "b"}; !slices.Equal(names, want) {
		t.Errorf("the set-ups are %q, want %q", names, want)
	}
}

func TestUnlikeWorkloadsAreNeverRankedAsOne(t *testing.T) {
	plan := func(text string) func(*rank.Run) {
		return func(r *rank.Run) { r.Plan = []byte(`{"workload":{"output_tokens":"128",` + text + `}}`) }
	}
	dataset := func(path, hash string) func(*rank.Run) {
		return plan(`"input_tokens":"256","classes":[{"dataset":"` + path + `","dataset_info":{"sha256":"` + hash + `"}}]`)
	}
	length := func(key meter.Key, mean float64, tool string) func(*rank.Run) {
		return func(r *rank.Run) {
			if r.Stages[0].Metrics[key].Mean, r.Tool = mean, tool; tool != "" {
				r.Plan = nil
			}
		}
	}
	same := func(*rank.Run) {}
	for name, c := range map[string]struct {
		a, b   func(*rank.Run)
		panels int
	}{
		"another salt":                {same, same, 1},
		"another input":               {same, plan(`"input_tokens":"1024"`), 2},
		"shared prefixes":             {same, plan(`"input_tokens":"256","classes":[{"prefixes":1,"prefix_tokens":200}]`), 2},
		"answers that stop early":     {same, length(meter.OutputTokens, 40, ""), 2},
		"a dataset's shorter rows":    {same, length(meter.InputTokens, 100, ""), 2},
		"one dataset by two paths":    {dataset("a.jsonl", "1"), dataset("/data/a.jsonl", "1"), 1},
		"two datasets of one name":    {dataset("a.jsonl", "1"), dataset("a.jsonl", "2"), 2},
		"a file of like lengths":      {same, length(meter.InputTokens, 262, "AIPerf"), 1},
		"a file with a longer prompt": {same, length(meter.InputTokens, 550, "AIPerf"), 2},
	} {
		r := ranked(t, rank.Options{}, with(sweep("a", 8, 0, 4), c.a), with(sweep("b", 12, 0, 4), c.b))
		if len(r.Panels) != c.panels || (r.Best() != nil) != (c.panels == 1) {
			t.Errorf("%s: %d panels, and the best is %+v", name, len(r.Panels), r.Best())
		}
	}
}

func TestATrendMarksChangesAndNotDrift(t *testing.T) {
	const trials, steps, changesAt, drift = 200, 30, 18, 0.03
	random := rand.New(rand.NewPCG(3, 4))
	marks := func(change float64) (at []int) {
		var runs []*rank.Run
		for i := range steps {
			tpot := 10 * math.Exp(drift*random.NormFloat64())
			if i >= changesAt {
				tpot *= change
			}
			run := sweep(strconv.Itoa(i), tpot, 0, 1, 8)
			if i%7 == 0 { // a heavier load, which only some have, must not pass for a gain
				run = sweep(strconv.Itoa(i), tpot, 0, 1, 8, 64)
			}
			run.Labels, run.Started = map[string]string{"commit": strconv.Itoa(i)}, time.Unix(int64(i), 0)
			runs = slices.Insert(runs, random.IntN(len(runs)+1), run)
		}
		for i, step := range ranked(t, rank.Options{Trend: "commit"}, runs...).Panels[0].Histories[0].Steps {
			if len(step.Changes) > 0 {
				at = append(at, i)
			}
		}
		return at
	}
	falsely, found := 0, 0
	for range trials {
		if len(marks(1)) > 0 {
			falsely++
		}
		if slices.Contains(marks(1.3), changesAt) {
			found++
		}
	}
	t.Logf("of %d histories, %d had a false mark and %d the true one", trials, falsely, found)
	if falsely > trials/20 || found < trials*9/10 {
		t.Errorf("%d false marks, and %d true ones", falsely, found)
	}
}

func TestReplicasDoNotWinByTheirNumber(t *testing.T) {
	three := sweep("three", 30, 0, 12)
	three.Stages[0].Replicas = []meter.Replica{{URL: "a"}, {URL: "b"}, {URL: "c"}}
	p := ranked(t, rank.Options{}, three, sweep("one", 20, 0, 4)).Panels[0]
	if second := p.Curves[1]; second.Setup.Name != "three" || math.Abs(second.Best.PerGPU.Value-400.0/3) > 1e-6 {
		t.Errorf("%s is second, with %g tokens/s for a GPU", second.Setup.Name, second.Best.PerGPU.Value)
	}
}

func TestACopyIsNeitherARivalNorARepeat(t *testing.T) {
	for _, name := range []string{"", "a"} {
		stored := func(r *rank.Run) { r.Name, r.Started = name, time.Unix(1, 0) }
		r := ranked(t, rank.Options{}, with(sweep("x", 10, 0, 4), stored), with(sweep("latest", 10, 0, 4), stored), sweep("b", 20, 0, 4))
		if repeats := r.Panels[0].Lead().Repeats(); len(r.Setups) != 2 || repeats != 1 || r.Best() == nil {
			t.Errorf("named %q: %d set-ups, %d repeats, and the best is %+v", name, len(r.Setups), repeats, r.Best())
		}
	}
}

func commit(value int, change func(*rank.Run)) *rank.Run {
	run := sweep(strconv.Itoa(value), 10, 0, 4)
	run.Labels, run.Started = map[string]string{"commit": strconv.Itoa(value)}, time.Unix(int64(value), 0)
	return with(run, change)
}

func TestATrendNamesWhatItCannotJudge(t *testing.T) {
	shorter := func(r *rank.Run) { r.Stages[0].Metrics[meter.OutputTokens].Mean = 10 }
	r := ranked(t, rank.Options{Trend: "commit"}, commit(1, gpus(1)), commit(2, gpus(1)), commit(3, spoiled("failures", 100)), commit(4, shorter))
	if got := r.Unjudged(); !slices.Equal(got, []string{"3", "4"}) {
		t.Errorf("the unjudged commits are %q", got)
	}
}

func TestATrendKeepsModelsApart(t *testing.T) {
	large := func(r *rank.Run) {
		r.Stages[0] = stageOf(4, 30)
		r.Stages[0].Model = "large"
	}
	histories := ranked(t, rank.Options{Trend: "commit"}, commit(1, gpus(0)), commit(1, large), commit(2, gpus(0)), commit(2, large)).Panels[0].Histories
	if len(histories) != 2 || histories[1].Name != "large" || len(histories[0].Steps[1].Changes)+len(histories[1].Steps[1].Changes) > 0 {
		t.Errorf("%d histories, the first of which is %+v", len(histories), histories[0])
	}
}

func TestTheAxisIsOneOnWhichThePointsDiffer(t *testing.T) {
	queues := func(r *rank.Run) {
		for i := range r.Stages {
			r.Stages[i].Metrics[meter.TTFT].P50 *= float64(i + 1)
		}
	}
	unstreamed := func(r *rank.Run) {
		for i := range r.Stages {
			delete(r.Stages[i].Metrics, meter.TPOT)
		}
	}
	for name, c := range map[string]struct {
		asked rank.Axis
		run   *rank.Run
		want  string
	}{
		"tokens slow down":     {run: with(sweep("a", 8, 0.4, 1, 4, 16), queues), want: "speed"},
		"only the queue grows": {run: with(sweep("a", 8, 0.01, 1, 4, 16), queues), want: "ttft.p50"},
		"nothing changes":      {run: sweep("a", 8, 0, 1, 4, 16), want: "speed"},
		"no stream":            {run: with(sweep("a", 8, 0.4, 1, 4), unstreamed), want: "e2e.p50"},
		"the user's choice":    {rank.UserSpeed(), with(sweep("a", 8, 0, 1, 4, 16), queues), "speed"},
	} {
		if got := ranked(t, rank.Options{Axis: c.asked}, c.run).Axis; got.String() != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func FuzzParseAxis(f *testing.F) {
	for _, text := range []string{"speed", "ttft", "e2e.p99", "tpot."} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		axis, err := rank.ParseAxis(text)
		if err != nil {
			return
		}
		if again, err := rank.ParseAxis(axis.String()); err != nil || again != axis {
			t.Errorf("%q is %+v, and %+v once it is written (%v)", text, axis, again, err)
		}
	})
}
