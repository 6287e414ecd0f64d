package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"tokenmeter/internal/load"
	"tokenmeter/internal/workload"
)

const inputTokensUsage = "prompt `LENGTH`, chat template included: 256, 256+-32, 128-512 or 2k (1k = 1,000)"

// planFlags fill in a load.Plan.
type planFlags struct {
	plan     load.Plan
	sweep    sweepFlags
	cooldown time.Duration
	noHold   bool
	// searches says that a rate need not be given, since it is looked for.
	searches bool
}

func (f *planFlags) addLoad(flags *pflag.FlagSet) {
	p := &f.plan
	spec := p.Workload
	*p = load.DefaultPlan()
	p.Workload, p.Burstiness = spec, 0.5
	f.sweep.concurrency = listValue[int]{first: &p.Concurrency, one: func(n *int) pflag.Value { return (*countValue)(n) }}
	f.sweep.rate = listValue[float64]{first: &p.Rate, one: func(rate *float64) pflag.Value { return rangeValue{rate, 0.0001, 1e6} }}
	flags.VarP(&f.sweep.concurrency, "concurrency", "c", "requests in flight (default 1); with --rate, a cap on them (default none); a list sweeps")
	flags.Var(&f.sweep.rate, "rate", "requests a second, sent on schedule however the server copes; a list sweeps")
	flags.StringVar((*string)(&p.Arrival), "arrival", string(load.Poisson), "the `PATTERN` of gaps at a rate: constant, poisson or gamma")
	flags.Var(rangeValue{&p.Burstiness, 0.01, 1000}, "burstiness", "the shape of gamma arrivals: below 1 is burstier than Poisson")
	flags.VarP((*countValue)(&p.Requests), "requests", "n", "send exactly this many requests (with neither -n nor -d: until the figures are precise)")
	durationFlag(flags, &p.Duration, "duration", "d", 0, "measure for this long, once the load has settled")
	flags.Var(autoValue{(*durationValue)(&p.Ramp), &p.AutoRamp}, "ramp", "raise the load from zero over this long; auto is one request's life, and 0 a burst")
	flags.Var(autoValue{warmupValue{p}, &p.AutoWarmup}, "warmup", "unmeasured load first: a time or a number of requests; auto is until it has settled, and 0 a cold start")
	flags.Var(autoValue{(*durationValue)(&p.Grace), &p.AutoGrace}, "grace", "cut requests off this long after the window; auto waits while they make progress")
	flags.BoolVar(&f.noHold, "no-hold", false, "send nothing after the window, so that its last requests run on an emptying server")
	flags.Var((*countValue)(&p.MaxTotalTokens), "max-total-tokens", "a cap: end early, before input and output together pass this many tokens")
	flags.Var((*countValue)(&f.sweep.repeat), "repeat", "run every stage this many times, for compare to judge the noise")
	durationFlag(flags, &f.cooldown, "cooldown", "", 0, "rest this long between stages, once the server has recovered")
}

// addPrompts keeps an output length that is already set as the default.
func (f *planFlags) addPrompts(flags *pflag.FlagSet) {
	w := &f.plan.Workload
	w.Input, w.Output = workload.Fixed(256), cmp.Or(w.Output, workload.Fixed(128))
	length := func(l *workload.Length) pflag.Value { return l }
	f.sweep.input, f.sweep.output = listValue[workload.Length]{first: &w.Input, one: length}, listValue[workload.Length]{first: &w.Output, one: length}
	flags.Var(&f.sweep.input, "input-tokens", inputTokensUsage+"; a list sweeps")
	flags.Var(&f.sweep.output, "output-tokens", "answer `LENGTH`, in the same forms")
	flags.Var((*countValue)(&w.Batch), "batch-size", "texts in each request for embeddings (default 1)")
	flags.StringVar(&w.Corpus, "corpus", "", "take the prompts' text from this `FILE`")
	flags.Uint64Var(&w.Seed, "seed", 1, "the `N` that fixes lengths and arrivals")
	flags.StringVar(&w.Salt, "salt", "", "the `TEXT` that fixes how prompts open (default random, to miss the prefix cache)")
}

// resolve checks the flags against each other. How the plan ends may still be open.
func (f *planFlags) resolve(flags *pflag.FlagSet) (load.Plan, error) {
	p := f.plan
	p.Hold = !f.noHold
	if flags.Changed("burstiness") && !flags.Changed("arrival") {
		p.Arrival = load.Gamma
	}
	switch {
	case !slices.Contains([]load.Arrival{load.Constant, load.Poisson, load.Gamma}, p.Arrival):
		return p, fmt.Errorf("unknown --arrival %q: use constant, poisson or gamma", p.Arrival)
	case p.Rate == 0 && !f.searches && (flags.Changed("arrival") || flags.Changed("burstiness")):
		return p, errors.New("--arrival and --burstiness shape a rate: add --rate")
	case flags.Changed("burstiness") && p.Arrival != load.Gamma:
		return p, errors.New("--burstiness shapes only --arrival gamma: drop one of them")
	case flags.Changed("duration") && p.Duration == 0:
		return p, errors.New("--duration must be above zero, as in -d 30s")
	case p.Rate == 0 && p.Requests > 0 && p.Requests < f.mostStreams():
		return p, fmt.Errorf("-n %d cannot fill %d streams: raise -n or lower -c", p.Requests, f.mostStreams())
	case f.sweep.count() > maxStages:
		return p, fmt.Errorf("the lists and --repeat make over %d stages: shorten them", maxStages)
	}
	// Prompts are calibrated on the longest, which shows the slope best.
	p.Workload.Input = slices.MaxFunc(f.sweep.input.orElse(p.Workload.Input), byMean)
	p.Workload.OutputGiven = flags.Changed("output-tokens")
	if p.Workload.Salt == "" {
		p.Workload.Salt = workload.NewSalt()
	}
	return p, nil
}

func (f *planFlags) mostStreams() int {
	return slices.Max(f.sweep.concurrency.orElse(f.plan.Concurrency))
}

func byMean(a, b workload.Length) int { return cmp.Compare(a.Mean(), b.Mean()) }

// autoValue is a flag that takes the word auto, or else the value that it wraps.
type autoValue struct {
	pflag.Value
	auto *bool
}

const auto = "auto"

func (a autoValue) Set(text string) error {
	if *a.auto = strings.EqualFold(text, auto); *a.auto {
		text = "0"
	}
	if err := a.Value.Set(text); err != nil {
		return fmt.Errorf("%w, or %s", err, auto)
	}
	return nil
}

func (a autoValue) String() string {
	if *a.auto {
		return auto
	}
	return a.Value.String()
}

// warmupValue takes a time or a number of requests.
type warmupValue struct {
	plan *load.Plan
}

func (w warmupValue) Set(text string) error {
	w.plan.Warmup, w.plan.WarmupRequests = 0, 0
	if count, err := strconv.Atoi(text); err == nil && count >= 0 {
		w.plan.WarmupRequests = count
		return nil
	}
	if (*durationValue)(&w.plan.Warmup).Set(text) != nil {
		return errors.New("want a time such as 10s, a number of requests")
	}
	return nil
}

func (w warmupValue) String() string {
	if w.plan.WarmupRequests > 0 {
		return strconv.Itoa(w.plan.WarmupRequests)
	}
	return (*durationValue)(&w.plan.Warmup).String()
}

func (warmupValue) Type() string { return "TIME|N" }
