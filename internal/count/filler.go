package count

import (
	"context"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/tokenizer/chat"
)

// A Filler counts the requests of one benchmark.
type Filler struct {
	// They differ where a source can count a text but not a conversation.
	Prompts, Answers Waterfall
	// Chat is set if a prompt is sent as a user's message. It is the rest of that
	// conversation: its tools and options.
	Chat *chat.Conversation
}

// Prompt counts a prompt as the server will see it.
func (f *Filler) Prompt(ctx context.Context, prompt string) (Result, error) {
	if f.Chat == nil {
		return f.Prompts.Count(ctx, Input{Text: prompt})
	}
	conversation := *f.Chat
	conversation.Messages = chat.UserMessage(prompt).Messages
	return f.Prompts.Count(ctx, Input{Chat: &conversation})
}

// Answer counts an answer whole, since tokens span the edges of events.
func (f *Filler) Answer(ctx context.Context, answer string) (Result, error) {
	return f.Answers.Count(ctx, Input{Text: answer, NoSpecial: true})
}

// Fill replaces the estimates in a record where a step can do better.
func (f *Filler) Fill(ctx context.Context, r *meter.Record, prompt, answer string) {
	if r.Input.Source == meter.Estimate {
		if result, err := f.Prompt(ctx, prompt); err == nil && result.By != nil {
			r.Input = result.Count
		}
	}
	if r.Output.Source == meter.Estimate {
		if result, err := f.Answer(ctx, answer); err == nil && result.By != nil {
			r.Output = result.Count
		}
		if r.CalledTool {
			r.Output.Source = meter.Estimate // the model wrote a wrapping that the server took off
		}
	}
}
