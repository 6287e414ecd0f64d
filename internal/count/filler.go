package count

import (
	"context"
	"encoding/json"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/tokenizer/chat"
)

// A Filler counts the requests of one benchmark.
type Filler struct {
	Waterfall Waterfall
	// Chat says that a prompt is sent as a user's message, with these tools and
	// template options.
	Chat           bool
	Tools, Options json.RawMessage
}

// Prompt counts a prompt as the server will see it.
func (f *Filler) Prompt(ctx context.Context, prompt string) (Result, error) {
	if !f.Chat {
		return f.Waterfall.Count(ctx, Input{Text: prompt})
	}
	conversation := chat.UserMessage(prompt)
	conversation.Tools, conversation.Options = f.Tools, f.Options
	return f.Waterfall.Count(ctx, Input{Chat: &conversation})
}

// Fill replaces the estimates in a record where a step can do better. The answer is
// counted whole, since tokens span the edges of events.
func (f *Filler) Fill(ctx context.Context, r *meter.Record, prompt, answer string) {
	if r.Input.Source == meter.Estimate {
		if result, err := f.Prompt(ctx, prompt); err == nil && result.By != nil {
			r.Input = result.Count
		}
	}
	if r.Output.Source == meter.Estimate {
		if result, err := f.Waterfall.Count(ctx, Input{Text: answer, NoSpecial: true}); err == nil && result.By != nil {
			r.Output = result.Count
		}
	}
}
