// Package benchmark loads an LLM server, and reports its throughput, its latencies and whether they
// can be trusted. A benchmark is a value and a function: [Run] takes a [Spec] and gives a [Result].
// The tokenmeter command, its config files and its web page all go through it.
package benchmark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/config"
	"tokenmeter/internal/count"
	"tokenmeter/internal/fleet"
	"tokenmeter/internal/hub"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/predict"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/target"
	"tokenmeter/internal/target/engine"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/workload"
	"tokenmeter/internal/workload/dataset"
)

// Options say how a run fits into the program around it. With the zero value, it tells of nothing,
// changes nothing in the process, and stores nothing unless the Spec has an Out.
type Options struct {
	// Runs is where a run folder is made, named for the time, if the Spec names none.
	Runs string

	// Note is told what the run finds and chooses, a line at a time. It is never called twice at once.
	Note func(line string)
	// Follow is called as each stage begins, and stop as it ends. In between, any goroutine may call progress.
	Follow func(progress func() Progress) (stop func())
	// Download is told how the download of a tokenizer or a dataset is going.
	Download func(Download)

	// Stdin is what the dataset "-" reads.
	Stdin io.Reader
	// Dial replaces the network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Secrets are masked beside those of the Spec, wherever the server repeats them.
	Secrets []string
	// NoEnvironmentKey keeps OPENAI_API_KEY and its like from the server, as is right where someone else chose the URL.
	NoEnvironmentKey bool
	// TuneProcess lets the run raise the limit on open files, and space out garbage collections while it lasts.
	// Loads of thousands of streams need that.
	TuneProcess bool

	sendsNothing bool
	// apart is for a baseline that is on another host than its rival.
	apart bool
}

// Progress is a view of the stage under way.
type Progress = load.Progress

// A Download is how far a file has come.
type Download = hub.Progress

// Run finds out what the server speaks, sends the Spec's load, and sums it up. Ending ctx interrupts it.
//
// The Result is nil if no stage began. Otherwise it holds what was measured, even beside an error,
// such as that of a server which went down. A run that was interrupted, is not trustworthy or missed
// its objectives is no error: the Result says so.
func Run(ctx context.Context, spec Spec, options Options) (*Result, error) {
	var result *Result
	err := withBench(ctx, spec, options, func(b *bench) (err error) {
		if b.spec.Against != "" {
			result, err = b.runAgainst(ctx)
		} else if err = b.getReady(ctx); err == nil {
			result, err = b.measure(ctx)
		}
		return err
	})
	if result == nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return result, err
}

// getReady does all that comes before the first stage. If that fails, it leaves no folder.
func (b *bench) getReady(ctx context.Context) error {
	if err := b.createFolder(); err != nil {
		return err
	}
	if err := b.prepare(ctx); err != nil {
		b.discardFolder()
		return err
	}
	b.findMetrics(ctx)
	return nil
}

// DryRun writes the first request that [Run] would send, with its secrets masked, and sends no load.
// For a run in Kubernetes it writes the manifests instead.
func DryRun(ctx context.Context, spec Spec, options Options, w io.Writer) error {
	return withBench(ctx, spec, options, func(b *bench) error {
		if b.placement.pods != nil {
			return b.writeManifests(w)
		}
		return b.writeFirstRequest(ctx, w)
	})
}

// A bench is one run, from detection to the summary.
type bench struct {
	*settings
	options Options
	noting  sync.Mutex
	closers []func()

	tokenizers *target.Tokenizers
	datasets   []*dataset.Set
	structure  structure
	folder     *runfolder.Writer // nil if nothing is stored

	info     engine.Info
	models   []string // the first is that of requests whose class names none
	client   *client.Client
	runner   load.Runner
	stage    meter.Stage
	manifest runfolder.Manifest
	forcing  forcing
	profiles bool

	serverSettings map[string]string
	waited         []meter.Record // the requests of --wait on which the server may have worked

	unfitted workload.Profile // set if the workload was fitted to the server's context
	longest  int              // the tokens that a request may need, before that

	counter      *count.Counter // nil if nothing but the responses counts tokens
	sample       count.Result   // the counter's first count of a prompt
	exactLengths bool
	countOffset  *int // set if the counter cuts prompts to length

	fleet       *fleet.Fleet // nil if this process sends the load
	description []byte       // of the model, if the protocol was built from one

	// These are for a search. The model is that of a profile.
	model    *predict.Model
	guide    *predict.Guide
	recorder *recorder

	stages        []meter.Summary // those that have been run
	lastError     string          // of the latest request that failed
	conversations int             // how many the stages have begun
	mix           *workload.Mix   // as calibrated; each stage's is made from it
}

