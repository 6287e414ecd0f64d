package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/count"
	"tokenmeter/internal/engine"
	"tokenmeter/internal/fleet"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/report"
	"tokenmeter/internal/run"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/workload"
)

// preflightOutput bounds the answer to an unmeasured first request, in tokens.
const preflightOutput = 16

// A benchmark is one run of bench, from detection to the summary.
type benchmark struct {
	settings
	console console
	folder  *run.Writer

	target   *client.Server
	url      string // fit to print and store
	info     engine.Info
	models   []string // the first is that of requests whose class names none
	client   *client.Client
	runner   load.Runner
	stage    meter.Stage
	manifest run.Manifest
	forcing  forcing

	filler       *count.Filler // nil if nothing but the responses counts tokens
	sample       count.Result  // the filler's first count of a prompt
	exactLengths bool
	rulerOffset  *int // set if the filler cuts prompts to length

	fleet       *fleet.Fleet // nil if this process sends the load
	description []byte       // of the model, if the protocol was built from one
}

func runBenchmark(ctx context.Context, s settings, console console) error {
	b := &benchmark{settings: s, console: console}
	var err error
	if b.runner.Workload, err = workload.NewMix(s.load.Workload); err != nil {
		return usageError(err)
	}
	shortest := slices.MinFunc(s.plan.sweep.input.orElse(s.load.Workload.Input), byMean)
	if _, err := b.runner.Workload.With(workload.Spec{Input: shortest, Output: s.load.Workload.Output}, 0); err != nil {
		return usageError(err)
	}
	b.runner.Watch = transport.StartWatch()
	defer b.runner.Watch.Stop()
	b.access.Transport.Watch = b.runner.Watch

	if s.request.dryRun && s.placement.pods != nil {
		return b.printManifests()
	} else if s.request.dryRun {
		defer b.openTarget()()
		return b.dryRun(ctx)
	}
	if b.folder, err = s.result.createFolder(); err != nil {
		return usageError(err)
	}
	release, err := b.hireWorkers(ctx)
	defer release()
	if err == nil {
		defer b.openTarget()()
		err = b.prepare(ctx)
	}
	if err != nil && b.fleet != nil {
		err = cmp.Or(b.fleet.Lost(ctx), err) // else the server would get the blame
	}
	if err != nil {
		b.folder.Discard()
		return cmp.Or(ctx.Err(), err)
	}
	defer b.findMetrics(ctx)()
	return b.measure(ctx)
}

func (b *benchmark) openTarget() (release func()) {
	b.target = client.NewServer(b.endpoint, b.access)
	b.url = b.target.Secrets.Hide(b.endpoint.String())
	return b.target.Close
}

func (b *benchmark) detect(ctx context.Context) (err error) {
	if b.info, err = engine.Detect(ctx, b.target); err != nil {
		return fmt.Errorf("cannot reach %s: %w", b.url, err)
	}
	return nil
}

// choose finds out what to send, short of sending it.
func (b *benchmark) choose(ctx context.Context) error {
	protocol, err := b.bestProtocol()
	if err != nil {
		return err
	}
	if err := b.chooseRequest(ctx, protocol); err != nil {
		return err
	}
	b.announce()
	return b.loadChosenTokenizer(ctx)
}

// dryRun prints the first request. It needs no server if the command line says enough.
func (b *benchmark) dryRun(ctx context.Context) error {
	if err := b.detect(ctx); err != nil {
		if ctx.Err() != nil || len(b.candidates) == 0 || b.model == "" {
			return fmt.Errorf("%w\nTo see a request without the server, give --protocol and -m", err)
		}
		b.console.note("Going on without detection: %s", err)
	}
	if err := b.choose(ctx); err != nil {
		return err
	}
	if err := b.settleCounting(ctx, nil); err != nil {
		return err
	}
	preview, err := b.preview(ctx)
	if err != nil {
		return err
	}
	b.console.note("No load was sent. A run first fits the prompts' length to the server's counts, so this prompt may grow or shrink.")
	if b.forcing.toTry {
		b.console.note("It also tries %s, and sends that if the server takes it.", b.client.Protocol.Traits().ForceField)
	}
	if preview.Decoded {
		b.console.note("The body is binary, and is shown decoded.")
	}
	if b.result.json {
		return report.Request(preview).JSON(b.console.out)
	}
	b.console.note("")
	return report.Request(preview).Text(b.console.out)
}

