package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/dataset"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/workload"
)

const configTimeout = 15 * time.Second

// bestProtocol returns the one that the command line points to, or else detection.
func (b *benchmark) bestProtocol() (wire.Protocol, error) {
	if chosen := b.info.Among(b.candidates); chosen != nil {
		return chosen, nil
	}
	return protocolNamed(cmp.Or(b.info.Protocol, defaultProtocol))
}

// chooseRequest settles all that a request holds but its prompt.
func (b *benchmark) chooseRequest(ctx context.Context, protocol wire.Protocol) error {
	if model := b.extra.Get("model"); model.Exists() && model.String() != b.model {
		return usageError(errors.New("--extra model would put another name on the results: use -m"))
	}
	models, err := b.chooseModels(protocol)
	if err != nil {
		return usageError(err)
	}
	model := models[0]
	b.models = models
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
		Timeout: b.request.timeout, KeepText: b.result.saveText, HidesCache: b.info.HidesCache, ReturnText: b.runner.Workload.Converses(),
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
		Model: model, Stream: !b.request.noStream && !traits.Embeds, RunningUsage: b.info.CountsAsItGoes,
	}
	if err := b.chooseForcing(ctx); err != nil {
		return err
	}
	if err := b.checkRows(ctx); err != nil {
		return err
	}
	if err := b.describeStage(); err != nil {
		return err
	}
	return b.checkContextEarly(ctx)
}

// checkRows encodes the datasets' messages and tools, so that none fails in mid-run. They are
// in the default protocol's shape, and a protocol with no messages takes only their text.
func (b *benchmark) checkRows(ctx context.Context) error {
	traits := b.client.Protocol.Traits()
	for _, set := range b.datasets {
		if info := set.Info(); !traits.Converses || traits.Name == defaultProtocol || info.LengthsOnly && !info.NeedsChat {
			continue
		}
		for i := 0; i < set.Len() && ctx.Err() == nil; i++ {
			row, err := set.Row(i)
			if err != nil {
				return usageError(err)
			}
			if err := b.encodeRow(row); err != nil {
				return usageError(fmt.Errorf("%s: %s cannot carry it: %w", scrub.Line(set.Where(i)), traits.Name, b.explainEncoding(err)))
			}
		}
	}
	return ctx.Err()
}

func (b *benchmark) encodeRow(row dataset.Row) error {
	req := b.runner.Request
	req.MaxTokens, req.Tools, req.Fields = 1, row.Tools, row.Fields
	for _, turn := range row.Turns {
		if req.Prompt, req.Conversation = turn.Text, turn.Messages; turn.Messages != nil || row.Tools != nil {
			if _, err := wire.Build(b.client.Protocol, req, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// chooseModels returns every model that the run asks for.
func (b *benchmark) chooseModels(protocol wire.Protocol) (models []string, err error) {
	names := []string{b.model}
	for i, class := range b.load.Workload.Classes {
		if i == 0 {
			names = nil
		}
		// The first model stands for those classes that name none.
		if class.Model == "" {
			names = slices.Insert(names, 0, b.model)
		} else {
			names = append(names, class.Model)
		}
	}
	for _, name := range names {
		model, err := chooseModel(b.info, name, protocol.Traits().NamesModel)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(models, model) {
			models = append(models, model)
		}
	}
	if _, fitted := protocol.(wire.Configurer); len(models) > 1 && (fitted || !protocol.Traits().NamesModel) {
		return nil, fmt.Errorf("%s cannot mix models in one run: measure each with -m", protocol.Traits().Name)
	}
	return models, nil
}

// takesLimits reports whether answers' lengths are a dataset's limits, which no one meant them to reach.
func (b *benchmark) takesLimits() bool {
	spec := b.load.Workload
	return !spec.OutputGiven && slices.ContainsFunc(spec.Classes, func(c workload.Class) bool {
		return c.Info != nil && c.Info.Limits && c.Output == workload.Length{}
	})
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
	b.description = []byte(page.Body)
	configured, err := protocol.Configure(b.description)
	if err != nil {
		return nil, fmt.Errorf("cannot send prompts to the model %s: %s", scrub.Line(model), b.target.Secrets.Quote(err.Error()))
	}
	return configured, nil
}

// fitPlan checks the plan against what the protocol can ask for, and builds its workload.
func (b *benchmark) fitPlan(protocol wire.Protocol) (err error) {
	spec := &b.load.Workload
	output, batch := spec.Output, spec.Batch
	if err := b.fitBatch(protocol.Traits()); err != nil {
		return err
	}
	if err := b.request.reconcile(protocol, b.extra, &spec.Output, spec.OutputGiven); err != nil {
		return err
	}
	if err := b.fitClasses(protocol.Traits()); err != nil {
		return err
	}
	if spec.Output != output || spec.Batch != batch {
		if b.runner.Workload, err = workload.NewMix(*spec); err != nil {
			return err
		}
	}
	if _, first := b.runner.Workload.Outline(0, 0); b.load.MaxTotalTokens > 0 && b.load.MaxTotalTokens < first.Input+first.Output {
		return fmt.Errorf("--max-total-tokens %d is less than one request of %d tokens: raise it", b.load.MaxTotalTokens, first.Input+first.Output)
	}
	return nil
}

func (b *benchmark) fitClasses(traits wire.Traits) error {
	spec := b.load.Workload
	limited := slices.ContainsFunc(traits.LimitFields, func(field string) bool { return b.extra.Get(field).Exists() })
	if limited && b.plan.sweep.output.isList() {
		return errors.New("--extra sets a limit, which would override the list in --output-tokens: drop it")
	}
	for _, class := range spec.Classes {
		switch {
		case class.Info != nil && class.Info.NeedsChat && !traits.Converses:
			return fmt.Errorf("the dataset has images or tools, which %s cannot carry: use a chat protocol, such as %s", traits.Name, defaultProtocol)
		case limited && (class.Output != workload.Length{} || class.Info != nil && !spec.OutputGiven):
			return errors.New("--extra sets a limit, which would override each request's own: use --output-tokens")
		case traits.Embeds && (class.Input != workload.Length{} || class.PrefixTokens > 0 || class.PrefixShare > 0 || class.Turns.Mean() > 1):
			return errors.New("embeddings have no turns, prefixes or lengths by class: give each class a dataset, or drop those")
		}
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
	case spec.OutputGiven:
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
	req, err := b.firstRequest()
	if err != nil {
		return err
	}
	traits := b.client.Protocol.Traits()
	call, err := b.client.Call(req)
	if err != nil {
		return usageError(b.explainEncoding(err))
	}
	b.stage = meter.Stage{
		Model: b.target.Secrets.Quote(strings.Join(b.models, meter.ModelSeparator)), Protocol: traits.Name, Stream: req.Stream, Call: call,
		BatchSize: b.load.Workload.Batch, ContextLength: b.info.ContextOf(req.Model), HidesCache: b.info.HidesCache,
		ForcedLength: forcesLength(b.client.Protocol, req, b.extra) && !b.forcing.unproven,
		FixedSalt:    b.saltGiven, Objectives: b.objectives, GPUs: b.metrics.gpus,
		Unlimited: len(traits.LimitFields) == 0 && !traits.Embeds, TemplateTokens: b.runner.Workload.Scale().Overhead,
	}
	if b.objectives != nil {
		b.stage.Share = b.result.sloShare
	}
	return nil
}

func (b *benchmark) firstRequest() (wire.Request, error) {
	script, err := b.runner.Workload.Script(0, 0)
	if err != nil {
		return wire.Request{}, err
	}
	return load.Request(b.runner.Request, script), nil
}
