package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"tokenmeter/benchmark"
	"tokenmeter/internal/config"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/report"
	"tokenmeter/internal/tune/process"
	"tokenmeter/internal/tune/search"
)

const (
	// usualWait has room for a download, and for a large model to load and compile.
	usualWait = 30 * time.Minute
	grace     = 20 * time.Second
)

// What can end a trial early, beside an interrupt.
var (
	errOutOfTime = errors.New("the budget ran out")
	errEnded     = errors.New("the server ended")
	errSilent    = errors.New("it did not answer, and its log fell silent")
)

// An abort ends the whole tuning, since no other setting would fare better.
type abort struct{ error }

func (a abort) Unwrap() error { return a.error }

// A trial is one start of the server.
type trial struct {
	*display
	record
	journal  *journal
	number   int
	workload benchmark.Spec
	server   *process.Server
	ready    atomic.Bool
	silence  time.Duration // that is allowed before it is ready, or zero
	measured time.Time     // when its probes ended
	// near is the stage nearest to the limit, of those that passed if any did.
	near *meter.Summary
}

// try returns an error only if the tuning cannot go on. What is wrong with the setting is in the record.
func (t *Tuning) try(parent context.Context, j *journal, order search.Order) (record, error) {
	tr := &trial{display: t.display(j, order), journal: j, number: len(j.Trials) + 1}
	defer tr.close()
	tr.Order = order
	tr.silence = tr.patience()
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	if t.plan.Budget > 0 {
		defer time.AfterFunc(t.plan.Budget-tr.spent, func() { cancel(errOutOfTime) }).Stop()
	}
	err := tr.start(ctx)
	switch {
	case err == nil:
		go tr.watch(ctx, cancel)
		err = tr.measure(ctx)
		if tr.blame(ctx, err); tr.Fault == "" && ctx.Err() == nil && tr.wantsProfile() {
			tr.profile(ctx)
		}
		if !tr.measured.IsZero() {
			tr.Once = time.Since(tr.measured)
		}
		tr.enter("stopping", nil)
		tr.server.Stop()
		tr.readLog()
	case errors.Is(context.Cause(ctx), errOutOfTime):
		tr.Fault = search.CutShort
	case parent.Err() == nil:
		err = abort{err}
	}
	tr.Took = time.Since(tr.began)
	if fatal, ok := errors.AsType[abort](err); ok {
		return record{}, t.masked(fatal.error)
	}
	return tr.record, parent.Err()
}

func (tr *trial) start(ctx context.Context) error {
	port, err := process.FreePort()
	if err != nil {
		return err
	}
	tr.workload = tr.Tuning.workload(tr.Point, port)
	tr.workload.Out, tr.workload.Wait = tr.runOf(tr.number), cmp.Or(tr.workload.Wait, usualWait)
	command := process.Command{Log: tr.logOf(tr.number), Lock: filepath.Join(tr.dir, serverLock), Grace: grace, Secrets: tr.space.SecretValues()}
	command.Secrets = append(slices.Clone(command.Secrets), tr.workload.APIKey)
	command.Env, command.Args = tr.space.Launch(tr.Point, port)
	_, command.Address, _ = tr.endpoint(port) // resolveURL has parsed it
	tr.server, err = process.Start(ctx, command)
	return err
}

// awaitPort sends nothing until the port is known to be the server's.
func (tr *trial) awaitPort(ctx context.Context) error {
	ctx, cancel := context.WithDeadline(ctx, tr.began.Add(tr.workload.Wait))
	defer cancel()
	err := tr.server.AwaitPort(ctx)
	if _, taken := errors.AsType[*process.PortError](err); taken {
		return abort{err}
	} else if err != nil {
		return fmt.Errorf("it took no connection within %s; --wait allows longer", config.FormatTime(tr.workload.Wait))
	}
	return nil
}

// patience is how long a server may be silent before it answers, going by those before it. It is zero for no bound.
func (tr *trial) patience() (patience time.Duration) {
	const times, least, leastIfUnlike = 10, time.Minute, 5 * time.Minute // another model may have to be fetched
	if tr.spec.Workload.Wait > 0 {
		return 0
	}
	floor := leastIfUnlike
	for i := range tr.journal.Trials {
		if r := &tr.journal.Trials[i]; r.Ready > 0 {
			if patience = max(patience, times*r.Ready); tr.plan.Akin(r.Point, tr.Point) {
				floor = least
			}
		}
	}
	if patience == 0 {
		return 0
	}
	return max(patience, floor)
}

