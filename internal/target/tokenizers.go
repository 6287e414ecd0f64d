package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tokenmeter/internal/config"
	"tokenmeter/internal/count"
	"tokenmeter/internal/hub"
	"tokenmeter/internal/scrub"
)

// Tokenizers finds the ways to count any model's tokens that need no server.
type Tokenizers struct {
	Store  *hub.Store
	chosen *hub.Source
	models map[string]config.Model
}

// NewTokenizers takes a source for every model, if one was chosen, and else those of a config file.
// The caller must Close the result.
func NewTokenizers(chosen string, models map[string]config.Model, options hub.Options) (*Tokenizers, error) {
	t := &Tokenizers{models: models}
	if chosen != "" {
		source, err := hub.ParseSource(chosen)
		if err != nil {
			return nil, config.Invalid(fmt.Errorf("--tokenizer: %w", err), "tokenizer")
		}
		t.chosen = &source
	}
	t.Store = hub.New(options)
	return t, nil
}

// Close ends any download.
func (t *Tokenizers) Close() { t.Store.Close() }

// Chosen reports whether one tokenizer was named for every model.
func (t *Tokenizers) Chosen() bool { return t.chosen != nil }

// Configured returns the config file's models, and those of them that it gives a tokenizer.
func (t *Tokenizers) Configured() (all, withTokenizer []string) {
	all = slices.Sorted(maps.Keys(t.models))
	for _, name := range all {
		if model := t.models[name]; model.Tokenizer != "" || model.S3 != "" {
			withTokenizer = append(withTokenizer, name)
		}
	}
	return all, withTokenizer
}

// Steps returns a model's tokenizer, from a path or the Hub, and then its copy in S3.
func (t *Tokenizers) Steps(model string) count.Waterfall {
	const first, second = "a tokenizer from a path or the Hub", "a tokenizer from S3"
	entry := t.models[model]
	configured := func(name, text string) count.Step {
		source, err := hub.ParseSource(text)
		if err != nil {
			return count.Broken(name, err)
		}
		return count.FromStore(t.Store, source)
	}

	var steps count.Waterfall
	switch {
	case t.chosen != nil:
		steps = append(steps, count.FromStore(t.Store, *t.chosen))
	case entry.Tokenizer != "":
		steps = append(steps, configured(first, entry.Tokenizer))
	case model != "":
		if source, err := hub.ModelSource(model); err == nil {
			steps = append(steps, count.FromStore(t.Store, source))
		} else {
			steps = append(steps, count.Missing(first, err))
		}
	default:
		steps = append(steps, count.Missing(first, errors.New("neither --tokenizer nor a model was named")))
	}
	if entry.S3 == "" {
		return append(steps, count.Missing(second, errors.New("no --config names one for this model")))
	}
	return append(steps, configured(second, entry.S3))
}

// Named returns the tokenizer that the user named for a model, with the flag or in a config file, and an error
// if it does not load. It returns neither if none was named.
func (t *Tokenizers) Named(ctx context.Context, model string) (count.Waterfall, error) {
	if t.chosen == nil && t.models[model].Tokenizer == "" {
		return nil, nil
	}
	steps := t.Steps(model)
	result, err := steps.Count(ctx, count.Input{Text: "Hello"})
	if err == nil && t.chosen == nil && result.By == nil {
		return nil, config.Invalid(fmt.Errorf("the config file's tokenizer for %s: %w", scrub.Line(model), whyGuessed(result)))
	}
	return steps, cmp.Or(err, t.RefuseGuess(result))
}

// RefuseGuess returns an error if the user chose a tokenizer and got a guess instead.
func (t *Tokenizers) RefuseGuess(result count.Result) error {
	if t.chosen == nil || result.By != nil {
		return nil
	}
	err := fmt.Errorf("--tokenizer: %w", whyGuessed(result))
	if t.chosen.Kind() == hub.Local {
		return config.Invalid(err, "tokenizer")
	}
	return err
}

func whyGuessed(result count.Result) error {
	var reasons []error
	for _, pass := range result.PassedOver {
		if pass.Tried && pass.Step != count.EngineStep {
			reasons = append(reasons, errors.New(scrub.Line(pass.Reason.Error())))
		}
	}
	return errors.Join(reasons...)
}
