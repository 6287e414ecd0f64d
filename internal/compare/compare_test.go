package compare

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/stats"
)

func TestStudentT(t *testing.T) {
	for _, c := range []struct{ risk, freedom, want float64 }{{0.05, 1, 12.706}, {0.05, 4, 2.776}, {0.01, 30, 2.750}, {0.001, 2, 31.599}} {
		if got := stats.StudentT(c.risk, c.freedom); math.Abs(got-c.want) > 0.001 {
			t.Errorf("stats.StudentT(%v, %v) = %v, want %v", c.risk, c.freedom, got, c.want)
		}
	}
}

func TestRowsHoldMetersFigures(t *testing.T) {
	c := compareRecipes(t, recipe{}, recipe{rise: 0.5}, "")
	a, b := c.Stages[0].A[0], c.Stages[0].B[0]
	r := rowOf(t, c, "ttft.p99")
	if *r.A != a.Metrics[meter.TTFT].P99 || *r.B != b.Metrics[meter.TTFT].P99 || *r.Change != *r.B / *r.A - 1 || r.SamplesB != 1000 {
		t.Errorf("%+v is not of the summaries", r)
	}
	for name, want := range map[string]float64{"ttft.mean": 0.5, "ttft.p50": 0.5, "ttft.p90": 0.5, "requests_per_s": -0.295, "itl.p50": 0, "tpot.mean": 0} {
		if r := rowOf(t, c, name); *r.Low > want || *r.High < want || r.Confirmed != (want != 0) || r.Confirmed && r.Verdict != Worse {
			t.Errorf("%s: %.3f to %.3f, confirmed %v; the truth is %v", name, *r.Low, *r.High, r.Confirmed, want)
		}
	}
	if r := rowOf(t, c, "goodput_per_s"); r.A != nil || r.Change != nil || r.Low != nil || r.Significant {
		t.Errorf("goodput without objectives is %+v", r)
	}
	if len(c.Warnings) > 0 {
		t.Errorf("healthy runs have the warnings %q", c.Warnings)
	}
}

func TestTooFewSamples(t *testing.T) {
	for _, c := range []struct {
		requests int
		metric   string
		needed   int
	}{{1, "ttft.mean", 16}, {15, "requests_per_s", 16}, {16, "ttft.p50", 0}, {20, "ttft.p90", 50}, {499, "e2e.p99", 500}, {500, "e2e.p99", 0}, {20, "itl.p99", 250}} {
		r := rowOf(t, compareRecipes(t, recipe{}, recipe{requests: c.requests, rise: 3}, ""), c.metric)
		if c.needed == 0 && (r.Needed != nil || !r.Significant) || c.needed > 0 && (r.Needed == nil || *r.Needed != c.needed || r.Low != nil) {
			t.Errorf("%+v: got %+v", c, r)
		}
	}
}

func TestNoClaimWithoutEvidence(t *testing.T) {
	fixed := func(first meter.Micros) recipe {
		return recipe{record: func(r *meter.Record) { *r.FirstOutput = first }}
	}
	for name, c := range map[string]struct {
		a, b   recipe
		metric string
	}{
		"below the resolution": {fixed(50_000), fixed(50_200), "ttft.p50"},
		"one hiccup": {recipe{}, recipe{record: func(r *meter.Record) {
			if r.Index >= 510 && r.Index < 530 {
				*r.FirstOutput *= 10
			}
		}}, "ttft.p99"},
		"a median between two modes": {twoModes(490), twoModes(510), "ttft.p50"},
		"one failure":                {recipe{}, recipe{record: failEvery(1000)}, FailedShare},
	} {
		if r := rowOf(t, compareRecipes(t, c.a, c.b, ""), c.metric); *r.Change <= 0 || r.Significant {
			t.Errorf("%s: change %v, significant %v", name, *r.Change, r.Significant)
		}
	}
}

func twoModes(slowInThousand int) recipe {
	return recipe{record: func(r *meter.Record) {
		if r.Index*377%1000 < slowInThousand {
			*r.FirstOutput *= 10
		}
	}}
}

func withObjective(t *testing.T, c recipe) recipe {
	t.Helper()
	objectives, err := meter.ParseObjectives("ttft<200ms")
	if err != nil {
		t.Fatal(err)
	}
	c.stage = func(s *meter.Stage) { s.Objectives = objectives }
	return c
}

func TestChangesToAndFromZero(t *testing.T) {
	meets, misses := withObjective(t, recipe{}), withObjective(t, recipe{rise: 9})
	if r := rowOf(t, compareRecipes(t, meets, misses, ""), "goodput_per_s"); *r.Change != -1 || !r.Confirmed {
		t.Errorf("to zero: %+v", r)
	}
	c := compareRecipes(t, misses, meets, "")
	if r := rowOf(t, c, "goodput_per_s"); r.Change != nil || r.High != nil || r.Verdict != Better {
		t.Errorf("from zero: %+v", r)
	}
	if _, err := json.Marshal(c.Rows()); err != nil {
		t.Error(err)
	}
	if r := rowOf(t, compareRecipes(t, misses, misses, ""), "goodput_per_s"); *r.Change != 0 || r.Significant {
		t.Errorf("zero in both: %+v", r)
	}
}

