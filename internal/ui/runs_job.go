package ui

import (
	"cmp"
	"context"
	"math"
	"strings"
	"sync"
	"time"

	"tokenmeter/internal/load"
	"tokenmeter/internal/report"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/view"
)

const (
	firstSampleStep = 250 * time.Millisecond
	mostSamples     = 600
	mostNotes       = 100
)

// The states of a job.
const (
	jobRunning  = "running"
	jobStopping = "stopping"
	jobDone     = "done"
	jobStopped  = "stopped"
	jobFailed   = "failed"
)

// A job is one run, as a page sees it.
type job struct {
	name, command string
	stages        int
	simulated     bool
	began         time.Time
	cancel        context.CancelFunc

	mu      sync.Mutex
	state   string
	problem string
	result  *runEntry
	ended   time.Time
	notes   []string
	stage   int
	status  report.Status
	samples []runSample
	step    time.Duration // the least between samples
}

func newJob(name string, planned plannedRun, cancel context.CancelFunc) *job {
	return &job{
		name: name, command: planned.command, stages: planned.spec.Stages(), simulated: planned.simulated, began: time.Now(), cancel: cancel,
		state: jobRunning, status: report.Status{Phase: "preparing", Fraction: -1}, step: firstSampleStep,
	}
}

// A runSample holds NaN for what was not yet known.
type runSample struct {
	at                                 time.Duration
	output, inFlight                   float64
	ttftP50, ttftP99, tpotP50, tpotP99 float64
}

func (j *job) active() bool {
	if j == nil {
		return false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.ended.IsZero()
}

func (j *job) stop() {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.state == jobRunning {
		j.state = jobStopping
		j.cancel()
	}
}

func (j *job) finish(err error, result *runEntry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ended, j.result = time.Now(), result
	switch {
	case err != nil:
		j.state, j.problem = jobFailed, err.Error()
	case j.state == jobStopping:
		j.state = jobStopped
	default:
		j.state = jobDone
	}
}

func (j *job) note(text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for line := range strings.Lines(text) {
		if line = scrub.Line(line); line != "" {
			j.notes = append(j.notes[max(0, len(j.notes)+1-mostNotes):], line)
		}
	}
}

func (j *job) follow(progress func() load.Progress) (stop func()) {
	j.mu.Lock()
	j.stage++
	j.mu.Unlock()
	done := make(chan struct{})
	var sampling sync.WaitGroup
	sampling.Go(func() {
		ticker := time.NewTicker(firstSampleStep)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				j.observe(report.Status(progress()), time.Since(j.began))
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		sampling.Wait()
	}
}

// observe keeps the whole run in bounded memory, by thinning its samples as it grows.
func (j *job) observe(status report.Status, at time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.status = status
	if n := len(j.samples); n > 0 && at-j.samples[n-1].at < j.step-firstSampleStep/2 {
		return
	}
	if len(j.samples) == mostSamples {
		for i := range mostSamples / 2 {
			j.samples[i] = j.samples[2*i+1]
		}
		j.samples, j.step = j.samples[:mostSamples/2], 2*j.step
	}
	none := math.NaN()
	sample := runSample{at, none, float64(status.InFlight), none, none, none, none}
	if rate := status.OutputRate(); rate != nil {
		sample.output = *rate
	}
	if d := status.TTFT; d != nil {
		sample.ttftP50, sample.ttftP99 = d.P50, d.P99
	}
	if d := status.TPOT; d != nil {
		sample.tpotP50, sample.tpotP99 = d.P50, d.P99
	}
	j.samples = append(j.samples, sample)
}

type jobView struct {
	Name      string `json:"name"`
	Command   string `json:"command"`
	Simulated bool   `json:"simulated"`
	State     string `json:"state"`
	Problem   string `json:"problem"`
	Phase     string `json:"phase"`
	Stage     int    `json:"stage"`
	Stages    int    `json:"stages"`
	// Fraction is of the stage. It is nil while that is not known.
	Fraction *float64     `json:"fraction"`
	Seconds  float64      `json:"elapsed_s"`
	Clock    string       `json:"clock"`
	Cards    []view.Card  `json:"cards"`
	Times    view.Values  `json:"times"`
	Charts   []view.Chart `json:"charts"`
	Notes    []string     `json:"notes"`
	// Result is nil until the run has ended, and then if it stored nothing.
	Result *runEntry `json:"result"`
}

func (j *job) view() *jobView {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	series := func(of func(*runSample) float64) view.Values {
		values := make(view.Values, len(j.samples))
		for i := range j.samples {
			values[i] = of(&j.samples[i])
		}
		return values
	}
	single := func(title, unit, name string, color int, of func(*runSample) float64) view.Chart {
		return view.Chart{Title: title, Unit: unit, Lines: []view.Line{{Name: name, Color: color, Shape: view.Solid, Values: series(of)}}}
	}
	elapsed := cmp.Or(j.ended, time.Now()).Sub(j.began)
	reply := &jobView{
		Name: j.name, Command: j.command, Simulated: j.simulated, State: j.state, Problem: j.problem, Result: j.result,
		Phase: j.status.Phase, Stage: j.stage, Stages: j.stages, Seconds: elapsed.Seconds(), Clock: report.Clock(elapsed),
		Cards: j.status.Cards(), Notes: append([]string{}, j.notes...), Times: series(func(s *runSample) float64 { return s.at.Seconds() }),
		Charts: []view.Chart{
			single("Throughput", unitOf("tokens/s", j.status.Estimated), "output", view.Blue, func(s *runSample) float64 { return s.output }),
			single("Requests", "", "in flight", view.Amber, func(s *runSample) float64 { return s.inFlight }),
			quantileChart("Time to first token", "ms",
				series(func(s *runSample) float64 { return s.ttftP50 }), series(func(s *runSample) float64 { return s.ttftP99 })),
			quantileChart("Time per token", unitOf("ms", j.status.Estimated),
				series(func(s *runSample) float64 { return s.tpotP50 }), series(func(s *runSample) float64 { return s.tpotP99 })),
		},
	}
	if j.status.Fraction >= 0 {
		reply.Fraction = new(j.status.Fraction)
	}
	return reply
}
