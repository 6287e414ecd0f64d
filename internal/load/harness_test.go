package load

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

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

	mu                   sync.Mutex
	sent, inFlight, peak int
	prompts              map[string]bool
	preconnected         []int
	stages               []meter.Stage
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

func (r *rig) Preconnect(_ context.Context, n int) time.Duration {
	r.preconnected = append(r.preconnected, n)
	return 0
}

func (r *rig) Do(ctx context.Context, req wire.Request, gate func() bool) (*client.Result, bool) {
	sleepUntil(ctx, time.Now().Add(r.late+r.connect))
	if !gate() {
		return nil, false
	}
	time.Sleep(r.reconnect)
	r.mu.Lock()
	fate := r.answer(r.sent)
	r.sent++
	r.inFlight++
	r.peak, r.prompts[req.Prompt] = max(r.peak, r.inFlight), true
	r.mu.Unlock()

	started := time.Now()
	record := meter.Record{Outcome: fate.outcome, Resent: r.reconnect > 0}
	switch {
	case !sleepUntil(ctx, started.Add(fate.takes)):
		record.Outcome = meter.CutOff
	case fate.outcome == meter.OK:
		record.Input, record.Output = meter.Count{N: inputTokens, Source: meter.Server}, meter.Count{N: req.MaxTokens, Source: meter.Server}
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

func (r *rig) Begin(stage meter.Stage)      { r.stages = append(r.stages, stage) }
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
	outcome := r.Run(ctx, plan, meter.Stage{Index: index})
	ending, requests := r.endings[index], outcome.Summary.Requests
	c := course{
		Reason: ending.Reason, OK: requests.OK, CutOff: requests.CutOff, Failed: requests.Failed, Unsent: ending.Unsent, Peak: r.peak,
		Window: time.Duration(outcome.Summary.Window * float64(sec)).Round(time.Microsecond), Took: time.Since(began),
	}
	for _, record := range r.records {
		if err := record.Validate(); err != nil || record.Warmup != (record.Index < 0) {
			t.Errorf("bad record %+v: %v", record, err)
		}
		if record.Warmup && record.Stage == index {
			c.Warmups++
		}
	}
	if len(r.records) != r.sent || len(r.prompts) != r.sent || ending.Sent != requests.Sent {
		t.Errorf("%d sent, %d records, %d prompts; the ending has %d and the summary %d", r.sent, len(r.records), len(r.prompts), ending.Sent, requests.Sent)
	}
	return c, outcome
}

// starts returns when requests started, in milliseconds after origin.
func (r *rig) starts(origin time.Duration) (starts []int) {
	for _, record := range r.records {
		starts = append(starts, int((record.Start.Duration()-origin)/ms))
	}
	slices.Sort(starts)
	return starts
}

func severityOf(outcome Outcome, code string) meter.Severity {
	for _, finding := range outcome.Summary.Verdict.Findings {
		if finding.Code == code {
			return finding.Severity
		}
	}
	return ""
}

func check[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