func TestOutcomes(t *testing.T) {
	unstreamed := recipe{record: func(r *meter.Record) { r.FirstOutput, r.FirstAnswer, r.Gaps = nil, nil, nil }}
	for _, c := range []struct {
		failOn string
		b      recipe
		want   Outcome
	}{
		{"ttft.p50>+10%", recipe{}, Kept},
		{"ttft.p50>+10%", recipe{rise: -0.5}, Kept},
		{"ttft.p50>+10%", recipe{rise: 0.2}, Regressed},
		{"first_answer.p50>+10%", recipe{rise: 0.2}, Regressed},
		{"ttft.p99>+10%", recipe{rise: 1, requests: 100}, Regressed},
		{"ttft.p99>+10%", recipe{rise: 0.2, requests: 400}, Unproven},
		{"ttft.p99>+50%", recipe{requests: 100}, Hidden},
		{"ttft.p50>+10%", unstreamed, Missing},
		{"goodput_per_s<-5%", recipe{}, Missing},
		{"output_tokens_per_s<-5%", recipe{rise: 0.2}, Regressed},
		{"output_tokens_per_s<-5%", recipe{rise: -0.2}, Kept},
		{"failed_share>+1%", recipe{record: failEvery(10)}, Regressed},
		{"failed_share>+1%", recipe{record: failEvery(1)}, Regressed},
		{"failed_share>+1%", recipe{}, Kept},
	} {
		if got := compareRecipes(t, recipe{}, c.b, c.failOn).Checks; len(got) != 1 || got[0].Outcome != c.want {
			t.Errorf("%s with a rise of %v: got %+v, want %v", c.failOn, c.b.rise, got, c.want)
		}
	}
}

func TestSweepsAreMatchedByPoint(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	a := generateRun(t, random, atConcurrency(1), atConcurrency(2), atConcurrency(4), atConcurrency(1), atConcurrency(2))
	b := generateRun(t, random, atConcurrency(8), atConcurrency(2), atConcurrency(1), atConcurrency(1))
	c := compared(t, a, b, 0.95, "ttft.p50>+50%")
	if len(c.Stages) != 2 || c.Stages[0].Method != Repeats || c.Stages[1].Method != Mixed || c.Stages[1].Label != "concurrency 2" {
		t.Errorf("stages: %+v", c.Stages)
	}
	warns(t, c, "only A has it: concurrency 4", "only B has it: concurrency 8")
	if last := c.Checks[len(c.Checks)-1]; last.Outcome != Missing || last.Stage != "concurrency 4" {
		t.Errorf("the stage that B lacks gave %+v", last)
	}
	if _, err := New(a, generateRun(t, random, atConcurrency(3)), 0.95, nil); err == nil || !strings.Contains(err.Error(), "B has concurrency 3") {
		t.Errorf("no stage in common: %v", err)
	}
}

func warns(t *testing.T, c *Comparison, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(c.Warnings, "\n"), phrase) {
			t.Errorf("no %q in %q", phrase, c.Warnings)
		}
	}
}

func TestWarnings(t *testing.T) {
	for want, b := range map[string]recipe{
		"models differ: m in A, and other in B":     {stage: func(s *meter.Stage) { s.Model = "other" }},
		"protocols differ":                          {stage: func(s *meter.Stage) { s.Protocol = "tgi" }},
		"workers differ: none in A, and 2 in B":     {workers: 2},
		"loads differ":                              atConcurrency(2),
		"workloads differ":                          {stage: func(s *meter.Stage) { s.Point = &meter.Point{Input: "9", Output: "9"} }},
		"workloads (mean output_tokens) differ":     {record: func(r *meter.Record) { r.Output.N = 30 }},
		"sources of output_tokens differ":           {record: func(r *meter.Record) { r.Output.Source = meter.Tokenizer }},
		"B rests on estimates":                      {record: func(r *meter.Record) { r.Output.Source = meter.Estimate }},
		"objectives behind goodput differ":          withObjective(t, recipe{}),
		"1 of 1000 requests failed in B":            {record: failEvery(1000)},
		"B is not trustworthy (failures)":           {record: failEvery(5)},
		"1000 of 1000 requests were cut off in B":   {record: func(r *meter.Record) { r.Outcome = meter.CutOff }},
		"B is partial, and not trustworthy (incomp": {ending: meter.Killed},
	} {
		warns(t, compareRecipes(t, recipe{}, b, ""), want)
	}
}

func TestPlansDifferByMoreThanTheirSalt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	a, b := generateRun(t, random, recipe{}), generateRun(t, random, recipe{})
	a.Manifest.Plan = []byte(`{"workload": {"salt": "a", "seed": 1, "classes": [{"turns": "2"}]}}`)
	b.Manifest.Plan = []byte(`{"workload":{"salt":"b","seed":2,"classes":[{"turns":"2"}],"corpus":"book.txt"}}`)
	b.Manifest.Target.Simulated = true
	c := compared(t, a, b, 0.95, "")
	warns(t, c, `workloads (corpus) differ: none in A, and "book.txt" in B`, "B is simulated")
	if len(c.Warnings) != 2 {
		t.Errorf("warnings: %q", c.Warnings)
	}
}

func TestADatasetIsKnownByItsHash(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	a, b := generateRun(t, random, recipe{}), generateRun(t, random, recipe{})
	plan := func(path, hash string) []byte {
		return []byte(`{"workload": {"classes": [{"dataset": "` + path + `", "dataset_info": {"sha256": "` + hash + `"}}]}}`)
	}
	a.Manifest.Plan = plan("d.jsonl", "ab")
	for hash, want := range map[string]int{"ab": 0, "cd": 1} {
		b.Manifest.Plan = plan("/data/d.jsonl", hash)
		if warnings := compared(t, a, b, 0.95, "").Warnings; len(warnings) != want {
			t.Errorf("against the hash %s: %q", hash, warnings)
		}
	}
}

func TestEmptyRun(t *testing.T) {
	if _, err := NewRun("empty", runfolder.Manifest{}, []meter.Summary{{}}, nil); err == nil || !strings.Contains(err.Error(), "measured no request") {
		t.Errorf("got %v", err)
	}
}