func (tr *trial) watch(ctx context.Context, cancel context.CancelCauseFunc) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tr.server.Ended():
			cancel(errEnded)
		case <-ticker.C:
			if log, err := os.Stat(tr.logOf(tr.number)); err == nil && tr.silence > 0 && !tr.ready.Load() && time.Since(log.ModTime()) > tr.silence {
				cancel(errSilent)
			}
		}
	}
}

func (tr *trial) benchmarkOptions(doing func() string) benchmark.Options {
	return benchmark.Options{TuneProcess: true, Secrets: tr.space.SecretValues(), Follow: func(progress func() benchmark.Progress) func() {
		if !tr.ready.Swap(true) {
			tr.Ready = time.Since(tr.began)
		}
		tr.enter(doing(), progress)
		return func() { tr.enter("judging", nil) }
	}}
}

func (tr *trial) measure(ctx context.Context) error {
	if err := tr.awaitPort(ctx); err != nil {
		return err
	}
	run := tr.probe
	if tr.Phase == search.Sizing {
		run = tr.size
	}
	result, err := run(ctx)
	if invalid, ok := errors.AsType[*benchmark.Error](err); ok && slices.Contains(invalid.Keys, "out") {
		return abort{err}
	}
	if result != nil {
		tr.Unit, tr.Simulated = unitOf(result.Stages, tr.plan.Streams), result.Target.Simulated
		_, _ = result.SaveHTML() // the run is whole without it
	}
	if err != nil || ctx.Err() != nil {
		return err
	}
	tr.measured = time.Now()
	if tr.plan.WantsCheck(append(tr.journal.trials(), tr.Trial)) {
		tr.check(ctx)
	}
	return nil
}

// probe closes in on the limit, or measures the one load.
func (tr *trial) probe(ctx context.Context) (*benchmark.Result, error) {
	var step search.Step
	var failure error
	options := tr.benchmarkOptions(func() string { return tr.loadWords(step.Load, tr.Unit) })
	result, err := benchmark.Steer(ctx, tr.workload, options, func(c benchmark.Course) (_ benchmark.Probe, ok bool) {
		// Every trial goes by the first one's pace, so that their windows are alike.
		tr.Life, tr.FittedTo, tr.Unit = cmp.Or(tr.journal.life(), c.Life), c.FittedTo, unitOf(c.Stages, tr.plan.Streams)
		if len(c.Stages) > 0 {
			if failure = tr.learn(c.Stages, step); failure != nil || ctx.Err() != nil {
				return benchmark.Probe{}, false
			}
		}
		step, ok = tr.plan.NextStep(tr.Order, tr.Probes, c.First)
		return benchmark.Probe{Load: step.Load, Look: step.Look, Draw: tr.Round, Life: tr.Life}, ok
	})
	if result == nil || failure != nil || ctx.Err() != nil {
		return result, cmp.Or(failure, err)
	}
	return result, tr.judge(result.Stages, err)
}

// judge says whether the probes count, given the error with which their run ended.
func (tr *trial) judge(stages []meter.Summary, err error) error {
	tr.explain(stages)
	low, high := tr.Bracket()
	if high != nil && high.OurLimit {
		return abort{fmt.Errorf("at %s tokenmeter was the limit, and not the server, so any difference between settings would be its own noise: "+
			"give it more cores or an idle machine and run the same command again, or begin anew with a --max under that load", tr.loadWords(high.Load, tr.Unit))}
	}
	// A probe that was stopped for being hopeless may have served nothing, and loads beyond the limit may fail.
	if low != nil || !slices.ContainsFunc(stages, func(s meter.Summary) bool { return s.Requests.Failed > 0 }) {
		return nil
	}
	return err
}

func (j *journal) life() time.Duration {
	for i := range j.Trials {
		if life := j.Trials[i].Life; life > 0 {
			return life
		}
	}
	return 0
}

var errStalled = errors.New("it stopped sending in the middle of a load")

