package benchmark

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"tokenmeter/internal/client"
	"tokenmeter/internal/compare"
	"tokenmeter/internal/config"
	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/target"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload"
	"tokenmeter/internal/workload/dataset"
)

// An Error is a Spec that cannot be run as it is. Its Keys name the fields at fault, the likeliest first.
// No load has been sent.
type Error = config.Error

// refuse returns an Error for the keys in a list between spaces.
func refuse(keys, format string, args ...any) error {
	return config.Invalid(fmt.Errorf(format, args...), strings.Fields(keys)...)
}

// Validate returns an [Error] for what is wrong with a Spec, as far as that can be known
// without its datasets and its server. [Run] calls it.
func (s Spec) Validate() error {
	_, err := s.resolve(Options{})
	return s.locate(err)
}

// settings are a Spec that has been checked, in the forms that a run needs.
type settings struct {
	// given is the Spec as it came, and spec has the defaults filled in.
	given, spec Spec
	// warnings are of what was given, and is valid, but may not be what was meant.
	warnings []string
	// keepsOpening says that the first prompt's length was given over a preset, and shrunk that it was cut to fit.
	keepsOpening, shrunk bool

	load       load.Plan
	search     *load.Search // nil but in a search for a capacity
	objectives meter.Objectives
	reading    dataset.Options
	placement  placement
	labels     map[string]string
	// pairing is shared by two runs that take turns.
	pairing    string
	thresholds []compare.Threshold

	target           *target.Target
	replicas         []*replica
	extra            wire.Extra
	metricsEndpoints []client.Endpoint
	metricNames      *enginemetrics.Table
}

