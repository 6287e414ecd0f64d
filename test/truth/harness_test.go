package truth

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/predict"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload"
)

const (
	ms  = time.Millisecond
	sec = time.Second
	// share is that of the requests which must meet the objectives, as by default.
	share = 0.99
)

var (
	unguided = flag.Bool("unguided", false, "search without a model")
	onlyBy   = flag.String("by", "", "make every search one by rate, or by concurrency")
)

// A trial is a server and a command line.
type trial struct {
	server   server
	plan     load.Plan
	noStream bool
	slo      string
	unit     string // of a search
	seed     uint64
	// replicas share the load, if there are any. They are reached directly, or else by a gateway's policy.
	replicas []server
	policy   policy
	// model is that of a profile, for a search to begin with.
	model *predict.Model
}

func newTrial(s server, input, output string) trial {
	t := trial{server: s, plan: load.DefaultPlan(), seed: 1}
	t.plan.Workload = workload.Spec{Input: length(input), Output: length(output), Salt: "salt"}
	return t
}

func length(text string) workload.Length { return must(workload.ParseLength(text)) }

func (t trial) String() string {
	p := t.plan
	text := fmt.Sprintf("seed %d: -c %d --rate %g -n %d -d %s --input-tokens %s --output-tokens %s --no-stream=%t",
		t.seed, p.Concurrency, p.Rate, p.Requests, p.Duration, p.Workload.Input, p.Workload.Output, t.noStream)
	for _, class := range p.Workload.Classes {
		text += fmt.Sprintf(" --turns %s --think-time %s", class.Turns, class.Think)
	}
	return text + fmt.Sprintf(" --by %q --slo %q on %+v", t.unit, t.slo, t.server)
}

// scale makes a prompt's length its number of words. Finding it takes longer than most cases do.
var scale = sync.OnceValue(func() workload.Scale {
	mix := must(workload.NewMix(workload.Spec{Input: workload.Fixed(128), Output: workload.Fixed(1)}))
	if err := mix.Calibrate(func(probe workload.Item) (int, error) { return words(probe.Prompt), nil }); err != nil {
		panic(err)
	}
	return mix.Scale()
})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A session is a run in a bubble of fake time, put together as the bench command does it.
type session struct {
	trial
	t      *testing.T
	engine *engine
	runner *load.Runner
	stages []meter.Summary
	// records are those of the latest stage, and forecast is for the next.
	records  []meter.Record
	keeps    bool
	forecast *meter.Forecast
}

func (s *session) Begin(meter.Stage)          {}
func (s *session) Observe(*meter.Observation) {}
func (s *session) End(meter.Ending)           {}

func (s *session) Record(r *meter.Record) {
	if s.keeps {
		s.records = append(s.records, *r)
	}
}

func (t trial) open(test *testing.T, use func(*session)) {
	test.Helper()
	synctest.Test(test, func(test *testing.T) {
		t.plan.Workload.Seed = t.seed
		mix := must(workload.NewMix(t.plan.Workload))
		mix.SetScale(scale())
		s := &session{trial: t, t: test, engine: newEngine(t.server, t.seed)}
		defer s.engine.stop()
		s.runner = &load.Runner{Journal: s, Canary: s.engine, Generator: load.Generator{
			Sender: s.engine, Workload: mix, Request: wire.Request{Stream: !t.noStream},
			Budget: &load.Budget{Limit: t.plan.MaxTotalTokens}, MaxConnections: 1 << 20,
		}}
		s.preflight()
		defer s.addReplicas()()
		use(s)
	})
}

func (s *session) preflight() {
	const requests, output = 4, 16
	var answers []load.Answer
	for k := 1; len(answers) < requests; k++ {
		script := must(s.runner.Workload.Script(1000, k))
		req := load.Request(s.runner.Request, script, script.Turn(0))
		req.MaxTokens = min(output, int(s.plan.Workload.Output.Mean()))
		if result, _ := s.engine.Do(s.t.Context(), &req, func() bool { return true }); result.Record.Outcome == meter.OK {
			result.Record.Asked.Output = req.MaxTokens
			answers = append(answers, load.Answer{Prompt: req.Text(), Record: &result.Record})
		}
	}
	s.runner.Pace, s.runner.Epoch = load.NewPace(answers), time.Now()
}

func (s *session) nextStage() meter.Stage {
	stage := meter.Stage{Index: len(s.stages), Stream: !s.noStream, ForcedLength: s.server.endsAt == 0, Searching: s.unit}
	s.nameReplicas(&stage)
	if s.slo != "" {
		stage.Objectives, stage.Share = must(meter.ParseObjectives(s.slo)), share
	}
	return stage
}

func (s *session) run(plan load.Plan) meter.Summary {
	stage := s.nextStage()
	stage.Forecast, s.records = s.forecast, nil
	s.runner.Workload = must(s.runner.Workload.With(plan.Workload, 0))
	s.stages = append(s.stages, s.runner.Run(s.t.Context(), s.runner.Fit(plan), stage).Summary)
	return s.stages[len(s.stages)-1]
}

