package predict

import (
	"cmp"
	"context"
	"math"
	"slices"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/workload"
)

// A Grid has short predictions for each combination of a few loads, so that a page can move between them and needs no model
// of its own. Its requests come at random, have fixed lengths and share no prefix. Its replicas take them in turn.
type Grid struct {
	Inputs, Outputs, Replicas []int
	Rates                     []float64
	// Lines go by input, then by output, and then by replicas.
	Lines []GridLine
}

// A GridLine is one pair of lengths on one fleet.
type GridLine struct {
	// Most is about the requests a second that the fleet can get through. It is zero if the lengths do not fit the context.
	Most float64
	// Guessed says that Most rests on a limit which the profile did not find, or on lengths that it did not reach.
	Guessed bool
	// Points are for the Grid's first rates. The others are too near Most for a short play to tell their queue, or past it.
	Points []GridPoint
}

// A GridPoint has milliseconds.
type GridPoint struct {
	TTFT, SlowTTFT, TPOT, E2E float64 // SlowTTFT is the p90, and the rest are medians
	Outside                   bool
}

// Grid returns one for a server that takes requests of up to so many tokens, or zero if that is not known. It is nil if
// the context is too short for its lengths, or the batch too large to play quickly.
func (m *Model) Grid(ctx context.Context, contextLength int) (*Grid, error) {
	const largestBatch = 4096
	if m.batch() > largestBatch {
		return nil, nil
	}
	longest := cmp.Or(contextLength, max(m.Seen.Length, usualContext))
	g := &Grid{Inputs: gridInputs(longest), Outputs: []int{64, 256, 1024}, Replicas: []int{1, 2, 4, 8}}
	var each []float64
	for _, input := range g.Inputs {
		for _, output := range g.Outputs {
			most := 0.0
			if input+output <= longest {
				most = m.saturation(input, output)
			}
			if most > 0 {
				each = append(each, most)
			}
			for _, replicas := range g.Replicas {
				g.Lines = append(g.Lines, GridLine{Most: max(most, 0) * float64(replicas), Guessed: m.lacksLimit(input + output)})
			}
		}
	}
	if len(each) == 0 {
		return nil, nil
	}
	g.Rates = gridRates(slices.Min(each)/3, slices.Max(each)*float64(slices.Max(g.Replicas)))
	for i := range g.Lines {
		lengths, replicas := i/len(g.Replicas), g.Replicas[i%len(g.Replicas)]
		spec := workload.Spec{Input: workload.Fixed(g.Inputs[lengths/len(g.Outputs)]), Output: workload.Fixed(g.Outputs[lengths%len(g.Outputs)]), Seed: 1}
		if err := m.fill(ctx, &g.Lines[i], spec, replicas, g.Rates, contextLength); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// gridInputs are four lengths, of which the longest takes about half of the context.
func gridInputs(context int) (inputs []int) {
	const shortest, longest, count = 32, 32 << 10, 4
	for n := min(1<<int(math.Log2(float64(max(context/2, shortest)))), longest); n >= shortest && len(inputs) < count; n /= 4 {
		inputs = slices.Insert(inputs, 0, n)
	}
	return inputs
}

// gridRates are round numbers, up to the first that is past most.
func gridRates(least, most float64) (rates []float64) {
	const mostRates = 30
	for power := math.Floor(math.Log10(most)) + 1; len(rates) < mostRates; power-- {
		for _, step := range []float64{7, 5, 3, 2, 1.5, 1} {
			rate := meter.RoundRate(step * math.Pow(10, power))
			if rate < least {
				return rates
			}
			if rate > most {
				rates = rates[:0]
			}
			rates = slices.Insert(rates, 0, rate)
		}
	}
	return rates
}

// lacksLimit reports whether requests of a length would be held back by a limit that the profile did not find, or never filled.
func (m *Model) lacksLimit(length int) bool {
	if m.batch()*length > m.room() {
		return m.KVTokens == 0
	}
	return m.MaxBatch == 0 || float64(m.MaxBatch) > limitReach*float64(m.Seen.Sequences)
}

// saturation returns the most requests a second of the given lengths that one replica gets through.
func (m *Model) saturation(input, output int) float64 {
	const rounds, spread = 8, 7
	own := *m
	own.MaxBatch, own.KVTokens = m.batch(), m.room()
	// Two crowds begin and drain alike, so what the larger takes longer is at the steady pace.
	batch := max(min(own.MaxBatch, own.KVTokens/input), spread) / spread * spread
	takes := func(rounds int) float64 {
		calls := make([]call, rounds*batch)
		for i := range calls {
			calls[i] = call{input: input, output: output + (i%spread-spread/2)*output/32} // answers that end together would flatter it
		}
		return own.drainSeconds(calls)
	}
	return float64(rounds*batch) / (takes(rounds+2) - takes(2))
}

func (m *Model) fill(ctx context.Context, line *GridLine, spec workload.Spec, replicas int, rates []float64, contextLength int) error {
	// Under a light load, requests are nearly all alike. The nearer the limit, the longer a queue takes to show.
	const fewest, most, nearest = 30, 2000, 0.8
	mix, err := workload.NewMix(spec)
	if err != nil {
		return err
	}
	mix.SetScale(workload.Scale{PerUnit: 1})
	for _, rate := range rates {
		share := rate / line.Most
		if line.Most == 0 || share > nearest {
			break
		}
		// A replica that gets every nth of some random arrivals sees gaps of this shape, so one stands for all.
		plan := load.Plan{Rate: rate / float64(replicas), Arrival: load.Gamma, Burstiness: float64(replicas), AutoWarmup: true, Hold: true, Workload: spec}
		s, err := m.play(ctx, Question{Plan: plan, Workload: mix, Stage: meter.Stage{ContextLength: contextLength}}, fewest+int(most*share*share*share), 0)
		if err != nil {
			return err
		}
		ttft, tpot, e2e := s.Metrics[meter.TTFT], s.Metrics[meter.TPOT], s.Metrics[meter.E2E]
		if ttft == nil || tpot == nil || e2e == nil {
			break
		}
		line.Points = append(line.Points, GridPoint{ttft.P50, ttft.P90, tpot.P50, e2e.P50, s.HasFinding(meter.OutsideProfile)})
		line.Guessed = line.Guessed || s.HasFinding(meter.OutsideProfile)
	}
	return nil
}
