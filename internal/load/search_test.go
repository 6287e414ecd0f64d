package load

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

// A model is an engine with a batch, a prefill that runs alone, and decoding that slows with the batch.
type model struct {
	batch             int
	prefill, slowdown time.Duration
	objectives        string

	slots, prefiller semaphore
	running          atomic.Int64
}

func (m *model) String() string {
	return fmt.Sprintf("batch %d, prefill %s, slowdown %s, %s", m.batch, m.prefill, m.slowdown, m.objectives)
}

func (*model) Preconnect(context.Context, int) time.Duration { return 0 }

func (m *model) Do(ctx context.Context, req wire.Request, gate func() bool) (*client.Result, bool) {
	if !gate() {
		return nil, false
	}
	started := time.Now()
	r := meter.Record{Outcome: meter.CutOff, Streamed: true}
	if _, ok := m.slots.acquire(ctx); ok {
		m.running.Add(1)
		m.answer(ctx, &r, started, req.MaxTokens)
		m.running.Add(-1)
		m.slots.release()
	}
	r.End = meter.ToMicros(time.Since(started))
	return &client.Result{Record: r, Started: started}, true
}

func (m *model) answer(ctx context.Context, r *meter.Record, started time.Time, tokens int) {
	if _, ok := m.prefiller.acquire(ctx); !ok {
		return
	}
	sleepUntil(ctx, time.Now().Add(m.prefill))
	m.prefiller.release()
	if !sleepUntil(ctx, time.Now().Add(50*ms)) {
		return
	}
	r.FirstOutput, r.Output = new(meter.ToMicros(time.Since(started))), meter.Count{N: 1, Source: meter.Server}
	for ; r.Output.N < tokens; r.Output.N++ {
		gap := 50*ms + time.Duration(m.running.Load()-1)*m.slowdown
		if !sleepUntil(ctx, time.Now().Add(gap)) {
			return
		}
		r.Gaps = append(r.Gaps, meter.ToMicros(gap))
	}
	r.Outcome = meter.OK
}

type discard struct{}

func (discard) Begin(meter.Stage)          {}
func (discard) Record(*meter.Record)       {}
func (discard) Observe(*meter.Observation) {}
func (discard) End(meter.Ending)           {}

// miss returns how far a search lands from the capacity that halving to 1% finds, and its probes.
func (m *model) miss(t *testing.T, unit string, seed uint64) (share float64, loads []float64) {
	synctest.Test(t, func(t *testing.T) {
		m.slots, m.prefiller = make(semaphore, m.batch), make(semaphore, 1)
		objectives, err := meter.ParseObjectives(m.objectives)
		if err != nil {
			t.Fatal(err)
		}
		runner := Runner{Journal: discard{}, Generator: Generator{Sender: m, Workload: newWorkload(t), Budget: new(Budget), Epoch: time.Now(), MaxConnections: 1 << 16}}
		probe := func(plan Plan) meter.Summary {
			return runner.Run(t.Context(), plan, meter.Stage{Stream: true, Objectives: objectives, Share: 0.99, Searching: unit}).Summary
		}
		search := Search{Search: meter.Search{Unit: unit}, Start: FirstStreams, Max: 1e6, Precision: 0.05, MaxProbes: 8, RequestTime: 500 * ms}
		if unit == meter.ByRate {
			search.Start /= search.RequestTime.Seconds()
		}
		base := Plan{Arrival: Poisson, Duration: 15 * sec, Grace: time.Minute}
		base.Workload.Seed = seed
		var probes []meter.Summary
		for plan, ok := search.Next(base, nil); ok; plan, ok = search.Next(base, probes) {
			probes = append(probes, probe(plan))
			loads = append(loads, probes[len(probes)-1].Probe.Load)
		}
		found := meter.NewCapacity(search.Search, probes)
		if found.Low == nil || found.High == nil {
			t.Fatalf("%s: %s after %v", m, found.Message, loads)
		}
		low, high := *found.Low, *found.High
		for high > 1.01*low && (unit == meter.ByRate || high > low+1) {
			search.Start = math.Sqrt(low * high)
			if plan, _ := search.Next(base, nil); probe(plan).Probe.Passed {
				low = search.round(search.Start)
			} else {
				high = search.round(search.Start)
			}
		}
		share = 1 - *found.Low/low
	})
	return share, loads
}

func TestSearchLandsNearTheCapacityOfVariedEngines(t *testing.T) {
	const engines = 20
	random := rand.New(rand.NewPCG(1, 2))
	var within atomic.Int64
	var searches sync.WaitGroup
	for i := range engines {
		m := &model{
			batch:   2 << random.IntN(6),
			prefill: time.Duration(random.IntN(3)) * 10 * ms, slowdown: time.Duration(random.IntN(3)) * 2 * ms,
			objectives: []string{"ttft<200ms,tpot<90ms", "ttft<500ms,tpot<70ms", "ttft<1s", "e2e<1s"}[random.IntN(4)],
		}
		unit := []string{meter.ByRate, meter.ByRate, meter.ByConcurrency}[i%3]
		searches.Go(func() {
			t.Run(m.String(), func(t *testing.T) {
				if miss, loads := m.miss(t, unit, uint64(i)); miss <= 0.05 {
					within.Add(1)
				} else {
					t.Logf("%.1f%% short by %s, after %v", 100*miss, unit, loads)
				}
			})
		})
	}
	searches.Wait()
	if got := within.Load(); got < engines*4/5 {
		t.Errorf("%d of %d searches landed within 5%%", got, engines)
	}
}
