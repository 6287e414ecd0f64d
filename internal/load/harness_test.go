package load

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload"
)

const (
	ms  = time.Millisecond
	sec = time.Second
	// Every request asks for these lengths.
	inputTokens, outputTokens = 30, 10
	// lead is how long after Run a schedule begins, when connecting is quick.
	lead = 50 * ms
)

// A fate is what becomes of one request.
type fate struct {
	takes   time.Duration
	outcome meter.Outcome
}

func always(takes time.Duration, outcome meter.Outcome) func(int) fate {
	return func(int) fate { return fate{takes, outcome} }
}

// A rig is a Runner with its Sender and its Journal, for the fake clock.
type rig struct {
	Runner
	// answer is called under mu, with the number of requests sent before.
	answer func(n int) fate
	// Before its gate, a request is held up by us and then by connecting.
	late, connect time.Duration
	reconnect     time.Duration // after its gate
	// streams sends an answer's tokens evenly over its time, and not whole.
	streams bool
	// retryAfter goes with every refusal for a rate limit.
	retryAfter time.Duration

	mu                   sync.Mutex
	sent, inFlight, peak int
	prompts              map[string]bool
	preconnected         []int
	stages               []meter.Stage // each as it was last revised
	records              []meter.Record
	endings              []meter.Ending
	observations         []meter.Observation
}

