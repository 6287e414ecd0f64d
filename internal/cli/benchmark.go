package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/count"
	"tokenmeter/internal/engine"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/report"
	"tokenmeter/internal/run"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload"
)

// preflightOutput bounds the answer to an unmeasured first request, in tokens.
const preflightOutput = 16

// A benchmark is one run of bench, from detection to the summary.
type benchmark struct {
	settings
	console console
	folder  *run.Writer

	url      string // fit to print and store
	info     engine.Info
	client   *client.Client
	runner   load.Runner
	stage    meter.Stage
	manifest run.Manifest

	filler       *count.Filler // nil if nothing but the responses counts tokens
	sample       count.Result  // the filler's first count of a prompt
	exactLengths bool
}

func runBenchmark(ctx context.Context, s settings, console console) error {
	b := &benchmark{settings: s, console: console}
	var err error
	if b.runner.Workload, err = workload.NewSynthetic(s.load.Workload); err != nil {
		return usageError(err)
	}
	if b.folder, err = s.result.createFolder(); err != nil {
		return usageError(err)
	}

	b.runner.Watch = transport.StartWatch()
	defer b.runner.Watch.Stop()
	b.access.Transport.Watch = b.runner.Watch
	server := client.NewServer(b.endpoint, b.access)
	defer server.Close()
	b.url = server.Secrets.Hide(b.endpoint.String())

	if err := b.prepare(ctx, server); err != nil {
		b.folder.Discard()
		return cmp.Or(ctx.Err(), err)
	}
	return b.measure(ctx)
}

// prepare finds out what to send, and proves that the server takes it.
func (b *benchmark) prepare(ctx context.Context, server *client.Server) error {
	var err error
	if b.info, err = engine.Detect(ctx, server); err != nil {
		return fmt.Errorf("cannot reach %s: %w", b.url, err)
	}
	if err := b.chooseRequest(server); err != nil {
		return usageError(err)
	}
	b.console.note("%s at %s: %s", cmp.Or(b.info.Title(), "An unknown engine"), b.url, describeRequest(b.stage))
	if err := b.loadChosenTokenizer(ctx); err != nil {
		return err
	}

	b.runner.Budget = &load.Budget{Limit: b.load.MaxTotalTokens}
	preflight := load.Preflight{
		Client: b.client, Workload: b.runner.Workload, Request: b.runner.Request,
		MaxOutput: min(int(b.load.Workload.Output.Mean()), preflightOutput), Budget: b.runner.Budget,
	}
	stop := b.console.noteAfter(3*time.Second, "Waiting for the first answers; the server may be loading its model.")
	// A limit among the extra fields would override the preflight's, and overdraw the budget.
	b.client.Extra = capLimits(b.protocol.Traits(), b.extra, preflight.MaxOutput)
	err = preflight.Run(ctx)
	b.client.Extra = b.extra
	stop()
	if err != nil {
		return b.explainPreflight(err)
	}
	if err := b.settleCounting(ctx, preflight.Answered); err != nil {
		return err
	}

	b.stage.TemplateTokens = b.runner.Workload.Scale().Overhead
	b.runner.Sender, b.runner.Journal, b.runner.MaxConnections = b.client, b.folder, b.maxConnections
	b.runner.Epoch = time.Now()
	return b.describe(preflight.Records)
}

