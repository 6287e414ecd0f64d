package meter

import (
	"cmp"
	"slices"

	"tokenmeter/internal/enginemetrics"
)

// An Agreement is the result of a TokenCheck.
type Agreement string

// The agreements.
const (
	CountsAgree        Agreement = "agree"
	EngineCountedMore  Agreement = "engine_counted_more"
	EngineCountedFewer Agreement = "engine_counted_fewer"
	CountsNotCompared  Agreement = "unknown" // ours are estimates
)

func (a Agreement) differs() bool { return a == EngineCountedMore || a == EngineCountedFewer }

// A TokenCheck sets the engines' token counters beside ours, from before a stage's first
// request until after its last. Output decides the result, or input where there is none.
type TokenCheck struct {
	Result       Agreement `json:"result"`
	EngineOutput *float64  `json:"engine_output_tokens"`
	OurOutput    float64   `json:"our_output_tokens"`
	// Where the engine's input leaves out cached tokens, so does ours.
	EngineInput *float64 `json:"engine_input_tokens"`
	OurInput    float64  `json:"our_input_tokens"`
	// Unfinished requests failed or were cut off. An engine may count any part of them.
	Unfinished int `json:"unfinished_requests"`
}

// traffic is all that was sent since the baseline scrape, warm-up included.
type traffic struct {
	input, cached, output int
	guessed               bool
	unfinished            int
	unfinishedAsked       Lengths
	// straddling requests began before the window, and ended after it opened.
	straddling int
	firstStart Micros
}

func (t *traffic) add(r *Record, stage *Stage) {
	t.firstStart = min(t.firstStart, r.Start)
	if r.Start < stage.ScrapedFrom {
		return
	}
	if r.Warmup && r.Start+r.End >= stage.Opens {
		t.straddling++
	}
	if r.Outcome != OK {
		t.unfinished++
		t.unfinishedAsked.Input += r.Asked.Input
		t.unfinishedAsked.Output += r.Asked.Output
		return
	}
	t.input, t.cached, t.output = t.input+r.Input.N, t.cached+r.Cached.N, t.output+r.Output.N
	t.guessed = t.guessed || r.Estimated()
}

// checkTokens is nil unless every engine's counters were followed from first to last.
func (t *Tally) checkTokens() *TokenCheck {
	ours := &t.traffic
	check := &TokenCheck{OurInput: float64(ours.input), OurOutput: float64(ours.output), Unfinished: ours.unfinished}
	var rounding float64
	// A request is counted at each server that it passes, so only one kind of them is taken.
	fronted := slices.ContainsFunc(t.sources, func(src *source) bool {
		return slices.ContainsFunc(src.models, func(m *subject) bool { return m.Role == enginemetrics.Front })
	})
	for _, src := range t.sources {
		if src.failed == src.scrapes || len(src.models) > 0 && (!src.opened || !src.closed || src.restarted || src.delayed) {
			return nil
		}
		for _, m := range src.models {
			if role := t.roleOf(m); role == enginemetrics.Prefill || fronted && role != enginemetrics.Front {
				continue
			}
			input := m.whole.Total(enginemetrics.InputTokens)
			if uncached := m.whole.Total(enginemetrics.UncachedTokens); input == nil && uncached != nil {
				input, check.OurInput = uncached, float64(ours.input-ours.cached)
			}
			check.EngineInput = plus(check.EngineInput, input)
			check.EngineOutput = plus(check.EngineOutput, m.whole.Total(enginemetrics.OutputTokens))
			rounding += m.rounding
		}
	}

	theirs, least, open := check.EngineOutput, check.OurOutput, ours.unfinishedAsked.Output
	if t.stage.BatchSize > 0 {
		theirs, least, open = check.EngineInput, check.OurInput, ours.unfinishedAsked.Input
	}
	// Engines differ on whether the token that ends an answer counts, and may be a moment behind.
	const tolerance, leastSlack = 0.02, 32
	slack := max(tolerance*least, leastSlack, float64(t.requests.OK)) + rounding
	switch {
	case theirs == nil:
		return nil
	case ours.guessed:
		check.Result = CountsNotCompared
	case *theirs > least+float64(open)+slack:
		check.Result = EngineCountedMore
	case *theirs < least-slack:
		check.Result = EngineCountedFewer
	default:
		check.Result = CountsAgree
	}
	return check
}

// plus is nil only if both are.
func plus(a, b *float64) *float64 {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}

func (s *Summary) tokenResult() Agreement {
	if s.Engine == nil || s.Engine.Tokens == nil {
		return CountsNotCompared
	}
	return s.Engine.Tokens.Result
}
