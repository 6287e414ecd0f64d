package benchmark

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/compare"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/report"
	"tokenmeter/internal/target"
	"tokenmeter/internal/workload"
)

const (
	againstKey, againstAPIKeyKey, againstHeaderKey = "against", "against-api-key", "against-header"
	// againstFolder holds the baseline's run, inside the folder of the run that was set against it.
	againstFolder = "against"

	// Pairs go on for at least this many and this long, so that a slow drift has shown itself.
	leastPairs, leastPairing = 6, time.Minute
	// They end after this many, or this long for each load, however noisy the servers are.
	mostPairs, longestPairing = 200, 20 * time.Minute

	pairConfidence = 0.95
)

func (s *settings) resolveAgainst() (err error) {
	spec := &s.spec
	switch {
	case spec.Against == "" && len(spec.FailOn) > 0:
		return refuse("fail-on", "--fail-on needs a baseline: add --against URL, or give it to tokenmeter compare")
	case spec.Against == "" && (spec.AgainstModel != "" || spec.hasBaselineAccess()):
		return refuse(againstKey, "a flag for the baseline needs --against URL")
	case spec.Against == "":
		return nil
	case spec.Mode != Bench:
		return refuse(againstKey, "only bench takes --against: search each server, and give both run folders to tokenmeter compare")
	case s.placement.size() > 0:
		return refuse("against workers kubernetes", "a worker serves one run at a time, so --against sends its own load: drop one of them")
	case len(s.replicas) > 0:
		return refuse("against replica-urls", "--against sets one server against another: give one URL, such as that of the replicas' gateway")
	case spec.Repeat == 1:
		return refuse("repeat against", "one pair of rounds cannot show the noise: give --repeat 6 or more, or leave it out")
	case slices.ContainsFunc(s.load.Workload.Classes, func(c workload.Class) bool { return c.Dataset == "-" }):
		return refuse("dataset against", "--against reads the dataset once for each server: give a file in place of -")
	}
	if len(spec.FailOn) > 0 {
		if s.thresholds, err = compare.ParseThresholds(strings.Join(spec.FailOn, ",")); err != nil {
			return refuse("fail-on", "--fail-on: %w", err)
		}
	}
	requests, err := compare.RequestsNeeded(s.thresholds)
	if err != nil {
		return refuse("fail-on", "--fail-on: %w", err)
	}
	s.pairing, s.load.Round = rand.Text(), &load.RoundPlan{Requests: requests}
	s.load.MaxTotalTokens = (spec.MaxTotalTokens + 1) / 2 // the cap is on both servers together
	if _, err = s.given.baseline().connection(spec.Against); err != nil {
		return refuse(againstKey, "--against: %w", err)
	}
	if !spec.sharesAccess() && !spec.hasBaselineAccess() && (spec.APIKey != "" || len(spec.Headers) > 0) {
		s.warn("The baseline is on another host, so it gets no key and no header. --against-api-key and --against-header give it some.")
	}
	return nil
}

func (s *Spec) hasBaselineAccess() bool { return s.AgainstAPIKey != "" || len(s.AgainstHeaders) > 0 }

// sharesAccess reports whether the baseline gets the server's key and headers.
func (s *Spec) sharesAccess() bool { return !s.isApart() && !s.hasBaselineAccess() }

// isApart reports whether there is a baseline on another host.
func (s *Spec) isApart() bool {
	here, hereErr := target.ParseURL(s.URL)
	there, thereErr := target.ParseURL(s.Against)
	return s.Against != "" && (hereErr != nil || thereErr != nil || !here.SameHost(there))
}

// baseline returns the Spec for the server that Against names. It keeps all that shapes the load,
// and nothing that describes the other server.
func (s *Spec) baseline() *Spec {
	base := *s
	for f := range fieldsOf(&base) {
		if f.tag.Get("of") == "server" {
			f.value.SetZero()
		}
	}
	base.URL, base.Model, base.file.values = s.Against, cmp.Or(s.AgainstModel, s.Model), nil
	shares := s.sharesAccess()
	if !shares {
		base.APIKey, base.Headers = s.AgainstAPIKey, s.AgainstHeaders
	}
	for _, value := range s.file.values {
		if value.key == againstKey {
			value.key = urlKey
		} else if value.key == urlKey || takesReferences(value.key) && !shares {
			continue
		}
		base.file.values = append(base.file.values, value)
	}
	return &base
}