// chooseRequest settles the protocol, the model and the forcing of length.
func (b *benchmark) chooseRequest(server *client.Server) (err error) {
	if b.protocol == nil {
		if b.protocol, err = protocolNamed(cmp.Or(b.info.Protocol, defaultProtocol)); err != nil {
			return err
		}
	}
	traits := b.protocol.Traits()
	spec := b.load.Workload
	if err := b.request.reconcile(b.protocol, b.extra, &b.load.Workload.Output, b.outputGiven); err != nil {
		return err
	}
	if spec != b.load.Workload {
		if b.runner.Workload, err = workload.NewSynthetic(b.load.Workload); err != nil {
			return err
		}
	}
	if pair := b.load.Workload.Input.Mean() + b.load.Workload.Output.Mean(); b.load.MaxTotalTokens > 0 && float64(b.load.MaxTotalTokens) < pair {
		return fmt.Errorf("--max-total-tokens %d is less than one request of %.0f tokens: raise it", b.load.MaxTotalTokens, pair)
	}
	if model := b.extra.Get("model"); model.Exists() && model.Str != b.request.model {
		return errors.New("--extra model would put another name on the results: use -m")
	}
	model, err := chooseModel(b.info, b.request.model, traits.NamesModel)
	if err != nil {
		return err
	}

	b.client = &client.Client{Server: server, Protocol: b.protocol, Extra: b.extra, Timeout: b.request.timeout, KeepText: b.result.saveText}
	if b.request.route != "" {
		b.client.Route = &wire.Route{Path: b.request.route}
	}
	b.runner.Request = wire.Request{
		Model: model, Stream: !b.request.noStream,
		ForceLength: traits.ForceField != "" && b.info.ForcesLength && !b.request.noForceLength,
	}
	b.stage = meter.Stage{
		Model: server.Secrets.Quote(model), Protocol: traits.Name, Stream: b.runner.Request.Stream,
		ForcedLength: b.runner.Request.ForceLength, Objectives: b.objectives,
	}
	if forced := b.extra.Get(traits.ForceField); traits.ForceField != "" && forced.Exists() {
		b.stage.ForcedLength = forced.Bool()
	}
	if b.objectives != nil {
		b.stage.Share = b.result.sloShare
	}
	return nil
}

func describeRequest(stage meter.Stage) string {
	if stage.Model == "" {
		return stage.Protocol
	}
	return fmt.Sprintf("model %s, %s", stage.Model, stage.Protocol)
}

// storedPlan is the plan as the run folder keeps it.
type storedPlan struct {
	load.Plan
	Scale   workload.Scale `json:"calibration"`
	Counter string         `json:"counter,omitzero"`
	Exact   bool           `json:"exact_input_lengths,omitzero"`
	Route   string         `json:"route,omitzero"`
	Extra   []string       `json:"extra,omitzero"`
	Headers []string       `json:"header_names,omitzero"`
	HTTP2   bool           `json:"http2,omitzero"`
	Timeout time.Duration  `json:"timeout_ns"`
}

func (b *benchmark) describe(preflight []meter.Record) error {
	plan := storedPlan{
		Plan: b.load, Scale: b.runner.Workload.Scale(), Route: b.client.Secrets.Hide(b.request.route),
		Headers: slices.Sorted(maps.Keys(b.access.Header)), HTTP2: b.server.http2, Timeout: b.request.timeout,
		Counter: b.counterName(), Exact: b.exactLengths,
	}
	for _, field := range b.request.extra {
		plan.Extra = append(plan.Extra, b.client.Secrets.Hide(field))
	}
	encoded, err := json.Marshal(plan)
	if err != nil {
		return fmt.Errorf("encode the plan: %w", err)
	}
	b.manifest = run.Manifest{
		Format: run.Format, Version: version(), Started: b.runner.Epoch.UTC(), Plan: encoded,
		Target: run.Target{
			URL: b.url, Engine: b.info.Name, EngineVersion: b.info.Version, Simulated: b.info.Simulated,
		},
		Environment: run.Environment{OS: runtime.GOOS, Arch: runtime.GOARCH, CPUs: runtime.NumCPU(), Go: runtime.Version()},
	}
	for i := range preflight {
		b.manifest.Preflight.Add(&preflight[i])
	}
	if err := b.folder.Describe(b.manifest); err != nil {
		return fmt.Errorf("cannot write the run folder: %w; free some room, or name another with --out", err)
	}
	return nil
}

func (b *benchmark) measure(ctx context.Context) error {
	stop := b.console.follow(b.runner.Progress)
	outcome := b.runner.Run(ctx, b.load, b.stage)
	stop()

	result := run.NewResult(b.manifest, outcome.Summary)
	storeErr := b.folder.Close(result)
	if storeErr != nil {
		storeErr = fmt.Errorf("the summary is whole, but the run folder is not: %w", storeErr)
	}
	var printErr error
	if b.result.json {
		printErr = report.JSON(b.console.out, result)
	} else {
		b.console.note("")
		printErr = report.Text(b.console.out, result, styleOf(b.console.out))
		b.console.note("")
	}
	if printErr != nil {
		printErr = fmt.Errorf("cannot print the summary: %w; read it with tokenmeter report", printErr)
	}
	b.console.note("Saved in %s", b.folder.Dir())
	return b.result.judge(&outcome.Summary, outcome.LastError, errors.Join(storeErr, printErr))
}
