package count

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/hub"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/target/engine"
)

// EngineStep names the step that asks the engine.
const EngineStep = "the engine's tokenize route"

// FromEngine returns the step that asks a server. It looks for the route when a
// count is first needed.
func FromEngine(server *client.Server, kind engine.Engine, model string) Step {
	r := &remote{found: make(chan struct{}), find: func(ctx context.Context) (*engine.Tokenizer, error) {
		return engine.FindTokenizer(ctx, server, kind, model)
	}}
	return Step{Name: EngineStep, count: r.count}
}

// A failure that was slow to come is remembered, so that a route which hangs does
// not hold up every count.
const slowFailure, failureMemory = 2 * time.Second, 30 * time.Second

type remote struct {
	find    func(context.Context) (*engine.Tokenizer, error)
	finding atomic.Bool
	found   chan struct{} // closed once route or noRoute is set
	route   *engine.Tokenizer
	noRoute error
	failure atomic.Pointer[failure]
}

type failure struct {
	err error
	at  time.Time
}

func (r *remote) count(ctx context.Context, in Input) (Result, error) {
	if r.finding.CompareAndSwap(false, true) {
		r.route, r.noRoute = r.find(context.WithoutCancel(ctx))
		close(r.found)
	}
	select {
	case <-r.found:
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
	if r.noRoute != nil {
		return Result{}, r.noRoute
	}
	if last := r.failure.Load(); last != nil && time.Since(last.at) < failureMemory {
		return Result{}, last.err
	}

	began := time.Now()
	var tokens engine.Tokens
	var err error
	if c := in.Chat; c != nil {
		tokens, err = r.route.Chat(ctx, engine.Chat{Messages: c.Messages, Tools: c.Tools, Options: c.Options})
	} else {
		tokens, err = r.route.Text(ctx, in.Text, !in.NoSpecial)
	}
	if err != nil {
		if ctx.Err() == nil && time.Since(began) > slowFailure {
			r.failure.Store(&failure{err, time.Now()})
		}
		return Result{}, err
	}
	result := Result{Count: meter.Count{N: len(tokens.IDs), Source: meter.Server}}
	if in.Detail {
		result.IDs, result.Pieces = append([]int32{}, tokens.IDs...), tokens.Pieces
	}
	return result, nil
}

// FromStore returns the step that counts with the tokenizer at source, which it
// loads when a count is first needed. The By of its results holds that tokenizer,
// and so can be used with no further look at the store.
func FromStore(s *hub.Store, source hub.Source) Step {
	return Step{Name: stepName(source), count: func(ctx context.Context, in Input) (Result, error) {
		model, err := s.Load(ctx, source)
		if err != nil {
			return Result{}, err
		}
		loaded := FromModel(model, source)
		result, err := loaded.count(ctx, in)
		result.By = &loaded
		return result, err
	}}
}

// FromModel returns the step that counts with a tokenizer that was loaded from source.
func FromModel(model *hub.Model, source hub.Source) Step {
	step := Step{Name: stepName(source), Model: model}
	step.count = func(_ context.Context, in Input) (Result, error) { return countLocally(model, source, in) }
	if model.Origin != "" {
		step.Name += " (" + model.Origin + ")"
	}
	return step
}

func stepName(source hub.Source) string { return "the tokenizer " + source.String() }

func countLocally(model *hub.Model, source hub.Source, in Input) (result Result, err error) {
	text, special := in.Text, !in.NoSpecial
	if in.Chat != nil {
		if text, result.Caveats, err = render(model, in); err != nil {
			text = in.Chat.PlainText()
			result.Caveats = []string{fmt.Sprintf("%s counted the text alone; left out: the chat template (%s)", source, err)}
		}
		special = err != nil // a template writes its own
	}

	if caveat := model.Tokenizer.Inexact(text); caveat != "" {
		result.Caveats = append(result.Caveats, caveat)
	}
	result.Source = meter.Tokenizer
	if !in.Detail {
		result.N, err = model.Tokenizer.Count(text, special)
		return result, err
	}
	ids, err := model.Tokenizer.Encode(text, special)
	result.N, result.IDs, result.Pieces = len(ids), append([]int32{}, ids...), make([]string, len(ids))
	for i, id := range ids {
		result.Pieces[i] = model.Tokenizer.Piece(id)
	}
	return result, err
}

func render(model *hub.Model, in Input) (text string, caveats []string, err error) {
	if model.Template == nil {
		return "", nil, model.TemplateErr
	}
	rendering, err := model.Template.Render(*in.Chat)
	return rendering.Text, rendering.Inexact, err
}