// learn takes in the last stage.
func (tr *trial) learn(stages []meter.Summary, step search.Step) error {
	s := &stages[len(stages)-1]
	switch easy := flattery(s); {
	case s.Ended == meter.Interrupted:
		return nil
	case invalid(s, "objective_untested") != "" && slices.ContainsFunc(tr.journal.Trials, func(r record) bool { return len(r.Probes) > 0 }):
		return errors.New("its answers end after a token or two, where those of another setting did not")
	case easy != "":
		return abort{errors.New("the workload is too easy to tune by: " + easy)}
	case s.Ended == meter.Stalled:
		return errStalled
	case meter.WentDown(stages), tr.plan.Latency && !s.Served():
		return errors.New("it failed the workload's requests" + firstError(s))
	}
	probe := tr.probeOf(s, step)
	tr.Probes = append(tr.Probes, probe)
	unswept := *s
	unswept.Point = nil // so that it is called a probe
	tr.note("  %s", tr.space.Secrets.Hide(report.StageLine(len(stages), 0, &unswept)))
	return nil
}

// size runs the search that tokenmeter capacity does, within reach of what the rounds found.
func (tr *trial) size(ctx context.Context) (*benchmark.Result, error) {
	const under, over, near = 0.9, 1.5, 1.2
	w, from := tr.workload, under*tr.From
	w.Max = min(cmp.Or(w.Max, math.Inf(1)), meter.RoundRate(over*tr.From))
	if tr.plan.Streams {
		w.Concurrency, w.Max = []int{int(math.Ceil(from))}, min(cmp.Or(tr.workload.Max, math.Inf(1)), math.Ceil(over*tr.From)+1)
	} else {
		w.Rate = []float64{meter.RoundRate(from)}
	}
	options := tr.benchmarkOptions(func() string { return "its capacity" })
	options.Note = func(line string) {
		if tr.ready.Load() {
			tr.note("  %s", tr.space.Secrets.Hide(strings.TrimSpace(line)))
		}
	}
	result, err := benchmark.Run(ctx, w, options)
	if result == nil || result.Capacity == nil {
		return result, err
	}
	tr.Capacity = result.Capacity
	nearest := near * value(tr.Capacity.High) // far beyond it, another limit may bind
	for i := range result.Stages {
		switch s, c := &result.Stages[i], tr.Capacity; {
		case s.Probe == nil:
		case c.Stage != nil && *c.Stage == i:
			tr.Flaw = flaw(s)
		case !s.Probe.Passed && s.Probe.Load < nearest && diagnosis(s) != "":
			tr.Limit, nearest = diagnosis(s), s.Probe.Load
		}
	}
	return result, err
}

// blame says what became of a server that was not measured to the end.
func (tr *trial) blame(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil { // a connection breaks a moment before its process is seen to end
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errOutOfTime):
		tr.Fault = search.CutShort
	case errors.Is(cause, errEnded) && tr.ready.Load():
		tr.Fault, tr.Reason = search.Crashed, tr.server.How()
	case errors.Is(cause, errEnded):
		tr.Fault, tr.Reason = search.DidNotStart, tr.server.How()
	case errors.Is(cause, errSilent):
		tr.Fault, tr.Reason = search.Hung, fmt.Sprintf("%s for %s; --wait allows longer", cause, config.FormatTime(tr.silence.Round(time.Second)))
	case err == nil:
	case errors.Is(err, errStalled), !tr.ready.Load() && time.Since(tr.began) >= tr.workload.Wait:
		tr.Fault, tr.Reason = search.Hung, err.Error()
	default:
		tr.Fault, tr.Reason = search.Refused, err.Error()
	}
	tr.Reason = tr.space.Secrets.Quote(strings.ReplaceAll(tr.Reason, "\n", ". "))
}

func (tr *trial) readLog() {
	if tr.Fault == "" || tr.Fault == search.CutShort {
		return
	}
	lines, memory := process.Telling(tr.logOf(tr.number))
	// Linux kills a process that takes too much, and gives it no chance to say so.
	killed := tr.Reason == "signal: killed" || tr.Reason == "exit status 137"
	if tr.Lines = lines; memory || killed {
		tr.Fault = search.OutOfMemory
	}
}
