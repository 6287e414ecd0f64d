package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload"
)

const configTimeout = 15 * time.Second

// bestProtocol returns the one that the command line points to, or else detection.
func (b *benchmark) bestProtocol() (wire.Protocol, error) {
	if len(b.candidates) == 0 {
		return protocolNamed(cmp.Or(b.info.Protocol, defaultProtocol))
	}
	return b.candidates[max(indexOfProtocol(b.candidates, b.info.Native), 0)], nil
}

// chooseRequest settles all that a request holds but its prompt.
func (b *benchmark) chooseRequest(ctx context.Context, protocol wire.Protocol) error {
	if model := b.extra.Get("model"); model.Exists() && model.String() != b.model {
		return usageError(errors.New("--extra model would put another name on the results: use -m"))
	}
	model, err := chooseModel(b.info, b.model, protocol.Traits().NamesModel)
	if err != nil {
		return usageError(err)
	}
	if configurer, ok := protocol.(wire.Configurer); ok {
		if protocol, err = b.configure(ctx, configurer, model); err != nil {
			return err
		}
	}
	if err := b.fitPlan(protocol); err != nil {
		return usageError(err)
	}

	b.client = &client.Client{
		Server: b.target, Protocol: protocol, Extra: b.extra,
		Timeout: b.request.timeout, KeepText: b.result.saveText, HidesCache: b.info.HidesCache,
	}
	if b.request.route != "" {
		b.client.Route = &wire.Route{Path: b.request.route}
	}
	if isGRPC(protocol) {
		b.endpoint.GRPC = true
		b.url = b.target.Secrets.Hide(b.endpoint.String())
	}
	traits := protocol.Traits()
	b.runner.Request = wire.Request{
		Model: model, Stream: !b.request.noStream && !traits.Embeds,
		ForceLength: traits.ForceField != "" && (traits.AlwaysForces || b.info.ForcesLength) && !b.request.noForceLength,
	}
	return b.describeStage()
}

// configure fits a protocol to the model's own description.
func (b *benchmark) configure(ctx context.Context, protocol wire.Configurer, model string) (wire.Protocol, error) {
	if model == "" {
		return nil, usageError(errors.New("the server lists no model: name one with -m"))
	}
	call, err := protocol.ConfigCall(model)
	if err != nil {
		return nil, usageError(err)
	}
	ctx, cancel := context.WithTimeout(ctx, configTimeout)
	defer cancel()
	page, err := b.target.Fetch(ctx, call)
	if err != nil || page.Status != http.StatusOK {
		return nil, b.explainConfig(model, call, page, err)
	}
	configured, err := protocol.Configure([]byte(page.Body))
	if err != nil {
		return nil, fmt.Errorf("cannot send prompts to the model %s: %s", scrub.Line(model), b.target.Secrets.Quote(err.Error()))
	}
	return configured, nil
}

// fitPlan checks the plan against what the protocol can ask for, and builds its workload.
func (b *benchmark) fitPlan(protocol wire.Protocol) (err error) {
	spec := &b.load.Workload
	before := *spec
	if err := b.fitBatch(protocol.Traits()); err != nil {
		return err
	}
	if err := b.request.reconcile(protocol, b.extra, &spec.Output, b.outputGiven); err != nil {
		return err
	}
	if *spec != before {
		if b.runner.Workload, err = workload.NewSynthetic(*spec); err != nil {
			return err
		}
	}
	if size := spec.MeanTokens(); b.load.MaxTotalTokens > 0 && float64(b.load.MaxTotalTokens) < size {
		return fmt.Errorf("--max-total-tokens %d is less than one request of %.0f tokens: raise it", b.load.MaxTotalTokens, size)
	}
	return nil
}

func (b *benchmark) fitBatch(traits wire.Traits) error {
	spec := &b.load.Workload
	switch {
	case !traits.Embeds && spec.Batch > 0:
		return errors.New("--batch-size counts texts to embed: add --protocol openai-embeddings, or raise -c for more requests at once")
	case !traits.Embeds:
		return nil
	case b.outputGiven:
		return errors.New("embeddings have no output tokens: drop --output-tokens")
	}
	for _, objective := range b.objectives {
		if objective.NeedsStream() {
			return fmt.Errorf("--slo: embeddings have no tokens to time, so %s cannot be measured; bound e2e instead", objective)
		}
	}
	spec.Batch = max(spec.Batch, 1)
	return nil
}

// describeStage builds a request to name its call, and so finds any fault in the extra fields.
func (b *benchmark) describeStage() error {
	req, traits := b.firstRequest(), b.client.Protocol.Traits()
	call, err := b.client.Call(req)
	if err != nil {
		return usageError(b.explainEncoding(err))
	}
	b.stage = meter.Stage{
		Model: b.target.Secrets.Quote(req.Model), Protocol: traits.Name, Stream: req.Stream, Call: call,
		BatchSize: b.load.Workload.Batch, ContextLength: b.info.ContextOf(req.Model), HidesCache: b.info.HidesCache,
		ForcedLength: forcesLength(b.client.Protocol, req, b.extra), FixedSalt: b.saltGiven, Objectives: b.objectives, GPUs: b.metrics.gpus,
		Unlimited: len(traits.LimitFields) == 0 && !traits.Embeds, TemplateTokens: b.runner.Workload.Scale().Overhead,
	}
	if b.objectives != nil {
		b.stage.Share = b.result.sloShare
	}
	return nil
}

func (b *benchmark) firstRequest() wire.Request {
	req, item := b.runner.Request, b.runner.Workload.Item(0, 0)
	req.Prompt, req.More, req.MaxTokens = item.Prompt, item.More, item.OutputTokens
	return req
}
