// Package check asks a server questions whose answers are known, and says whether it gets them
// wrong under load, on a cache hit or in any other way that is the server's fault and not the model's.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tokenmeter/internal/config"
	"tokenmeter/internal/count"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/target"
	"tokenmeter/internal/version"
	"tokenmeter/internal/wire"
)

// The concurrency of a loaded server, unless the Spec gives one, and its limit.
const (
	DefaultConcurrency = 16
	maxConcurrency     = 4096
)

const maxRequests, maxLongTokens = 1_000_000, 1 << 21

// A Spec says what to check. Only Server.URL is needed.
type Spec struct {
	Server target.Config
	// Against, if it has a URL, is compared with the Server, and nothing else is checked.
	Against     Baseline
	Concurrency int
	// Requests is how many to send under load, and more only if they point to a fault. Zero is enough for a fault in 2%.
	Requests int
	// LongTokens is the length of a long prompt. Zero fits it to the server.
	LongTokens int
	// Extra adds each KEY=VALUE to the body of every request.
	Extra   []string
	Timeout time.Duration
	// Wait is how long the servers may take to answer their first requests.
	Wait time.Duration
	// SaveText keeps a few wrong answers in the Result.
	SaveText bool
	// Seed fixes the prompts. Zero draws one, as a run needs if it is to miss the server's cache.
	Seed uint64

	extra wire.Extra
}

// Options are what a run takes from its caller. Any may be left out.
type Options struct {
	// Note is given lines for a person to read meanwhile.
	Note func(line string)
	// Follow may ask for the progress, from any goroutine, until its stop is called.
	Follow func(progress func() Progress) (stop func())
	// Tokenizers has those that the user named.
	Tokenizers *target.Tokenizers
}

// Run returns an error only if nothing could be checked. After an interrupt, the Result has what is known.
func Run(ctx context.Context, spec Spec, options Options) (*Result, error) {
	spec.Concurrency = cmp.Or(spec.Concurrency, DefaultConcurrency)
	spec.Timeout = cmp.Or(spec.Timeout, 10*time.Minute)
	if err := spec.validate(); err != nil {
		return nil, err
	}
	targets, err := spec.targets()
	for _, t := range targets {
		defer t.Close()
	}
	if err != nil {
		return nil, err
	}
	if options.Note == nil {
		options.Note = func(string) {}
	}
	waiter := target.Waiter{
		Limit: spec.Wait, Timeout: spec.Timeout, MaxTokens: leastLimit, Note: options.Note,
		Extra: func(wire.Traits) wire.Extra { return spec.extra },
	}
	if err := waiter.Await(ctx, targets...); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	spent := &spending{started: time.Now()}
	server, err := open(ctx, targets[0], &spec, spent)
	if err != nil {
		return nil, err
	}
	result := &Result{Target: server.describe(), Concurrency: spec.Concurrency, Started: spent.started, Version: version.String()}
	options.Note(result.Target.line())
	secrets := server.Target.Secrets

	stop := func() {}
	announce := func(line string) {
		options.Note(line)
		if options.Follow != nil {
			stop = options.Follow(spent.progress)
		}
	}
	if spec.Against.URL == "" {
		e := &examiner{server: server, spec: &spec, codes: newCodebook(spec.Seed), stream: server.Streams}
		if e.tokenizers, err = chooseTokenizer(ctx, server, options.Tokenizers); err != nil {
			return nil, err
		}
		result.Checks = e.examine(ctx, announce)
	} else {
		baseline, err := open(ctx, targets[1], &spec, spent)
		if err != nil {
			return nil, blameBaseline(err)
		}
		result.Against = new(baseline.describe())
		options.Note(result.Against.line())
		result.Checks = []Check{newComparison(server, baseline, &spec).run(ctx, announce)}
		secrets = secrets.With(baseline.Target.Secrets)
	}
	stop()
	result.mask(secrets, spec.SaveText)
	now := spent.progress()
	result.Spent, result.Seconds, result.Interrupted = now.Spent, now.Elapsed.Seconds(), ctx.Err() != nil
	spoiled := slices.ContainsFunc(result.Checks, func(c Check) bool { return c.Result == Failed || c.Blocked })
	result.Passed = !spoiled && !result.Interrupted && len(result.Named(Passed)) > 0
	return result, nil
}

func (s *Spec) validate() (err error) {
	switch {
	case s.Concurrency < 2 || s.Concurrency > maxConcurrency:
		return config.Invalid(fmt.Errorf("-c is %d; a load takes from 2 to %d requests at once", s.Concurrency, maxConcurrency), "concurrency")
	case s.Requests != 0 && (s.Requests < s.Concurrency || s.Requests > maxRequests):
		return config.Invalid(fmt.Errorf("-n is %d; with -c %d it must be from %[2]d to %d", s.Requests, s.Concurrency, maxRequests), "requests")
	case s.LongTokens > maxLongTokens:
		return config.Invalid(fmt.Errorf("--max-input-tokens is %d; the limit is %d", s.LongTokens, maxLongTokens), "max-input-tokens")
	case s.Against.URL != "" && (s.Requests != 0 || s.LongTokens != 0):
		return config.Invalid(errors.New("-n and --max-input-tokens do not apply to --against, which has its own prompts: drop them"), "against")
	}
	s.extra, err = target.ParseExtra(s.Extra)
	return err
}

// chooseTokenizer takes the user's, or else the engine's own. One that is guessed from the model's
// name could be another's, and would fail a healthy server.
func chooseTokenizer(ctx context.Context, s *Server, named *target.Tokenizers) (count.Waterfall, error) {
	if named != nil {
		if steps, err := named.Named(ctx, s.Model); steps != nil || err != nil {
			return steps, err
		}
	}
	return s.Target.Counters(s.Info.Engine, s.Model, nil), nil
}

const mostExamples = 3

// mask makes the checks fit to show and to store.
func (r *Result) mask(secrets scrub.Secrets, saveText bool) {
	const longestExample = 400
	for i := range r.Checks {
		c := &r.Checks[i]
		c.Evidence = secrets.Hide(c.Evidence)
		c.Examples = c.Examples[:min(len(c.Examples), mostExamples)]
		if !saveText {
			c.Examples = nil
		}
		for j, e := range c.Examples {
			c.Examples[j] = Example{scrub.Clip(secrets.HideInAnswer(e.Expected), longestExample), scrub.Clip(secrets.HideInAnswer(e.Got), longestExample)}
		}
	}
}
