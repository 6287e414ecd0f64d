package load

import (
	"context"

	"tokenmeter/internal/meter"
)

// MaxTrialOutput bounds each answer of a trial of forcing, in tokens.
const MaxTrialOutput = 64

// A Forcing is what a trial showed of a server's way with the field that forces a length.
type Forcing int

// The results, from the worst to the best.
const (
	ForcingUntried Forcing = iota // the budget has no room to spare
	ForcingRefused
	ForcingIgnored
	// ForcingUnproven is taken without harm, by a model whose answer was long without it too.
	ForcingUnproven
	ForcingWorks
)

// TryForcing asks each model for a very short answer, with its length forced and without. It
// follows Run, so a failure can be put down to the field.
func (p *Preflight) TryForcing(ctx context.Context, models []string, limit int) Forcing {
	const promptTokens, requests, budgetShare = 48, 3, 10 // the prompt's are with a usual template
	asked := meter.Lengths{Input: promptTokens, Output: limit}
	if most := requests * len(models) * (asked.Input + asked.Output); p.Budget.Limit > 0 && most > p.Budget.Limit/budgetShare {
		return ForcingUntried
	}
	worst := ForcingWorks
	for _, model := range models {
		if worst = min(worst, p.tryForcing(ctx, model, asked)); worst < ForcingUnproven {
			break
		}
	}
	return worst
}

func (p *Preflight) tryForcing(ctx context.Context, model string, asked meter.Lengths) Forcing {
	forced := func() Forcing {
		switch tokens, ok := p.askBriefly(ctx, model, asked, true); {
		case !ok:
			return ForcingRefused
		case tokens < asked.Output:
			return ForcingIgnored
		}
		return ForcingWorks
	}
	if result := forced(); result != ForcingWorks {
		return result
	}
	// A model that thinks may reach the limit by chance, so proof takes a wide gap and a repeat.
	if tokens, ok := p.askBriefly(ctx, model, asked, false); !ok || 2*tokens > asked.Output {
		return ForcingUnproven
	}
	return forced()
}

// askBriefly returns an answer's length. It never tries again, since the field may be what failed.
func (p *Preflight) askBriefly(ctx context.Context, model string, asked meter.Lengths, forced bool) (tokens int, ok bool) {
	if !p.Budget.reserve(asked) {
		return 0, false
	}
	req := p.Request
	req.Model, req.Prompt, req.MaxTokens, req.ForceLength = model, "Reply with only the word OK.", asked.Output, forced
	// A server that took the field and dropped the limit would never stop.
	const runaway = 4 * MaxTrialOutput
	req.LeaveAfter = runaway
	result, _ := p.Client.Do(ctx, &req, func() bool { return true })
	r := &result.Record
	r.Asked = asked
	p.Budget.settle(r)
	p.Records = append(p.Records, *r)

	tokens = r.Output.N
	if r.Output.Source != meter.Server && r.FinishReason == "length" {
		tokens = asked.Output
	}
	return tokens, r.Outcome == meter.OK && r.Output.N < runaway
}
