package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"tokenmeter/internal/load"
	"tokenmeter/internal/workload"
)

// planFlags fill in a load.Plan.
type planFlags struct {
	plan load.Plan
}

func (f *planFlags) addLoad(flags *pflag.FlagSet) {
	p := &f.plan
	p.Burstiness = 0.5
	flags.VarP((*countValue)(&p.Concurrency), "concurrency", "c", "requests in flight (default 1); with --rate, a cap on them (default none)")
	flags.Var(rangeValue{&p.Rate, 0.0001, 1e6}, "rate", "requests a second, sent on schedule however the server copes")
	flags.StringVar((*string)(&p.Arrival), "arrival", string(load.Poisson), "the `PATTERN` of gaps at a rate: constant, poisson or gamma")
	flags.Var(rangeValue{&p.Burstiness, 0.01, 1000}, "burstiness", "the shape of gamma arrivals: below 1 is burstier than Poisson")
	flags.VarP((*countValue)(&p.Requests), "requests", "n", "end after this many requests (with neither -n nor -d: 20 or four a stream, within 60s)")
	durationFlag(flags, &p.Duration, "duration", "d", 0, "end after this long, not counting ramp and warm-up")
	durationFlag(flags, &p.Ramp, "ramp", "", 0, "raise the load from zero over this long, unmeasured")
	flags.Var(warmupValue{p}, "warmup", "unmeasured load first: a time, or a number of requests")
	durationFlag(flags, &p.Grace, "grace", "", 30*time.Second, "how long requests may go on after --duration")
	flags.Var((*countValue)(&p.MaxTotalTokens), "max-total-tokens", "end before input and output together pass this many tokens")
}

// addPrompts keeps an output length that is already set as the default.
func (f *planFlags) addPrompts(flags *pflag.FlagSet) {
	w := &f.plan.Workload
	w.Input, w.Output = workload.Fixed(256), cmp.Or(w.Output, workload.Fixed(128))
	flags.Var(&w.Input, "input-tokens", "prompt `LENGTH`, chat template included: 256, 256+-32 or 128-512")
	flags.Var(&w.Output, "output-tokens", "answer `LENGTH`, in the same forms")
	flags.Var((*countValue)(&w.Batch), "batch-size", "texts in each request for embeddings (default 1)")
	flags.StringVar(&w.Corpus, "corpus", "", "take the prompts' text from this `FILE`")
	flags.Uint64Var(&w.Seed, "seed", 1, "the `N` that fixes lengths and arrivals")
	flags.StringVar(&w.Salt, "salt", "", "the `TEXT` that fixes how prompts open (default random, to miss the prefix cache)")
}

// resolve checks the flags against each other and fills in the defaults.
func (f *planFlags) resolve(flags *pflag.FlagSet) (load.Plan, error) {
	p := f.plan
	if flags.Changed("burstiness") && !flags.Changed("arrival") {
		p.Arrival = load.Gamma
	}
	switch {
	case !slices.Contains([]load.Arrival{load.Constant, load.Poisson, load.Gamma}, p.Arrival):
		return p, fmt.Errorf("unknown --arrival %q: use constant, poisson or gamma", p.Arrival)
	case p.Rate == 0 && (flags.Changed("arrival") || flags.Changed("burstiness")):
		return p, errors.New("--arrival and --burstiness shape a rate: add --rate")
	case flags.Changed("burstiness") && p.Arrival != load.Gamma:
		return p, errors.New("--burstiness shapes only --arrival gamma: drop one of them")
	case flags.Changed("duration") && p.Duration == 0:
		return p, errors.New("--duration must be above zero, as in -d 30s")
	case p.Rate == 0 && p.Requests > 0 && p.Requests < p.Concurrency:
		return p, fmt.Errorf("-n %d cannot fill %d streams: raise -n or lower -c", p.Requests, p.Concurrency)
	}
	if p.Workload.Salt == "" {
		p.Workload.Salt = workload.NewSalt()
	}
	return p.WithDefaults(), nil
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
		return errors.New("want a time such as 10s, or a number of requests")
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