// runAgainst measures the baseline, A, and this server, B, in turns.
func (b *bench) runAgainst(ctx context.Context) (result *Result, err error) {
	if err := b.createFolder(); err != nil {
		return nil, err
	}
	spec, options := b.given.baseline(), b.options
	options.Runs, options.apart = "", b.given.isApart()
	if b.folder != nil {
		spec.Out = filepath.Join(b.folder.Dir(), againstFolder)
	}
	err = withBench(ctx, *spec, options, func(a *bench) error {
		a.pairing, a.load.Round, a.load.MaxTotalTokens = b.pairing, b.load.Round, b.load.MaxTotalTokens
		if err := a.createFolder(); err != nil {
			return err
		}
		for i, side := range []*bench{a, b} {
			b.note("%s", [...]string{"A, the baseline:", "B:"}[i])
			if err := side.prepare(ctx); err != nil {
				a.discardFolder()
				return fmt.Errorf("%s: %w", side.target.URL(), err)
			}
			side.findMetrics(ctx)
		}
		result, err = b.measurePairs(ctx, a)
		return err
	})
	if result == nil {
		b.discardFolder()
	}
	return result, err
}

func (b *bench) measurePairs(ctx context.Context, a *bench) (*Result, error) {
	defer b.spaceOutCollections()()
	roundsErr := b.alternate(ctx, a)
	baseline, baselineErr := a.conclude()
	result, err := b.conclude()
	result.Against = baseline
	comparison, compareErr := b.compareWith(a)
	if compareErr == nil {
		result.comparison, result.Changes = comparison, comparison.Rows()
	}
	switch {
	case baselineErr != nil:
		return result, fmt.Errorf("the baseline: %w", baselineErr)
	case result.Interrupted() && len(b.stages) == 0:
		return result, nil
	case result.Interrupted():
		return result, err
	}
	return result, cmp.Or(roundsErr, err, compareErr)
}

// alternate runs pairs of rounds until there are enough, or a round does not end as planned.
func (b *bench) alternate(ctx context.Context, a *bench) error {
	began, points := time.Now(), len(b.spec.points(b.load))
	for pair := 1; ; pair++ {
		// In the order ABBA, a steady drift favours neither.
		sides := []*bench{a, b}
		if pair%2 == 0 {
			slices.Reverse(sides)
		}
		for point := range points {
			// Both go on from the same row of a dataset, however far each came.
			next := max(a.conversations, b.conversations)
			for _, side := range sides {
				round := side.spec.points(side.load)[point]
				round.point.Repeat, side.conversations = pair, next
				if err := side.runStep(ctx, round); err != nil || !side.stages[len(side.stages)-1].Ended.AsPlanned() {
					return err
				}
			}
		}
		c, err := b.compareWith(a)
		if err != nil {
			return err
		}
		b.note("%s", report.PairLine(pair, c))
		switch took := time.Since(began); {
		case pair == b.spec.Repeat:
			return nil
		case b.spec.Repeat > 0, pair%2 == 1:
		case pair >= leastPairs && took >= leastPairing && c.Precise():
			return nil
		case pair >= leastPairs && took >= time.Duration(points)*longestPairing, pair >= mostPairs, (pair+2)*points > maxStages:
			b.note("The servers vary too much for a small change to show in this time. Go by the intervals, or ask for more pairs with --repeat.")
			return nil
		}
	}
}

func (b *bench) compareWith(a *bench) (*compare.Comparison, error) {
	var runs [2]*compare.Run
	for i, side := range []*bench{a, b} {
		var err error
		// Rounds tell their own noise, so no record is needed.
		if runs[i], err = compare.NewRun(side.target.URL(), side.manifest, side.stages, func(func(*meter.Record, error) bool) {}); err != nil {
			return nil, err
		}
	}
	return compare.New(runs[0], runs[1], pairConfidence, b.thresholds)
}

// forecastPairs takes the least that one round of every load will, on this server.
func (b *bench) forecastPairs(round load.Forecast) {
	pairs := cmp.Or(b.spec.Repeat, leastPairs)
	round.Takes, round.Tokens = round.Takes*time.Duration(pairs), round.Tokens*pairs
	b.note("  Its %d rounds will take %s, if load does not slow the server.", pairs, b.describeCost(round))
	if b.spec.Repeat == 0 && b.spec.Against != "" {
		b.note("Further pairs of rounds follow until a change of %.0f%% would show, for up to %.0f minutes at each load.",
			100*compare.Visible, longestPairing.Minutes())
	}
}
