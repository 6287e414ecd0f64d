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

// total counts the prompts of one request, unless a step fails on any.
func (f *Filler) total(ctx context.Context, prompts []string) (total meter.Count, ok bool) {
	for _, prompt := range prompts {
		result, err := f.Prompt(ctx, prompt)
		if err != nil || result.By == nil {
			return total, false
		}
		if total.N += result.N; total.Source != meter.Estimate {
			total.Source = result.Source
		}
	}
	return total, true
}

// Fill replaces the estimates in a record where a step can do better.
func (f *Filler) Fill(ctx context.Context, r *meter.Record, prompts []string, answer string) {
	if r.Input.Source == meter.Estimate {
		if total, ok := f.total(ctx, prompts); ok {
			r.Input = total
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
