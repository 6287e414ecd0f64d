// Package count finds how many tokens a text or a conversation is, from the best
// source that can be had, and says which that was.
package count

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"tokenmeter/internal/hub"
	"tokenmeter/internal/meter"
	"tokenmeter/tokenizer/chat"
)

// An Input is a text or a conversation to count.
type Input struct {
	Text string
	Chat *chat.Conversation // if set, Text is not used
	// NoSpecial leaves out the tokens, such as BOS, that a model adds to a text. A
	// conversation has those that its template writes.
	NoSpecial bool
	// Detail asks for the ids and the pieces.
	Detail bool
}

// A Result is a count with its provenance.
type Result struct {
	meter.Count
	// IDs and Pieces are nil unless Detail was asked for and the source has them.
	IDs    []int32
	Pieces []string
	// By is the step that gave the count. It is nil if none could, and the count
	// is a guess from the text's length.
	By *Step
	// Caveats say why the count is an estimate.
	Caveats    []string
	PassedOver []Pass
}

// A Pass is a step that gave no count.
type Pass struct {
	Step   string
	Reason error
	// Tried is false for a step that was not there to try.
	Tried bool
}

// A Step is one source of counts.
type Step struct {
	Name string
	// Model is set in a step that holds a loaded tokenizer.
	Model   *hub.Model
	count   func(context.Context, Input) (Result, error)
	missing bool
}

// Missing returns a step that is always passed over, so that an explanation can
// say why it was not there.
func Missing(name string, reason error) Step {
	step := Broken(name, reason)
	step.missing = true
	return step
}

// Broken returns a step that was asked for, and always fails.
func Broken(name string, reason error) Step {
	return Step{Name: name, count: func(context.Context, Input) (Result, error) { return Result{}, reason }}
}

// A Waterfall tries its steps in order, and estimates if all fail. It is safe for
// concurrent use.
type Waterfall []Step

// Count fails only if ctx ends or the text is not UTF-8.
func (w Waterfall) Count(ctx context.Context, in Input) (Result, error) {
	if err := checkUTF8(in.Text); err != nil {
		return Result{}, err
	}
	var passed []Pass
	for _, step := range w {
		result, err := step.count(ctx, in)
		if ctx.Err() != nil {
			return Result{}, ctx.Err()
		}
		if err == nil {
			if result.By == nil {
				result.By = &step
			}
			return finish(result, in, passed), nil
		}
		passed = append(passed, Pass{step.Name, err, !step.missing})
	}
	return finish(guess(in), in, passed), nil
}

// finish labels a count that is short of exact, whatever its source.
func finish(result Result, in Input, passed []Pass) Result {
	if in.Chat != nil && len(in.Chat.LeftOut) > 0 {
		// A template that rendered the conversation has said so already.
		if caveat := "left out: " + strings.Join(in.Chat.LeftOut, ", "); !slices.Contains(result.Caveats, caveat) {
			result.Caveats = append(result.Caveats, caveat)
		}
	}
	if len(result.Caveats) > 0 {
		result.Source = meter.Estimate
	}
	result.PassedOver = passed
	return result
}

func guess(in Input) Result {
	const caveat = "no tokenizer could count it, so it is guessed from the text's length"
	if in.Chat == nil {
		return Result{Count: meter.Count{N: meter.EstimateTokens(in.Text)}, Caveats: []string{caveat}}
	}
	return Result{Count: meter.Count{N: meter.EstimateTokens(in.Chat.PlainText())}, Caveats: []string{caveat, "left out: the chat template"}}
}

func checkUTF8(text string) error {
	if utf8.ValidString(text) {
		return nil
	}
	offset := 0
	for {
		r, size := utf8.DecodeRuneInString(text[offset:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("byte %d is not UTF-8: convert the text first, for example with iconv", offset+1)
		}
		offset += size
	}
}
