package benchmark

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/config"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/predict"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/target/engine"
	"tokenmeter/internal/version"
	"tokenmeter/internal/workload"
)

// The ways in which a balancer may share sessions between replicas.
const roundRobin, sticky = "round-robin", "sticky"

// ErrUnreliable is in the error of [Predict] for a profile whose model failed its tests.
var ErrUnreliable = errors.New("its model failed its own tests, so it predicts nothing")

// A prediction is a bench that sends nothing.
type prediction struct {
	*bench
	dir     string
	from    runfolder.Manifest
	profile *predict.Profile
	fleet   meter.Fleet
	// profiled is the first stage of the profile, which says what the server takes.
	profiled meter.Stage
	// searches says that there are objectives and no load, unless a trace gives one.
	searches bool
}

// Predict returns what [Run] would find on the server that was profiled into dir, and sends nothing. With
// objectives and no load it searches for a capacity. It stores a summary only if the Spec has an Out.
func Predict(ctx context.Context, dir string, spec Spec, options Options) (result *Result, err error) {
	err = withPrediction(ctx, dir, spec, options, func(p *prediction) (err error) {
		if err := p.createFolder(); err != nil {
			return err
		}
		if result, err = p.run(ctx); err != nil {
			p.discardFolder()
		}
		return err
	})
	return result, err
}

func withPrediction(ctx context.Context, dir string, spec Spec, options Options, use func(*prediction) error) error {
	p := &prediction{dir: dir}
	if err := p.open(); err != nil {
		return err
	}
	if err := p.settle(&spec); err != nil {
		return spec.locate(err)
	}
	options.Runs, options.NoEnvironmentKey, options.sendsNothing = "", true, true
	return withBench(ctx, spec, options, func(b *bench) error {
		p.bench = b
		if err := p.prepare(ctx); err != nil {
			return err
		}
		return use(p)
	})
}

func (p *prediction) open() error {
	folder, profile, err := readProfile(p.dir)
	if err != nil {
		return config.Invalid(err)
	}
	if !profile.Reliable {
		return fmt.Errorf("%s: %w. %s Profile the server again when it is quiet, or measure with bench",
			p.dir, ErrUnreliable, scrub.Line(strings.Join(profile.Problems, " ")))
	}
	p.profile, p.from = profile, folder.Manifest
	p.profiled, err = folder.FirstStage()
	return config.Invalid(err)
}

// settle refuses what a model cannot answer, and drops what only says how to reach a server.
func (p *prediction) settle(spec *Spec) error {
	const mostReplicas = 1024
	for _, key := range []string{depthKey, "batch-size", "json-schema", "tools", "no-stream", "no-force-length", "models", againstKey, "repeat"} {
		if len(spec.Get(key)) > 0 {
			return refuse(key, "a profile cannot say what --%s would do: drop it, or measure with bench", key)
		}
	}
	switch {
	case slices.ContainsFunc(spec.Classes, func(c Class) bool { return c.Model != "" }):
		return refuse(classesKey, "a profile is of one model, so a class cannot name another")
	case spec.Routing != "" && spec.Routing != roundRobin && spec.Routing != sticky:
		return refuse("routing", "unknown --routing %.40q: use %s or %s", spec.Routing, roundRobin, sticky)
	case spec.Replicas > mostReplicas:
		return refuse("replicas", "--replicas is at most %d", mostReplicas)
	case spec.Replicas > 0 && spec.TargetRate > 0:
		return refuse("replicas target-rate", "--target-rate finds the number of replicas: drop --replicas, or give it with --rate")
	case spec.TargetRate > 0 && len(spec.Rate)+len(spec.Concurrency) > 0:
		return refuse("target-rate rate concurrency", "--target-rate is the load to size a fleet for: drop --rate and -c")
	case spec.TargetRate > 0 && spec.SLO == "":
		return refuse("slo", "--target-rate needs objectives, as in --slo 'ttft<500ms,tpot<50ms'")
	}
	p.fleet = meter.Fleet{Replicas: max(spec.Replicas, 1), Sticky: spec.Routing == sticky}
	p.searches = spec.SLO != "" && len(spec.Rate)+len(spec.Concurrency) == 0 && spec.Requests == 0
	// A trace is a load too, but only the dataset can tell that it is one.
	mayReplay := spec.Dataset != "" && len(spec.setFor("search")) == 0 && spec.Arrival == "" && spec.Burstiness == 0
	if spec.Mode = Bench; p.searches && !mayReplay {
		spec.Mode = Capacity
	}
	for _, key := range slices.Concat(profileKeys(), []string{replicasKey, "replica-header", "workers", "kubernetes"}) {
		kept := []string{"max", "seed", labelKey, "gpu-count", "cost-per-hour", "tokenizer", "out", "strict", "json"}
		if f, _ := fieldOf(spec, key); !slices.Contains(kept, key) {
			f.value.SetZero()
		}
	}
	spec.URL = "localhost" // nothing is sent
	return nil
}

