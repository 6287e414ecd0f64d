package meter

import (
	"strings"
	"testing"
)

// threeWorkers has each send ten punctual requests, which change may spoil.
func threeWorkers(change func(*Record, *Ending)) Summary {
	tally := NewTally(Stage{Stream: true, Rate: 30, Counted: true, Held: &Period{30 * ms, second}})
	ending := Ending{Reason: EndedByCount, Sent: 30, Workers: []WorkerEnding{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
	for i := range 30 {
		r := &Record{
			Index: i, Worker: i%3 + 1, Outcome: OK, Start: Micros(i * 33_333), Wait: new(Wait), Streamed: true,
			FirstOutput: new(Micros(50_000)), End: 60_000, Timing: KernelTiming,
		}
		change(r, &ending)
		tally.Add(r)
	}
	return tally.Summarize(ending)
}

func TestTheVerdictNamesTheWorker(t *testing.T) {
	if s := threeWorkers(func(*Record, *Ending) {}); !s.Verdict.Trustworthy || s.Workers[1].Requests != 10 || *s.Workers[1].TTFTMean != 50 {
		t.Errorf("a healthy run gave %+v, %+v", s.Verdict, s.Workers)
	}
	for _, test := range []struct {
		code, phrase string
		change       func(*Record, *Ending)
	}{
		{"client_lag", "worker b itself did not run", func(_ *Record, e *Ending) { e.LongestStall, e.Workers[1].LongestStall = 500_000, 500_000 }},
		{"client_lag", "worker b read late", func(r *Record, _ *Ending) {
			if r.Worker == 2 {
				r.Uncertainty.FirstOutput = 20_000
			}
		}},
		// The request that was due last is another's, and on time.
		{"load_not_reached", "on the worker b", func(r *Record, _ *Ending) {
			if r.Worker == 2 {
				r.Wait.Late, r.Start = r.Start, 2*r.Start
			}
		}},
		{"incomplete", "b (evicted)", func(_ *Record, e *Ending) { e.Reason, e.Workers[1].Lost = WorkerLost, "evicted" }},
		{"incomplete", "from the worker b was failing", func(r *Record, e *Ending) {
			if e.Reason = ServerFailing; r.Worker == 2 {
				r.Outcome = Connect
			}
		}},
		{"load_not_reached", "own worker's part of the cap", func(r *Record, _ *Ending) { r.Wait.Cap = 1 }},
		{"worker_clocks", "worker b is known only to ±90 ms", func(_ *Record, e *Ending) { e.Workers[1].Clock = &Clock{Error: 90_000} }},
	} {
		verdict := threeWorkers(test.change).Verdict
		if f := verdict.Findings[0]; f.Code != test.code || !strings.Contains(f.Message, test.phrase) {
			t.Errorf("want %s with %q first in %+v", test.code, test.phrase, verdict)
		}
	}
}

func TestAWorkerThatRunsOutEarlyLowersNoRate(t *testing.T) {
	for slow, trustworthy := range map[Micros]bool{100_000: true, 102_000: true, 200_000: false} {
		// The load is held until the first runs out. The other's drain then skews only the latencies.
		tally := NewTally(Stage{Concurrency: 2, Counted: true, Held: &Period{0, 2 * second}})
		for i := range Micros(20) {
			tally.Add(&Record{Worker: 1, Outcome: OK, Start: i * 100_000, End: 100_000})
			tally.Add(&Record{Worker: 2, Outcome: OK, Start: i * slow, End: slow})
		}
		s := tally.Summarize(Ending{Reason: EndedByCount, Workers: make([]WorkerEnding, 2)})
		same(t, "requests a second", *s.RequestsPerSecond, 10+1/slow.Seconds())
		same(t, "trustworthy", s.Verdict.Trustworthy, trustworthy)
	}
}