func (s Spec) resolve(options Options) (*settings, error) {
	r := &settings{given: s, spec: s.withDefaults()}
	if ignored := s.setFor("prediction"); len(ignored) > 0 && !options.sendsNothing {
		r.warn("Only predict heeds %s. To measure several replicas, give the URL of each.", strings.Join(ignored, " and "))
		r.given.Replicas, r.given.Routing = 0, ""
	}
	if ignored := s.setFor("tuning"); len(ignored) > 0 {
		r.warn("Only tune heeds %s.", strings.Join(ignored, " and "))
		r.given.Minimize, r.given.Grid, r.given.Budget = "", false, 0
	}
	for _, step := range []func() error{
		r.checkValues, r.resolveDepth, r.applyPreset, r.shrinkOpening, r.checkThousands, r.resolveLoad, r.resolveClasses, r.checkOverrides, r.resolveReading,
		func() error { return r.resolveTarget(options) },
		r.resolveLabels, r.resolveObjectives, r.resolvePlacement, r.resolveSearch, r.resolveDemand, r.resolveMetrics, r.resolveAgainst,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (s *settings) warn(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

// checkValues holds values that were set in Go to the rules of those that are typed.
func (s *settings) checkValues() error {
	if s.given.Mode < Bench || s.given.Mode > Demo {
		return refuse("mode", "unknown %s: use Bench, Capacity or Demo", s.given.Mode)
	}
	var scratch Spec
	for f := range fieldsOf(&s.given) {
		for _, text := range f.texts() {
			if err := scratch.Set(f.key, text); err != nil {
				return refuse(f.key, "--%s: %w", flagOf(f.key), err)
			}
		}
	}
	return nil
}

// resolveLoad makes the plan of the first stage. How that ends may still be open.
func (s *settings) resolveLoad() error {
	spec, given := &s.spec, &s.given
	if given.Burstiness != 0 && given.Arrival == "" {
		spec.Arrival = string(load.Gamma)
	}
	p := load.Plan{
		Concurrency: firstOf(spec.Concurrency), Rate: firstOf(spec.Rate), Arrival: load.Arrival(spec.Arrival), Burstiness: spec.Burstiness,
		Requests: spec.Requests, Duration: spec.Duration, Hold: !spec.NoHold, MaxTotalTokens: spec.MaxTotalTokens,
		Ramp: spec.Ramp.Time, AutoRamp: spec.Ramp.Auto, Grace: spec.Grace.Time, AutoGrace: spec.Grace.Auto,
		Warmup: spec.Warmup.Time, WarmupRequests: spec.Warmup.Requests, AutoWarmup: spec.Warmup.Auto,
		Workload: workload.Spec{
			// Prompts are calibrated on the longest, which shows the slope best.
			Input: slices.MaxFunc(spec.InputTokens, byMean), Output: spec.OutputTokens[0], OutputGiven: len(given.OutputTokens) > 0,
			Seed: *spec.Seed, Salt: cmp.Or(spec.Salt, workload.NewSalt()), Corpus: spec.Corpus, Batch: spec.BatchSize, CancelShare: spec.CancelShare,
		},
	}
	p.Workload.Depth = slices.Max(append([]int{0}, spec.Depth...))
	switch {
	case !slices.Contains([]load.Arrival{load.Constant, load.Poisson, load.Gamma}, p.Arrival):
		return refuse("arrival", "unknown --arrival %q: use constant, poisson or gamma", p.Arrival)
	case p.Rate == 0 && spec.Mode != Capacity && (given.Arrival != "" || given.Burstiness != 0):
		return refuse("arrival burstiness", "--arrival and --burstiness shape a rate: add --rate")
	case given.Burstiness != 0 && p.Arrival != load.Gamma:
		return refuse("burstiness arrival", "--burstiness shapes only --arrival gamma: drop one of them")
	case p.Rate == 0 && p.Requests > 0 && p.Requests < spec.mostStreams():
		return refuse("requests concurrency", "-n %d cannot fill %d streams: raise -n or lower -c", p.Requests, spec.mostStreams())
	case spec.Stages() > maxStages:
		return refuse("repeat", "the lists and --repeat make over %d stages: shorten them", maxStages)
	case spec.CancelShare > 0 && spec.NoStream:
		return refuse("cancel-share no-stream", "--cancel-share hangs up in mid-answer, which a whole answer has none of: drop it, or --no-stream")
	}
	s.load = p
	return nil
}

func (s *settings) resolveTarget(options Options) (err error) {
	if s.extra, err = target.ParseExtra(s.spec.Extra); err != nil {
		return err
	}
	if s.target, err = s.newTarget(s.given.URL, options); err != nil {
		return err
	}
	if err := s.checkSessionHeader(); err != nil {
		return err
	}
	return s.resolveReplicas(options)
}

func (s *settings) checkSessionHeader() error {
	const key = "session-header"
	taken := []string{"Authorization", "Connection", "Content-Length", "Content-Type", "Host", "Te", "Trailer", "Transfer-Encoding", "X-Api-Key"}
	given, _ := target.ParseHeaders(s.target.Config.Headers) // the target has checked them
	switch name := http.CanonicalHeaderKey(s.spec.SessionHeader); {
	case name == "":
	case !httpguts.ValidHeaderFieldName(name):
		return refuse(key, "--session-header takes only the name of a header, as in X-Session-ID")
	case slices.Contains(taken, name), given[name] != nil:
		return refuse(key, "--session-header %s would replace a header that requests already have: choose another, such as X-Session-ID", name)
	}
	return nil
}

func (s *settings) newTarget(url string, options Options) (*target.Target, error) {
	connection, err := s.given.connection(url)
	if err != nil {
		return nil, err
	}
	connection.Secrets, connection.Dial = append(connection.Secrets, target.ExtraSecrets(s.extra)...), options.Dial
	connection.Secrets = append(connection.Secrets, options.Secrets...)
	if options.apart || s.given.isApart() {
		reason, err := target.Apart(s.extra)
		if err != nil {
			return nil, err
		}
		connection.Untrusted = cmp.Or(connection.Untrusted, reason)
	}
	if options.NoEnvironmentKey {
		connection.Untrusted = "this run takes no key from the environment"
	}
	return target.New(connection)
}

func (s *settings) resolveObjectives() (err error) {
	if s.spec.SLO == "" {
		if s.given.SLOShare != 0 {
			return refuse("slo-share", "--slo-share needs objectives: add --slo")
		}
		return nil
	}
	if s.objectives, err = meter.ParseObjectives(s.spec.SLO); err != nil {
		return refuse("slo", "--slo: %w", err)
	}
	if i := slices.IndexFunc(s.objectives, meter.Objective.NeedsStream); i >= 0 && s.spec.NoStream {
		return refuse("slo no-stream", "--slo: %s cannot be measured with --no-stream; bound e2e instead", s.objectives[i])
	}
	return nil
}

func (s *settings) resolveSearch() error {
	spec, plan := &s.spec, &s.load
	if spec.Mode != Capacity {
		if ignored := slices.Sorted(slices.Values(s.given.setFor("search"))); len(ignored) > 0 {
			s.warn("The config is of a capacity search. bench runs one load, and ignores %s. To search: tokenmeter capacity --config %s",
				strings.Join(ignored, ", "), scrub.ShellWord(spec.file.path))
		}
		return nil
	}
	unit := cmp.Or(spec.By, meter.ByRate)
	if spec.By == "" && plan.Concurrency > 0 && plan.Rate == 0 {
		unit = meter.ByConcurrency
	}
	switch {
	case s.objectives == nil:
		return refuse("slo", "capacity needs objectives, as in --slo 'ttft<500ms,tpot<50ms'")
	case unit != meter.ByRate && unit != meter.ByConcurrency:
		return refuse("by", "unknown --by %q: use rate or concurrency", unit)
	case spec.Stages() > 1:
		return refuse("repeat concurrency rate input-tokens output-tokens", "capacity chooses its own stages: give one value to each flag, and drop --repeat")
	case unit == meter.ByRate && plan.Concurrency > 0, unit == meter.ByConcurrency && plan.Rate > 0:
		return refuse("rate concurrency", "a search is over --rate or over -c, which then gives its first load: drop the other")
	case unit == meter.ByConcurrency && spec.Max != math.Trunc(spec.Max):
		return refuse("max", "--max is a concurrency here: give a whole number")
	case plan.Requests > 0:
		return refuse("requests", "a probe must last for a queue to show: drop -n, or give its length with -d")
	case spec.CancelShare > 1-spec.SLOShare:
		return refuse("slo-share cancel-share", "cancelled requests miss the objectives, so no load could pass: lower --slo-share or --cancel-share")
	}
	s.search = &load.Search{
		Search: meter.Search{Unit: unit, CostPerHour: spec.CostPerHour, AskedPrecision: s.given.Precision},
		Start:  max(plan.Rate, float64(plan.Concurrency)), Max: cmp.Or(spec.Max, 1e6), Precision: spec.Precision, MaxProbes: spec.MaxProbes,
	}
	if unit == meter.ByRate {
		plan.Rate = max(plan.Rate, 1) // each probe has its own
	}
	return nil
}

func (s *settings) resolveMetrics() (err error) {
	switch urls := s.spec.MetricsURLs; {
	case s.spec.MetricsInterval < target.LeastInterval:
		return refuse("metrics-interval", "--metrics-interval must be at least %s", target.LeastInterval)
	case len(urls)+len(s.replicas) >= meter.MaxSources:
		return refuse("metrics-url", "--metrics-url is given %d times, and the limit is %d", len(urls), meter.MaxSources-1-len(s.replicas))
	}
	s.metricsEndpoints, err = target.ParseMetricsURLs("--metrics-url", s.spec.MetricsURLs)
	var namesErr error
	s.metricNames, namesErr = target.MetricNames(s.spec.Engines)
	return errors.Join(config.Invalid(err, "metrics-url"), namesErr)
}
