package benchmark

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/predict"
	"tokenmeter/internal/report"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/view"
)

// A Profiled is what [Profile] learned of a server: its limits, a model of it, and how that did in
// its tests. Its JSON is what the command prints with --json.
type Profiled struct {
	*predict.Profile
	// Dir is the run folder, if one was made. [Predict] reads it.
	Dir string `json:"-"`

	run runfolder.Result
}

// WriteText writes the summary that the command prints, without colour.
func (p *Profiled) WriteText(w io.Writer) error { return view.Text(w, view.Style{}, p.Section()) }

// Section returns that summary, for any layout.
func (p *Profiled) Section() view.Section { return report.Profile(p.Profile, p.run) }

// Suite returns what --junit writes. Unless it is strict, a model that is not reliable is skipped and does not fail.
func (p *Profiled) Suite(strict bool) view.Suite {
	return report.ProfileSuite(p.Profile, p.run, strict)
}

// SaveHTML adds report.html to the run folder, and returns its path.
func (p *Profiled) SaveHTML() (string, error) { return (&Result{Result: p.run, Dir: p.Dir}).SaveHTML() }

// profileKeys are those of a Spec that a profile heeds. It chooses its own loads.
func profileKeys() []string {
	return []string{
		urlKey, "model", "protocol", "wait", "max-total-tokens", "max", "corpus", "seed", "salt", labelKey, "gpu-count", "cost-per-hour",
		"no-force-length", extraKey, "route", "timeout", "tokenizer", "metrics-url", "no-metrics", "metrics-interval", "gpus",
		apiKeyKey, headerKey, "ca-cert", "insecure", "http2", "out", "strict", "json",
	}
}

// Profile sends a server a few minutes of designed load, fits a model to the time of each token, and tests
// that on further loads. Of the Spec it takes only how to reach the server, so one from a config file will do.
//
// A model that fails its tests is no error: it is not Reliable. A server that gives no model is one.
func Profile(ctx context.Context, spec Spec, options Options) (profiled *Profiled, err error) {
	if len(spec.ReplicaURLs) > 0 {
		return nil, spec.locate(refuse(replicasKey, "a profile is of one replica: give one URL, and then --replicas to predict"))
	}
	for f := range fieldsOf(&spec) {
		if !slices.Contains(profileKeys(), f.key) {
			f.value.SetZero()
		}
	}
	// The preflight must fit the shortest context that a server may have.
	spec.Mode, spec.ThinkTimes, spec.OutputTokens = Bench, nil, []Length{Fixed(preflightOutput)}
	mostStreams := spec.Max
	spec.Max = 0 // bench would warn that it is for a search
	err = withBench(ctx, spec, options, func(b *bench) error {
		b.profiles, b.spec.Max = true, mostStreams
		if err = b.getReady(ctx); err == nil {
			profiled, err = b.profile(ctx)
		}
		return err
	})
	if profiled == nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return profiled, err
}

func (b *bench) profile(ctx context.Context) (*Profiled, error) {
	// Enough to pass the batch limit of 1,024 that large GPUs have.
	const mostStreams = 1280
	defer b.spaceOutCollections()()
	if b.options.TuneProcess {
		transport.RaiseFileLimit(mostStreams)
	}
	b.runner.MaxConnections, _ = transport.CheckRoom(1) // that there is room for one is known
	journal := b.keepRecords()
	design := predict.Design{
		Known: b.knownLimits(), Pace: b.runner.Pace, Context: b.stage.ContextLength, Budget: b.runner.Budget, Note: b.note,
		MostStreams: max(min(int(cmp.Or(b.spec.Max, mostStreams)), b.runner.MaxConnections), 1),
	}
	design.Send = func(name string, plan load.Plan) (*meter.Summary, []meter.Record, error) {
		began := time.Now()
		plan.Workload.Seed, plan.MaxTotalTokens = b.load.Workload.Seed, b.runner.Budget.Limit
		if err := cmp.Or(b.runStep(ctx, step{plan: plan}), ctx.Err()); err != nil {
			return nil, nil, err
		}
		summary := &b.stages[len(b.stages)-1]
		b.note("%2d. %s: %s in %.0f s", len(b.stages), name, view.Plural(summary.Requests.Sent, "request"), time.Since(began).Seconds())
		return summary, journal.take(), nil
	}
	profile, err := design.Run()
	result := &Result{Result: runfolder.NewResult(b.manifest, b.stages...)}
	if err == nil && b.folder != nil {
		err = b.folder.SaveProfile(profile)
	}
	if err = errors.Join(err, b.closeFolder(result)); profile == nil {
		return nil, err
	}
	return &Profiled{profile, result.Dir, result.Result}, err
}

// knownLimits are those that the engine shows. With data parallelism they are of one engine among several.
func (b *bench) knownLimits() predict.Known {
	limit := func(name string) int {
		n, _ := strconv.Atoi(b.serverSettings[name]) // one that is not shown is not known
		return min(max(n, 0), 1<<30)
	}
	return predict.Known{MaxBatch: limit("max_batch"), TokenBudget: limit("token_budget"), KVTokens: limit("kv_tokens"), Slots: b.info.HasSlots()}
}

// A recorder is a journal that also keeps the records of the stage under way.
type recorder struct {
	load.Journal
	records []meter.Record
	off     bool
}

func (b *bench) keepRecords() *recorder {
	r := &recorder{Journal: b.runner.Journal}
	b.runner.Journal = r
	return r
}

// Record is never called twice at once.
func (r *recorder) Record(record *meter.Record) {
	// The first are enough for a fit, and a search of a large server has millions.
	const most = 4000
	if r.Journal.Record(record); !r.off && len(r.records) < most {
		kept := *record
		kept.Prompt, kept.Answer = "", ""
		r.records = append(r.records, kept)
	}
}

func (r *recorder) take() (records []meter.Record) {
	records, r.records = r.records, nil
	return records
}
