package predict

import (
	"cmp"
	"time"

	"tokenmeter/internal/meter"
)

// Where a limit was not found, the server has no less than was seen.
func (m *Model) batch() int { return cmp.Or(m.MaxBatch, m.Seen.Sequences) }
func (m *Model) room() int  { return cmp.Or(m.KVTokens, m.Seen.KVTokens) }

// drainSeconds is how long requests take that all come at once.
func (m *Model) drainSeconds(calls []call) float64 {
	steps := m.replay(Trial{calls: calls}).steps
	return steps[len(steps)-1].end.Seconds()
}

// Pace returns that of the idle server, for a prompt of so many tokens.
func (m *Model) Pace(input int) meter.Pace {
	step := m.Cost.Of(Step{Sequences: 1, Context: float64(input)})
	return meter.Pace{FirstOutput: meter.ToMicros(m.Alone(max(input, 1))), PerToken: toMicros(step / m.TokensPerStep)}
}

// PrefillSpeed returns the tokens a second at which the idle engine reads a prompt of the given length.
func (m *Model) PrefillSpeed(input int) float64 {
	engine := *m
	engine.Front, engine.Overlap = Front{}, NoOverlap
	return float64(input) / engine.Alone(input).Seconds()
}

// Alone returns the time to the first token of a prompt, on the idle server.
func (m *Model) Alone(input int) time.Duration {
	return m.replay(Trial{calls: []call{{input: input, output: 1}}}).calls[0].times[0].Duration()
}

// throughput returns about the most requests a second that so many streams get.
func (m *Model) throughput(input, output float64, streams int) float64 {
	const rounds, spread = 6, 7
	own := *m
	own.MaxBatch = streams
	calls := make([]call, rounds*streams+spread)
	for i := range calls {
		// Answers that end together would flatter it.
		calls[i] = call{input: int(input), output: max(int(output*(0.7+0.1*float64(i%spread))), 1)}
	}
	return float64(len(calls)) / own.drainSeconds(calls)
}
