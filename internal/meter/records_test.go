package meter

import (
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const (
	ms     Micros = 1_000
	second        = 1_000 * ms
)

// answer is a successful stream of 200 tokens in and one token out per event.
func answer(start, ttft, gap Micros, events int) Record {
	gaps := slices.Repeat([]Micros{gap}, events-1)
	return Record{
		Outcome: OK, Status: 200, Streamed: true, Timing: KernelTiming,
		Start: start, FirstOutput: new(ttft), FirstAnswer: new(ttft), Gaps: gaps, End: ttft + sum(gaps),
		Asked: Lengths{Input: 200, Output: events}, Input: Count{200, Server}, Output: Count{events, Server},
	}
}

func with(r Record, change func(*Record)) Record {
	change(&r)
	return r
}

// whole makes an answer one that was not streamed.
func whole(r Record) Record {
	r.Streamed, r.FirstOutput, r.FirstAnswer, r.Gaps = false, nil, nil, nil
	return r
}

// A run is all that a Summary is made from.
type run struct {
	stage   Stage
	records []Record
	scrapes []Observation
	ending  Ending
}

func runOf(records ...Record) *run {
	return &run{
		stage:   Stage{Model: "m", Protocol: "openai-chat", Stream: true, Concurrency: 1},
		records: records,
		ending:  Ending{Reason: EndedByCount},
	}
}

// steadyRun has 200 answers a second apart: 100 tokens, TTFT 200 ms, TPOT 8 ms.
func steadyRun() *run {
	r := runOf()
	for i := range 200 {
		r.records = append(r.records, answer(Micros(i)*second, 200*ms, 8*ms, 100))
		r.records[i].Index = i
	}
	return r
}

// streams has so many that join over a second, each with so many answers of a second and 100 tokens.
func streams(count, answers int) *run {
	r := runOf()
	r.stage.Concurrency = count
	for i := range count * answers {
		r.records = append(r.records, answer(Micros(i)*second/Micros(count), 10*ms, 10*ms, 100))
		r.records[i].Index = i
	}
	return r
}

// window has the load held before and after it.
func (r *run) window(opens, duration Micros) *run {
	r.stage.Opens, r.stage.Duration, r.stage.Holds, r.ending.Reason = opens, duration, true, EndedByDuration
	r.each(func(r *Record) { r.Warmup = r.Start < opens || r.Start >= opens+duration })
	return r
}

// first changes the first n records.
func (r *run) first(n int, change func(*Record)) {
	for i := range n {
		change(&r.records[i])
	}
}

func (r *run) each(change func(*Record)) { r.first(len(r.records), change) }

func (r *run) summary() Summary {
	tally := NewTally(r.stage)
	for i := range r.records {
		tally.Add(&r.records[i])
	}
	for i := range r.scrapes {
		tally.Observe(&r.scrapes[i])
	}
	return tally.Summarize(r.ending)
}

// same compares, allowing for the rounding of floating-point sums.
func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-12, 0)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// near allows for a share of want.
func near(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if !(math.Abs(got-want) <= share*math.Abs(want)) {
		t.Errorf("%s is %v, want %v to within %g%%", what, got, want, 100*share)
	}
}