// prepare fits the workload to the server, as far as the profile knows it.
func (p *prediction) prepare(ctx context.Context) error {
	if p.searches && p.search == nil && !p.load.Replays() {
		p.spec.Mode, p.load.Requests = Capacity, 0
		if err := p.resolveSearch(); err != nil {
			return err
		}
		p.searchSessions()
	}
	profiled := &p.profiled
	p.info, p.models = engine.Info{ContextLength: profiled.ContextLength}, []string{""}
	p.stage = meter.Stage{
		Model: profiled.Model, Protocol: profiled.Protocol, Call: profiled.Call, ContextLength: profiled.ContextLength,
		TemplateTokens: profiled.TemplateTokens, ForcedLength: true, Objectives: p.objectives,
	}
	if err := p.fitToServer(); err != nil {
		return err
	}
	p.announceFit()
	p.runner.Workload.SetScale(workload.Scale{PerUnit: 1, Overhead: profiled.TemplateTokens})
	if p.stage.Population = p.describeSessions(); p.objectives != nil {
		p.stage.Share = p.spec.SLOShare
	}
	p.mix = p.runner.Workload
	return p.checkContext(ctx)
}

func (p *prediction) run(ctx context.Context) (result *Result, err error) {
	if p.search != nil {
		err = p.searchCapacity(ctx)
	} else {
		err = p.sweep(ctx)
	}
	if err != nil {
		return nil, err
	}
	if err := p.describe(); err != nil {
		return nil, err
	}
	result = &Result{Result: runfolder.NewResult(p.manifest, p.stages...)}
	return result, p.closeFolder(result)
}

func (p *prediction) sweep(ctx context.Context) error {
	for i, next := range p.spec.steps(p.load) {
		q, err := p.question(next.plan, i)
		if err != nil {
			return err
		}
		q.Stage.Point = next.point
		summary, err := p.profile.Predict(ctx, q)
		if err != nil {
			return err
		}
		p.stages = append(p.stages, summary)
	}
	return nil
}

func (p *prediction) question(plan load.Plan, index int) (predict.Question, error) {
	mix, err := p.mix.With(plan.Workload, 0)
	q := predict.Question{Plan: plan.WithDefaults(), Workload: mix, Fleet: p.fleet, Stage: p.stage}
	q.Stage.Index = index
	return q, config.Invalid(err, "input-tokens")
}

// describe makes the manifest. The costs and GPUs that were given, now or with the profile, are of one replica.
func (p *prediction) describe() error {
	plan, err := json.Marshal(storedPlan{Plan: p.storedLoad(), Scale: p.mix.Scale()})
	if err != nil {
		return fmt.Errorf("encode the plan: %w", err)
	}
	asked := p.given
	asked.Mode = predicting
	recipe := asked.recipe(p.target.Secrets)
	recipe.urls = []argument{{shown: config.PathFrom(".", p.dir)}}
	p.manifest = runfolder.Manifest{
		Format: runfolder.Format, Version: version.String(), Started: time.Now().UTC(), Plan: plan, Target: p.from.Target,
		Command: recipe.commandLine(), Labels: p.labels,
		GPUCount: p.fleet.Replicas * cmp.Or(p.spec.GPUCount, p.from.GPUCount), CostPerHour: float64(p.fleet.Replicas) * cmp.Or(p.spec.CostPerHour, p.from.CostPerHour),
		Prediction:  &runfolder.Prediction{Profiled: p.from.Started, Replicas: p.fleet.Replicas, Routing: cmp.Or(p.spec.Routing, roundRobin)},
		Environment: environment(),
	}
	if p.search != nil {
		p.manifest.Search = &p.search.Search
		p.search.CostPerHour = p.manifest.CostPerHour
	}
	if p.folder == nil {
		return nil
	}
	return p.folder.Describe(p.manifest)
}