func newWorkload(t *testing.T) *workload.Mix {
	t.Helper()
	w, err := workload.NewMix(workload.Spec{Input: workload.Fixed(inputTokens), Output: workload.Fixed(outputTokens), Salt: "salt"})
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func newRig(t *testing.T, answer func(int) fate) *rig {
	t.Helper()
	r := &rig{answer: answer, prompts: map[string]bool{}}
	r.Runner = Runner{Journal: r, Generator: Generator{Sender: r, Workload: newWorkload(t), Budget: new(Budget), Epoch: time.Now(), MaxConnections: 1000}}
	return r
}

// newStreamingRig has a server that streams, and on which the preflight found answers to take life.
func newStreamingRig(t *testing.T, life time.Duration, answer func(int) fate) *rig {
	t.Helper()
	r, gap := newRig(t, answer), life/outputTokens
	r.streams, r.Pace = true, Pace{meter.Pace{FirstOutput: meter.ToMicros(gap), PerToken: meter.ToMicros(gap)}, gap, inputTokens, 0}
	return r
}

// changing answers as one kind until so long from now, and then as another.
func changing(after time.Duration, before, later func(int) fate) func(int) fate {
	at := time.Now().Add(after)
	return func(n int) fate {
		if time.Now().Before(at) {
			return before(n)
		}
		return later(n)
	}
}

func (r *rig) Preconnect(_ context.Context, n int) time.Duration {
	r.preconnected = append(r.preconnected, n)
	return 0
}

func (r *rig) Do(ctx context.Context, req *wire.Request, gate func() bool) (*client.Result, bool) {
	sleepUntil(ctx, time.Now().Add(r.late+r.connect))
	if !gate() {
		return nil, false
	}
	time.Sleep(r.reconnect)
	r.mu.Lock()
	fate := r.answer(r.sent)
	r.sent++
	r.inFlight++
	r.peak, r.prompts[req.Text()] = max(r.peak, r.inFlight), true
	r.mu.Unlock()

	started := time.Now()
	record := meter.Record{Outcome: fate.outcome, Resent: r.reconnect > 0}
	if r.streams && fate.outcome == meter.OK {
		emit(ctx, *req, fate.takes/outputTokens, &record)
		fate.takes = max(fate.takes/outputTokens*time.Duration(req.MaxTokens), time.Since(started))
	}
	switch {
	case !sleepUntil(ctx, started.Add(fate.takes)):
		record.Outcome = meter.CutOff
	case fate.outcome == meter.OK:
		record.Input, record.Output = meter.Count{N: inputTokens, Source: meter.Server}, meter.Count{N: req.MaxTokens, Source: meter.Server}
	case fate.outcome == meter.RateLimited:
		record.Error, record.RetryAfter = "slow down", meter.ToMicros(r.retryAfter)
	default:
		record.Error = "it broke"
	}
	record.End = meter.ToMicros(time.Since(started))
	if opening := r.connect + r.reconnect; opening > 0 {
		record.Connect = new(meter.ToMicros(opening))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inFlight--
	return &client.Result{Record: record, Started: started, Reconnecting: r.reconnect}, true
}

// emit streams an answer's tokens, a gap apart.
func emit(ctx context.Context, req wire.Request, gap time.Duration, record *meter.Record) {
	for n := 0; n < req.MaxTokens && sleepUntil(ctx, time.Now().Add(gap)); n++ {
		if n == 0 {
			record.Streamed, record.FirstOutput = true, new(meter.ToMicros(gap))
		} else {
			record.Gaps = append(record.Gaps, meter.ToMicros(gap))
		}
		record.Output = meter.Count{N: n + 1, Source: meter.Server}
		if req.OnOutput != nil {
			req.OnOutput()
		}
	}
}

func (r *rig) Begin(stage meter.Stage)      { r.stages = append(r.stages[:stage.Index], stage) }
func (r *rig) Observe(o *meter.Observation) { r.observations = append(r.observations, *o) }

func (r *rig) End(ending meter.Ending) { r.endings = append(r.endings, ending) }

func (r *rig) Record(record *meter.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records = append(r.records, *record)
}

// A course is how a stage went, in brief.
type course struct {
	Reason                              meter.Reason
	Warmups, OK, CutOff, Failed, Unsent int
	Peak                                int
	Window, Took                        time.Duration
}

// run runs the next stage, and checks what must hold of any.
func (r *rig) run(ctx context.Context, t *testing.T, plan Plan) (course, Outcome) {
	t.Helper()
	index, began := len(r.stages), time.Now()
	outcome := r.Run(ctx, plan, meter.Stage{Index: index, Stream: r.streams})
	ending, requests := r.endings[index], outcome.Summary.Requests
	c := course{
		Reason: ending.Reason, OK: requests.OK, CutOff: requests.CutOff, Failed: requests.Failed, Unsent: ending.Unsent, Peak: r.peak,
		Window: time.Duration(outcome.Summary.Window * float64(sec)).Round(10 * time.Microsecond), Took: time.Since(began),
	}
	stage := r.stages[index]
	rebuilt := meter.NewTally(stage)
	for _, record := range r.records {
		if record.Stage != index {
			continue
		}
		stage.Place(&record)
		rebuilt.Add(&record)
		misplaced := record.Index < 0 || record.Start < stage.Opens
		if record.Warmup {
			misplaced = record.Index >= 0 && !stage.Reopened
		}
		if err := record.Validate(); err != nil || misplaced {
			t.Errorf("bad record %+v: %v", record, err)
		}
		if record.Warmup {
			c.Warmups++
		}
	}
	for _, o := range r.observations {
		if stage.PlaceObservation(&o); o.Stage == index {
			rebuilt.Observe(&o)
		}
	}
	check(t, "the summary from the journal", asJSON(t, rebuilt.Summarize(ending)), asJSON(t, outcome.Summary))
	if len(r.records) != r.sent || len(r.prompts) != r.sent || ending.Sent != requests.Sent {
		t.Errorf("%d sent, %d records, %d prompts; the ending has %d and the summary %d", r.sent, len(r.records), len(r.prompts), ending.Sent, requests.Sent)
	}
	return c, outcome
}

func asJSON(t *testing.T, s meter.Summary) string {
	t.Helper()
	data, err := json.MarshalIndent(s, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// starts returns when requests started, in milliseconds after origin.
func (r *rig) starts(origin time.Duration) (starts []int) {
	for _, record := range r.records {
		starts = append(starts, int((record.Start.Duration()-origin)/ms))
	}
	slices.Sort(starts)
	return starts
}

func findingOf(outcome Outcome, code string) meter.Finding {
	for _, finding := range outcome.Summary.Verdict.Findings {
		if finding.Code == code {
			return finding
		}
	}
	return meter.Finding{}
}

func severityOf(outcome Outcome, code string) meter.Severity {
	return findingOf(outcome, code).Severity
}

func between[T time.Duration | float64 | int](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if inside := got >= least && got <= most; !inside {
		t.Errorf("%s is %v, want %v to %v", what, got, least, most)
	}
}

func check[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(workload.Length{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
