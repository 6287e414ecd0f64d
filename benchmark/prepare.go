package benchmark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/load"
	"tokenmeter/internal/report"
	"tokenmeter/internal/target"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/workload"
)

// preflightOutput bounds the answer to an unmeasured first request, in tokens.
const preflightOutput = 16

// connect opens each Target anew, now that it is known how the server is reached and watched.
func (b *bench) connect() (err error) {
	b.runner.Watch = transport.StartWatch()
	b.onClose(b.runner.Watch.Stop)
	for _, r := range b.replicas {
		if r.target, err = b.reopen(r.target.Config); err != nil {
			return err
		}
	}
	b.target, err = b.reopen(b.target.Config)
	return err
}

func (b *bench) reopen(connection target.Config) (*target.Target, error) {
	connection.Watch = b.runner.Watch
	if b.fleet != nil {
		connection.Dial, connection.Direct = b.fleet.Dial, true // this machine may not reach the server
	}
	opened, err := target.New(connection)
	if err == nil {
		b.onClose(opened.Close)
	}
	return opened, err
}

// choose finds out what to send, short of sending it.
func (b *bench) choose(ctx context.Context) error {
	protocol, err := target.ProtocolNamed(b.target.BestProtocol(b.info))
	if err != nil {
		return err
	}
	if err := b.chooseRequest(ctx, protocol); err != nil {
		return err
	}
	b.announce()
	return b.loadChosenTokenizer(ctx)
}

// writeFirstRequest needs no server if the Spec says enough.
func (b *bench) writeFirstRequest(ctx context.Context, w io.Writer) (err error) {
	if err := b.connect(); err != nil {
		return err
	}
	if b.info, err = b.target.Detect(ctx); err != nil {
		if ctx.Err() != nil || len(b.target.Candidates) == 0 || b.target.Model == "" {
			return fmt.Errorf("%w\nTo see a request without the server, give --protocol and -m", err)
		}
		b.note("Going on without detection: %s", err)
	}
	if err := b.choose(ctx); err != nil {
		return err
	}
	if err := b.settleCounting(ctx, nil); err != nil {
		return err
	}
	preview, err := b.preview()
	if err != nil {
		return err
	}
	b.note("No load was sent. A run first fits the prompts' length to the server's counts, so this prompt may grow or shrink.")
	if b.forcing.toTry {
		b.note("It also tries %s, and sends that if the server takes it.", b.client.Protocol.Traits().ForceField)
	}
	if preview.Decoded {
		b.note("The body is binary, and is shown decoded.")
	}
	if b.spec.JSON {
		return report.Request(preview).JSON(w)
	}
	b.note("")
	return report.Request(preview).Text(w)
}

func (b *bench) preview() (client.Preview, error) {
	req, err := b.firstRequest()
	if err != nil {
		return client.Preview{}, err
	}
	return b.client.Preview(req)
}

// prepare does all that comes before the first stage.
func (b *bench) prepare(ctx context.Context) error {
	if err := b.startWorkers(ctx); err != nil {
		return err
	}
	err := b.settleRequest(ctx)
	if err != nil && b.fleet != nil {
		return cmp.Or(b.fleet.Lost(ctx), err) // else the server would get the blame
	}
	return err
}

// saltRows keeps a dataset from finding an earlier run of itself in a cache whose hits no verdict would see.
func (b *bench) saltRows(answered []load.Answer) {
	mix := b.runner.Workload
	hasText := slices.ContainsFunc(mix.Classes(), func(c workload.Class) bool { return c.Rows != nil && !c.Info.LengthsOnly })
	reported := slices.ContainsFunc(answered, func(a load.Answer) bool { return a.Record.Cached.Known() })
	scraped := len(b.metricsEndpoints) > 0 || b.info.MetricsPath != "" && !b.spec.NoMetrics
	if !hasText || reported || scraped && b.info.CountsHits || b.spec.Salt != "" || b.load.Workload.Batch > 0 {
		return
	}
	scale := mix.Scale()
	scale.SaltsRows = true
	mix.SetScale(scale)
	b.note("The server does not report cache hits, so three words go before each row, to keep it apart from an earlier run's. --salt sends rows unchanged.")
}