func (s *session) search(costPerHour float64) *meter.Capacity {
	search := load.DefaultSearch()
	search.Search, search.Max = meter.Search{Unit: s.unit, CostPerHour: costPerHour}, 1e6
	if s.runner.Workload.Typical().Long {
		search.Precision = load.SessionPrecision
	}
	search.Aim(s.runner.Forecast(s.plan.WithDefaults()).Life)
	guide := &predict.Guide{Search: search, Model: s.model, Fixed: s.server.scaleAt == 0 && s.server.quota == 0, Ask: s.ask}
	for guided := !s.noStream && s.server.endsAt == 0 && len(s.replicas) == 0 && !*unguided; ; {
		plan, ok := search.Next(s.plan, s.stages)
		if guided {
			plan, s.forecast, ok = guide.Next(s.t.Context(), s.plan, s.stages)
		}
		if s.keeps = guided && guide.Learns(s.plan); !ok {
			return meter.NewCapacity(search.Search, s.stages)
		}
		probe := s.run(plan)
		guide.Learn(&probe, s.records)
	}
}

func (s *session) ask(plan load.Plan) (predict.Question, error) {
	mix, err := s.runner.Workload.With(plan.Workload, 0)
	return predict.Question{Plan: plan, Workload: mix, Stage: s.nextStage()}, err
}

func (s *session) elapsed() time.Duration { return time.Since(s.runner.Epoch) }

// bench returns the summary of the trial's one stage, and how long that took.
func (t trial) bench(test *testing.T) (summary meter.Summary, took time.Duration) {
	test.Helper()
	t.open(test, func(s *session) { summary, took = s.run(s.plan), s.elapsed() })
	return summary, took
}

// A truth is what a server's own log says of the middle of a long run.
type truth struct {
	figures map[string]float64 // by the names of the intervals
	life    time.Duration
	log     []entry
	refused int
	// keptUp says that the requests at the end took no longer than those at the start.
	keptUp bool
}

// hold runs the trial's load on its server's steady self, for a warm-up and then a length.
func (t trial) hold(test *testing.T, warmup, length time.Duration) (found truth) {
	test.Helper()
	t.server, t.seed, t.unit, t.slo = t.server.steady(), t.seed+1<<32, "", ""
	t.open(test, func(s *session) {
		plan := s.plan
		// The load goes on past the part that counts, so that no window of ours bounds it.
		plan.Requests, plan.Duration, plan.AutoWarmup, plan.Warmup = 0, 2*warmup+length, false, 0
		plan.AutoGrace, plan.Grace = false, 0
		e := s.engine
		e.from = time.Now().Add(warmup)
		e.until = e.from.Add(length)
		s.run(plan)
		e.mu.Lock()
		defer e.mu.Unlock()
		found = e.truth(length)
		// A server that keeps up serves the rate itself, which is known better than a run's chance arrivals give it.
		if found.keptUp && found.refused == 0 && plan.Rate > 0 && len(plan.Workload.Classes) == 0 {
			found.figures["output_tokens_per_s"] = plan.Rate * mean(each(found.log, func(r entry) float64 { return float64(r.tokens) }))
		}
	})
	return found
}

func (e *engine) truth(length time.Duration) truth {
	log := slices.DeleteFunc(slices.Clone(e.log), func(r entry) bool { return r.arrived.Before(e.from) || !r.arrived.Before(e.until) })
	slices.SortFunc(log, func(a, b entry) int { return a.arrived.Compare(b.arrived) })
	found := truth{figures: map[string]float64{"output_tokens_per_s": float64(e.made) / length.Seconds()}, log: log, refused: e.refused}
	if len(log) == 0 {
		return found
	}
	for name, of := range map[string]func(entry) float64{"ttft.p50": entry.ttft, "tpot.p50": entry.tpot, "e2e.p50": entry.e2e} {
		found.figures[name] = median(each(log, of))
	}
	quarter := (len(log) + 3) / 4
	found.keptUp = mean(each(log[len(log)-quarter:], entry.e2e)) < 2*mean(each(log[:quarter], entry.e2e)) &&
		e.until.Sub(log[len(log)-1].arrived) < length/10
	found.life = time.Duration(mean(each(log, entry.e2e)) * float64(ms))
	return found
}

// These are in milliseconds, with the network that the engine leaves out.
func (r entry) ttft() float64 { return r.first.Sub(r.arrived).Seconds()*1e3 + 0.1 }
func (r entry) e2e() float64  { return r.ended.Sub(r.arrived).Seconds()*1e3 + 0.1 }
func (r entry) tpot() float64 {
	return r.ended.Sub(r.first).Seconds() * 1e3 / float64(max(r.tokens-1, 1))
}

func each[T any](all []T, of func(T) float64) (values []float64) {
	for _, v := range all {
		values = append(values, of(v))
	}
	return values
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func mean(values []float64) (total float64) {
	for _, v := range values {
		total += v / float64(len(values))
	}
	return total
}

// figures returns a summary's headline figures, by the names of their intervals.
func figures(s *meter.Summary) map[string]float64 {
	found := map[string]float64{}
	if s.OutputTokensPerSecond != nil {
		found["output_tokens_per_s"] = *s.OutputTokensPerSecond
	}
	for _, key := range []meter.Key{meter.TTFT, meter.TPOT, meter.E2E} {
		if d := s.Metrics[key]; d != nil && !s.Overloaded() {
			found[meter.StatisticName(key, "p50")] = d.P50
		}
	}
	return found
}

func findingOf(s *meter.Summary, code string) meter.Finding {
	if i := slices.IndexFunc(s.Verdict.Findings, func(f meter.Finding) bool { return f.Code == code }); i >= 0 {
		return s.Verdict.Findings[i]
	}
	return meter.Finding{}
}