func (b *benchmark) preview(ctx context.Context) (client.Preview, error) {
	req, err := b.firstRequest()
	if err != nil {
		return client.Preview{}, err
	}
	return b.client.Preview(ctx, req)
}

// prepare finds out what to send, and proves that the server takes it.
func (b *benchmark) prepare(ctx context.Context) error {
	if err := b.detect(ctx); err != nil {
		return err
	}
	if err := b.choose(ctx); err != nil {
		return err
	}
	b.runner.Budget = &load.Budget{Limit: b.load.MaxTotalTokens}
	preflight, err := b.preflight(ctx)
	if b.guessedMissingRoute(err) {
		preflight, err = b.fallBack(ctx, preflight)
	}
	if err != nil {
		if preflight != nil && preflight.Request.Model != b.runner.Request.Model {
			b.model = preflight.Request.Model
		}
		return b.explainPreflight(err)
	}
	if err := b.tryForcing(ctx, preflight); err != nil {
		return err
	}
	if err := b.settleCounting(ctx, preflight.Answered); err != nil {
		return err
	}

	// The preflight has loaded the model, and may have changed the call.
	b.info.Refresh(ctx, b.target)
	if err := b.describeStage(); err != nil {
		return err
	}
	if err := b.checkContext(ctx); err != nil {
		return err
	}
	b.runner.Pace, b.runner.Canary, b.runner.Cooldown = load.NewPace(preflight.Answered), b.client, b.plan.cooldown
	if err := b.forecast(); err != nil {
		return err
	}
	b.runner.Sender, b.runner.Journal, b.runner.MaxConnections = b.client, b.folder, b.maxConnections
	b.runner.Epoch = time.Now()
	if b.fleet != nil {
		if err := b.equipWorkers(ctx, preflight.Records); err != nil {
			return err
		}
	}
	return b.storeManifest(preflight.Records)
}

func (b *benchmark) preflight(ctx context.Context) (*load.Preflight, error) {
	preflight := &load.Preflight{Client: b.client, Workload: b.runner.Workload, Request: b.runner.Request, Budget: b.runner.Budget}
	preflight.Waits = func(wait time.Duration) {
		b.console.note("The server asks for a pause of %s (Retry-After); waiting.", wait)
	}
	if b.stage.BatchSize == 0 {
		// Its pace must serve the longest answers of the run.
		longest := slices.MaxFunc(b.plan.sweep.output.orElse(b.load.Workload.Output), byMean)
		preflight.MaxOutput = min(int(max(longest.Mean(), b.runner.Workload.Typical().Output)), preflightOutput)
	}
	defer b.console.noteAfter(3*time.Second, "Waiting for the first answers; the server may be loading its model.")()
	// A limit among the extra fields would override the preflight's, and overdraw the budget.
	b.client.Extra = capLimits(b.client.Protocol.Traits(), b.extra, preflight.MaxOutput)
	defer func() { b.client.Extra = b.extra }()
	return preflight, preflight.Run(ctx)
}

// guessedMissingRoute reports whether detection chose an engine's own route and the
// server lacks it, as a gateway in front of the engine may.
func (b *benchmark) guessedMissingRoute(err error) bool {
	refusal, ok := errors.AsType[*load.RefusalError](err)
	guessed := len(b.candidates) == 0 && b.request.route == "" && b.stage.Protocol != defaultProtocol && !isGRPC(b.client.Protocol)
	return ok && guessed && refusal.Record.Status == http.StatusNotFound && !mentions(&refusal.Record, "model")
}

// fallBack tries the protocol that most servers speak, after a preflight in another.
func (b *benchmark) fallBack(ctx context.Context, failed *load.Preflight) (*load.Preflight, error) {
	b.console.note("The server does not answer %s; trying %s.", b.stage.Call, defaultProtocol)
	protocol, err := protocolNamed(defaultProtocol)
	if err != nil {
		return nil, err
	}
	b.candidates = append(b.candidates, protocol)
	if err := b.choose(ctx); err != nil {
		return nil, err
	}
	preflight, err := b.preflight(ctx)
	preflight.Records = append(failed.Records, preflight.Records...)
	return preflight, err
}
