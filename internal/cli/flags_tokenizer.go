package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"tokenmeter/internal/config"
	"tokenmeter/internal/count"
	"tokenmeter/internal/count/store"
	"tokenmeter/internal/scrub"
)

// tokenizerFlags say where to find tokenizers.
type tokenizerFlags struct {
	source string
	config string
	file   *config.File // if the command has read it already
	// keepFiles is for a run that sends its tokenizer to workers.
	keepFiles bool
}

func (f *tokenizerFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.source, "tokenizer", "",
		"the tokenizer's `SOURCE`: a Hub repository, a folder, a tokenizer.json or GGUF file, s3://BUCKET/PREFIX, cl100k or o200k")
	flags.StringVar(&f.config, "config", "", "a YAML `FILE` with bench's settings, models' tokenizers and engines' metric names; flags override it")
}

// tokenizers finds the local steps of the waterfall for any model.
type tokenizers struct {
	store  *store.Store
	chosen *store.Source // by --tokenizer
	config config.File
}

func (f *tokenizerFlags) resolve(console console) (t tokenizers, err error) {
	if f.file != nil {
		t.config = *f.file
	} else if t.config, err = readConfig(configFlag, f.config); err != nil {
		return t, err
	}
	if f.source != "" {
		source, err := store.ParseSource(f.source)
		if err != nil {
			return t, fmt.Errorf("--tokenizer: %w", err)
		}
		t.chosen = &source
	}
	t.store = store.New(store.Options{Progress: console.downloads(), KeepFiles: f.keepFiles})
	return t, nil
}

// steps returns a model's tokenizer, from a path or the Hub, and then its copy in S3.
func (t tokenizers) steps(model string) count.Waterfall {
	const first, second = "a tokenizer from a path or the Hub", "a tokenizer from S3"
	entry := t.config.Models[model]
	configured := func(name, text string) count.Step {
		source, err := store.ParseSource(text)
		if err != nil {
			return count.Broken(name, err)
		}
		return count.FromStore(t.store, source)
	}

	var steps count.Waterfall
	switch {
	case t.chosen != nil:
		steps = append(steps, count.FromStore(t.store, *t.chosen))
	case entry.Tokenizer != "":
		steps = append(steps, configured(first, entry.Tokenizer))
	case model != "":
		if source, err := store.HubSource(model); err == nil {
			steps = append(steps, count.FromStore(t.store, source))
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

// refuseGuess returns an error if the user chose a tokenizer and got a guess instead.
func (t tokenizers) refuseGuess(result count.Result) error {
	if t.chosen == nil || result.By != nil {
		return nil
	}
	var reasons []error
	for _, pass := range result.PassedOver {
		if pass.Tried && pass.Step != count.EngineStep {
			reasons = append(reasons, errors.New(scrub.Line(pass.Reason.Error())))
		}
	}
	err := fmt.Errorf("--tokenizer: %w", errors.Join(reasons...))
	if t.chosen.Kind() == store.Local {
		return usageError(err)
	}
	return err
}