// settleRequest finds out what to send, and proves that the server takes it.
func (b *bench) settleRequest(ctx context.Context) (err error) {
	if err := b.connect(); err != nil {
		return err
	}
	if err := b.await(ctx); err != nil {
		return err
	}
	if b.info, err = b.target.Detect(ctx); err != nil {
		return err
	}
	if err := b.choose(ctx); err != nil {
		return err
	}
	if err := b.detectReplicas(ctx); err != nil {
		return err
	}
	b.runner.Budget = &load.Budget{Limit: b.load.MaxTotalTokens}
	b.runner.Budget.Spend(b.waitedTokens())
	preflight, err := b.preflight(ctx)
	if b.guessedMissingRoute(err) {
		preflight, err = b.fallBack(ctx, preflight)
	}
	if err != nil {
		if preflight != nil && preflight.Request.Model != b.runner.Request.Model {
			b.target.Model = preflight.Request.Model
		}
		return b.explainPreflight(err)
	}
	if b.runner.Workload.Scale().Framing.NoTools {
		b.note("The server refuses the results of tools, or its template leaves them out, so they are sent as the user's messages.")
	}
	if err := b.tryForcing(ctx, preflight); err != nil {
		return err
	}
	if err := b.settleCounting(ctx, preflight.Answered); err != nil {
		return err
	}
	ofReplicas, err := b.joinReplicas(ctx, preflight)
	if err != nil {
		return err
	}

	b.saltRows(preflight.Answered)

	// The preflight has loaded the model, and may have changed the call.
	b.info.Refresh(ctx, b.target.Server)
	b.serverSettings = b.info.ReadSettings(ctx, b.target.Server, b.runner.Request.Model)
	b.compareSettings()
	b.checkDemand()
	if err := b.describeStage(); err != nil {
		return err
	}
	if err := b.checkContext(ctx); err != nil {
		return err
	}
	b.runner.Pace, b.runner.Canary, b.runner.Cooldown = load.NewPace(preflight.Answered), b.client, b.spec.Cooldown
	if err := b.forecast(); err != nil {
		return err
	}
	b.runner.Sender, b.runner.Epoch = b.client, time.Now()
	if b.fleet != nil {
		if err := b.assignWorkers(ctx, preflight.Records); err != nil {
			return err
		}
	}
	return b.storeManifest(slices.Concat(b.waited, preflight.Records, ofReplicas))
}

func (b *bench) preflight(ctx context.Context) (*load.Preflight, error) {
	preflight := &load.Preflight{Client: b.client, Workload: b.runner.Workload, Request: b.runner.Request, Budget: b.runner.Budget}
	preflight.Waits = func(wait time.Duration) {
		b.note("The server asks for a pause of %s (Retry-After); waiting.", wait)
	}
	if b.stage.BatchSize == 0 {
		// Its pace must serve the longest answers of the run.
		longest := slices.MaxFunc(listOr(b.spec.OutputTokens, b.load.Workload.Output), byMean)
		preflight.MaxOutput = min(int(max(longest.Mean(), b.runner.Workload.Typical().Output)), preflightOutput)
	}
	defer b.noteAfter(3*time.Second, "Waiting for the first answers; the server may be loading its model.")()
	// A limit among the extra fields would override the preflight's, and overdraw the budget.
	b.client.Extra = capLimits(b.client.Protocol.Traits(), b.extra, preflight.MaxOutput)
	defer func() { b.client.Extra = b.extra }()
	return preflight, preflight.Run(ctx)
}

// guessedMissingRoute reports whether detection chose an engine's own route and the
// server lacks it, as a gateway in front of the engine may.
func (b *bench) guessedMissingRoute(err error) bool {
	refusal, ok := errors.AsType[*load.RefusalError](err)
	guessed := len(b.target.Candidates) == 0 && b.spec.Route == "" && b.stage.Protocol != target.DefaultProtocol && !target.IsGRPC(b.client.Protocol)
	return ok && guessed && refusal.Record.Status == http.StatusNotFound && !refusal.Record.Mentions("model")
}

// fallBack tries the protocol that most servers speak, after a preflight in another.
func (b *bench) fallBack(ctx context.Context, failed *load.Preflight) (*load.Preflight, error) {
	b.note("The server does not answer %s; trying %s.", b.stage.Call, target.DefaultProtocol)
	protocol, err := target.ProtocolNamed(target.DefaultProtocol)
	if err != nil {
		return nil, err
	}
	b.target.Candidates = append(b.target.Candidates, protocol)
	if err := b.choose(ctx); err != nil {
		return nil, err
	}
	preflight, err := b.preflight(ctx)
	preflight.Records = append(failed.Records, preflight.Records...)
	return preflight, err
}
