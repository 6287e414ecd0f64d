package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tokenmeter/internal/count"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/workload"
)

// samplePrompt finds the step of the waterfall that works.
const samplePrompt = "Tell a story."

// newFiller counts prompts in the form in which this run sends them.
func (b *benchmark) newFiller(steps count.Waterfall) *count.Filler {
	raw := func(path string) json.RawMessage {
		if value := b.extra.Get(path); value.IsArray() || value.IsObject() {
			return json.RawMessage(value.Raw)
		}
		return nil
	}
	return &count.Filler{Waterfall: steps, Chat: b.protocol.Traits().Chat, Tools: raw("tools"), Options: raw("chat_template_kwargs")}
}

// findCounter keeps the first of steps that can count, for the whole run. A run
// does not change its way of counting, or wait for a download, halfway.
func (b *benchmark) findCounter(ctx context.Context, steps count.Waterfall) error {
	result, err := b.newFiller(steps).Prompt(ctx, samplePrompt)
	if err != nil {
		return err
	}
	if result.By == nil {
		if err := b.tokenizers.refuseGuess(result); err != nil {
			return err
		}
		b.console.note("The server reports no token counts and no tokenizer was found, so counts are estimates. Name one with --tokenizer.")
		for _, pass := range result.PassedOver {
			b.console.note("  %s", b.client.Secrets.Quote(fmt.Sprintf("%s: %s", pass.Step, pass.Reason)))
		}
		return nil
	}
	b.filler, b.sample = b.newFiller(count.Waterfall{*result.By}), result
	b.runner.Counter, b.client.ReturnAnswer = b.filler, true
	b.console.note("Counting with %s.", b.counterName())
	for _, caveat := range result.Caveats {
		b.console.note("Its counts of prompts are estimates: %s.", b.client.Secrets.Quote(caveat))
	}
	return nil
}

func (b *benchmark) counterName() string {
	if b.filler == nil {
		return ""
	}
	return b.client.Secrets.Quote(b.sample.By.Name)
}

// loadChosenTokenizer comes before the preflight, so that a wrong --tokenizer sends nothing.
func (b *benchmark) loadChosenTokenizer(ctx context.Context) error {
	if b.tokenizers.chosen == nil {
		return nil
	}
	return b.findCounter(ctx, b.tokenizers.steps(b.runner.Request.Model))
}

// settleCounting looks for a counter if the preflight showed that one is needed,
// and has it set the prompts' length as well as it can.
func (b *benchmark) settleCounting(ctx context.Context, probes []load.Probe) error {
	needed := slices.ContainsFunc(probes, func(p load.Probe) bool { return p.Record.Guessed() })
	if b.filler == nil && needed {
		model := b.runner.Request.Model
		steps := append(count.Waterfall{count.FromEngine(b.client.Server, b.info.Engine, model)}, b.tokenizers.steps(model)...)
		if err := b.findCounter(ctx, steps); err != nil {
			return err
		}
	}
	if b.filler == nil {
		return nil
	}

	local := b.sample.Source != meter.Server
	measure := func(prompt string) (int, error) {
		result, err := b.filler.Prompt(ctx, prompt)
		if err == nil && result.By == nil {
			err = workload.ErrNoCount
		}
		return result.N, err
	}
	prompts := b.runner.Workload
	if !prompts.Scale().Calibrated {
		if err := prompts.Calibrate(func(item workload.Item) (int, error) { return measure(item.Prompt) }); err != nil {
			return err
		}
	}
	if !local {
		return nil // asking the engine about every prompt would be load of its own
	}

	offset, err := offsetFromServer(probes, measure)
	if err == nil {
		err = prompts.UseRuler(func(prompt string) (int, error) {
			n, err := measure(prompt)
			return n + offset, err
		})
	}
	switch {
	case err != nil:
		b.console.note("Prompt lengths will be close, not exact: %s.", scrub.Line(err.Error()))
	case offset != 0:
		b.console.note("The server counts each prompt %+d tokens from the tokenizer; lengths allow for that.", offset)
	}
	b.exactLengths = err == nil
	return ctx.Err()
}

// offsetFromServer returns what the server adds to every prompt that the tokenizer
// does not know of, such as a system prompt. If that varies, it is another model's
// tokenizer.
func offsetFromServer(probes []load.Probe, measure workload.Ruler) (offset int, err error) {
	seen := false
	for _, probe := range probes {
		theirs := probe.Record.Input
		if theirs.Source != meter.Server || theirs.N == 0 {
			continue
		}
		ours, err := measure(probe.Prompt)
		if err != nil {
			return 0, err
		}
		if seen && theirs.N-ours != offset {
			return 0, errors.New("the tokenizer and the server disagree, so check that it is this model's")
		}
		offset, seen = theirs.N-ours, true
	}
	return offset, nil
}