// withBench opens all that a Spec names but its server, for as long as use runs.
func withBench(ctx context.Context, spec Spec, options Options, use func(*bench) error) error {
	resolved, err := spec.resolve(options)
	if err != nil {
		return spec.locate(err)
	}
	b := &bench{settings: resolved, options: options}
	defer b.close()
	for _, warning := range b.warnings {
		b.note("%s", warning)
	}
	if err = b.open(ctx); err == nil {
		err = use(b)
	}
	return spec.locate(err)
}

func (b *bench) open(ctx context.Context) (err error) {
	downloads := hub.Options{Progress: b.options.Download, KeepFiles: b.placement.size() > 0}
	if b.tokenizers, err = target.NewTokenizers(b.spec.Tokenizer, b.spec.ModelSettings, downloads); err != nil {
		return err
	}
	b.onClose(b.tokenizers.Close)
	if err := cmp.Or(b.openProfile(), b.openStructure()); err != nil {
		return err
	}
	if err := b.openDatasets(ctx); err != nil {
		if _, isInvalid := errors.AsType[*Error](err); isInvalid || ctx.Err() != nil || hub.Unreachable(err) {
			return err
		}
		return config.Invalid(err, "dataset", classesKey)
	}
	if b.runner.Workload, err = workload.NewMix(b.load.Workload); err == nil {
		_, err = b.runner.Workload.With(workload.Spec{Input: b.spec.shortestInput(), Output: b.load.Workload.Output}, 0)
	}
	if err != nil {
		return config.Invalid(err, "corpus", "prefix-tokens", "prefix-share", "input-tokens")
	}
	b.searchSessions()
	return b.makeRoom()
}

// searchSessions has a search over long sessions go by concurrency, unless the Spec speaks of a rate. At a rate,
// each probe would have to outlast the sessions.
func (b *bench) searchSessions() {
	given := &b.given
	ofARate := given.By != "" || len(given.Rate) > 0 || given.Arrival != "" || given.Burstiness != 0 || b.spec.Max != math.Trunc(b.spec.Max)
	if b.search != nil && !ofARate && b.search.Demand == nil && !b.load.Replays() && b.runner.Workload.Typical().Long {
		b.search.Unit, b.load.Rate = meter.ByConcurrency, 0
	}
	if b.search != nil && given.Precision == 0 && b.runner.Workload.Typical().Long {
		b.search.Precision = load.SessionPrecision
	}
}

// makeRoom makes sure that our own limit on connections is never taken for the server's.
func (b *bench) makeRoom() (err error) {
	const mostStreams = 10_000 // that a search asks of one process
	if b.options.sendsNothing {
		return nil
	}
	searchesStreams := b.search != nil && b.search.Unit == meter.ByConcurrency
	if workers := b.placement.size(); workers > 0 {
		if searchesStreams {
			b.search.Max = min(b.search.Max, float64(workers*mostStreams))
		}
		return nil
	}
	wanted := b.spec.mostStreams()
	if searchesStreams {
		wanted = max(wanted, mostStreams)
	}
	if b.options.TuneProcess {
		transport.RaiseFileLimit(wanted)
	}
	b.runner.MaxConnections, err = transport.CheckRoom(b.spec.mostStreams())
	if searchesStreams {
		b.search.Max = min(b.search.Max, float64(b.runner.MaxConnections))
	}
	return config.Invalid(err, "concurrency")
}

func (b *bench) onClose(release func()) { b.closers = append(b.closers, release) }

func (b *bench) close() {
	for _, release := range slices.Backward(b.closers) {
		release()
	}
}

func (b *bench) note(format string, args ...any) {
	if b.options.Note == nil {
		return
	}
	b.noting.Lock()
	defer b.noting.Unlock()
	b.options.Note(fmt.Sprintf(format, args...))
}

// noteAfter gives a note unless stop is called first.
func (b *bench) noteAfter(delay time.Duration, text string) (stop func()) {
	given := make(chan struct{})
	timer := time.AfterFunc(delay, func() {
		b.note("%s", text)
		close(given)
	})
	return func() {
		if !timer.Stop() {
			<-given
		}
	}
}
