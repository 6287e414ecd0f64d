package compare

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
)

// A recipe generates a stage of one stream. TTFT is 100 ms with 20% of log-normal noise
// that follows AR(1), and gaps are 10 ms with 10% of the same noise.
type recipe struct {
	requests    int     // 1,000 if zero
	correlation float64 // of neighbouring requests
	rise        float64 // of TTFT
	stage       func(*meter.Stage)
	record      func(*meter.Record)
	ending      meter.Reason
	workers     int
	overloaded  bool
	// onlyTTFT leaves every other metric out, which makes a run several times cheaper.
	onlyTTFT bool
}

func (c recipe) generate(random *rand.Rand, index int) (meter.Summary, []*meter.Record) {
	stage := meter.Stage{Index: index, Model: "m", Protocol: "openai-chat", Stream: true, Concurrency: 1}
	if c.stage != nil {
		c.stage(&stage)
	}
	records := make([]*meter.Record, cmp.Or(c.requests, 1000))
	z := random.NormFloat64()
	var now meter.Micros
	for i := range records {
		z = c.correlation*z + math.Sqrt(1-c.correlation*c.correlation)*random.NormFloat64()
		first, gap := meter.Micros(100_000*(1+c.rise)*math.Exp(0.2*z)), meter.Micros(10_000*math.Exp(0.1*z))
		r := &meter.Record{
			Stage: index, Index: i, Outcome: meter.OK, Start: now, Streamed: true, Timing: meter.KernelTiming,
			FirstOutput: &first, FirstAnswer: &first, Gaps: []meter.Micros{gap, gap}, End: first + 2*gap,
			Asked: meter.Lengths{Input: 64, Output: 3},
			Input: meter.Count{N: 64, Source: meter.Server}, Output: meter.Count{N: 3, Source: meter.Server},
		}
		if c.record != nil {
			c.record(r)
		}
		records[i], now = r, now+r.End
	}
	if c.onlyTTFT {
		return keepOnlyTTFT(records), records
	}
	tally := meter.NewTally(stage)
	for _, r := range records {
		tally.Add(r)
	}
	s := tally.Summarize(meter.Ending{Reason: cmp.Or(c.ending, meter.EndedByCount), Workers: make([]meter.WorkerEnding, c.workers)})
	if c.overloaded {
		s.Verdict.Findings = append(s.Verdict.Findings, meter.Finding{Code: meter.Overloaded, Severity: meter.Note})
	}
	return s, records
}

func keepOnlyTTFT(records []*meter.Record) meter.Summary {
	n, ttft := len(records), meter.Distribution{Count: len(records)}
	values := make([]float64, n)
	for i, r := range records {
		r.Outcome, values[i] = meter.CutOff, r.FirstOutput.Milliseconds()
		ttft.Mean += values[i] / float64(n)
	}
	slices.Sort(values)
	ttft.P50, ttft.P90, ttft.P99 = (values[(n-1)/2]+values[n/2])/2, values[n*90/100], values[n*99/100]
	return meter.Summary{Requests: meter.Requests{Sent: n}, Metrics: map[meter.Key]*meter.Distribution{meter.TTFT: &ttft}}
}

func generateRun(t *testing.T, random *rand.Rand, recipes ...recipe) *Run {
	t.Helper()
	var stages []meter.Summary
	var records []*meter.Record
	for i, c := range recipes {
		summary, more := c.generate(random, i)
		stages, records = append(stages, summary), append(records, more...)
	}
	r, err := NewRun("run", runfolder.Manifest{}, stages, func(yield func(*meter.Record, error) bool) {
		for _, record := range records {
			if !yield(record, nil) {
				return
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func compared(t *testing.T, a, b *Run, confidence float64, failOn string) *Comparison {
	t.Helper()
	var thresholds []Threshold
	var err error
	if failOn != "" {
		if thresholds, err = ParseThresholds(failOn); err != nil {
			t.Fatal(err)
		}
	}
	c, err := New(a, b, confidence, thresholds)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func compareRecipes(t *testing.T, a, b recipe, failOn string) *Comparison {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	return compared(t, generateRun(t, random, a), generateRun(t, random, b), 0.95, failOn)
}

func rowOf(t *testing.T, c *Comparison, name string) *Row {
	t.Helper()
	for _, r := range c.Rows() {
		if r.Metric == name {
			return r
		}
	}
	t.Fatalf("no row %s", name)
	return nil
}

func failEvery(n int) func(*meter.Record) {
	return func(r *meter.Record) {
		if r.Index%n == 0 {
			r.Outcome, r.Status, r.Error = meter.HTTP, 500, "out of memory"
		}
	}
}

func atConcurrency(n int) recipe {
	return recipe{requests: 100, stage: func(s *meter.Stage) { s.Concurrency = n }}
}
