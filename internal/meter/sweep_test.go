package meter

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
)

// sweepOnSlots gives the stages of a closed loop against so many slots of one second.
func sweepOnSlots(slots int, loads ...int) (stages []Summary) {
	for _, streams := range loads {
		throughput := float64(min(streams, slots))
		latency := 1000 * float64(streams) / throughput
		stages = append(stages, Summary{
			Point: &Point{Repeat: 1}, Load: Load{Asked: AskedLoad{Concurrency: &streams}}, Ended: EndedByDuration,
			RequestsPerSecond: &throughput, Verdict: Verdict{Trustworthy: true}, Diagnosis: []Diagnosis{{Code: Headroom}},
			Metrics: map[Key]*Distribution{E2E: {Count: 50, Mean: latency, P10: latency, P50: latency, P90: latency, Max: latency}},
		})
	}
	return stages
}

// sweepAtRates has a flat latency, even where it is overloaded, as a stage that ended early may.
func sweepAtRates(capacity float64, rates ...int) []Summary {
	stages := sweepOnSlots(1<<20, rates...)
	for i := range stages {
		s := &stages[i]
		if s.Load.Asked = (AskedLoad{Rate: new(float64(rates[i]))}); *s.Load.Asked.Rate > capacity {
			s.RequestsPerSecond, s.Verdict.Findings = &capacity, []Finding{{Code: Overloaded, Severity: Note}}
		}
	}
	return stages
}

func kneeOrDirection(stages []Summary) (answer string) {
	sweep := NewSweep(stages)
	for _, knee := range sweep.Knees {
		answer += fmt.Sprint("stage ", knee)
	}
	for _, missing := range sweep.MissingKnees {
		answer += string(missing.Go)
	}
	return answer
}

func TestASweepGivesItsKneeOrADirection(t *testing.T) {
	with := func(stages []Summary, at int, change func(*Summary)) []Summary {
		change(&stages[at])
		return stages
	}
	spoil := func(s *Summary) { s.Verdict.Trustworthy = false }
	capped := sweepOnSlots(4, 1, 4, 16)
	for i := range capped {
		capped[i].Load.Asked.Rate = new(4.0)
	}
	for name, c := range map[string]struct {
		stages []Summary
		want   string
	}{
		"a knee":                   {sweepOnSlots(4, 1, 2, 4, 8), "stage 2"},
		"in any order":             {sweepOnSlots(4, 8, 4, 1), "stage 1"},
		"saturated throughout":     {sweepOnSlots(4, 8, 16, 32), "lower"},
		"never saturated":          {sweepOnSlots(64, 1, 2, 4), "higher"},
		"two loads":                {sweepOnSlots(64, 1, 2), "higher"},
		"loads too alike":          {sweepOnSlots(4, 100, 101, 102), "unknown"},
		"a queue at the heaviest":  {with(sweepOnSlots(6, 1, 2, 8), 2, func(s *Summary) { s.Diagnosis[0].Code = diagnosedQueueing }), "nearby"},
		"the server dies":          {with(sweepOnSlots(64, 1, 2, 4), 2, spoil), "unknown"},
		"the knee is spoilt":       {with(sweepOnSlots(4, 1, 2, 4, 8, 16), 2, spoil), "unknown"},
		"the lightest is spoilt":   {with(sweepOnSlots(4, 4, 8, 16), 0, spoil), "unknown"},
		"a far stage is spoilt":    {with(sweepOnSlots(2, 1, 2, 4, 8), 3, spoil), "stage 1"},
		"one repeat is spoilt":     {with(sweepOnSlots(2, 1, 2, 4, 1, 2, 4), 1, spoil), "stage 4"},
		"cut short":                {with(sweepOnSlots(2, 1, 2, 4), 2, func(s *Summary) { s.Ended = EndedByBudget }), "unknown"},
		"slower, within the noise": {with(sweepOnSlots(2, 1, 2, 3), 2, func(s *Summary) { s.Intervals = map[string]Interval{"e2e.p50": {700, 2300}} }), "higher"},
		"overloaded past the knee": {sweepAtRates(15, 5, 10, 20, 40), "stage 1"},
		"overloaded, none done":    {with(sweepAtRates(15, 5, 10, 20), 2, func(s *Summary) { s.Metrics = nil }), "stage 1"},
		"overloaded throughout":    {sweepAtRates(1, 5, 10, 20), "lower"},
		"caps are not loads":       {capped, ""},
	} {
		stages := c.stages
		if got := kneeOrDirection(stages); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		WithdrawHeadroom(stages, NewSweep(stages), nil)
		if kept, want := len(stages[0].Diagnosis) > 0, c.want == "higher" || c.want == "unknown" || c.want == ""; kept != want {
			t.Errorf("%s: headroom is kept: %v", name, kept)
		}
	}
}

func TestNoiseMakesNoKnee(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	knees := 0
	for range 500 {
		stages := sweepOnSlots(1<<20, 20, 22, 24, 26, 28)
		for i := range stages {
			latencies := make([]float64, 30)
			for j := range latencies {
				latencies[j] = 200 + 800*random.ExpFloat64()
			}
			d, _ := exactDistribution(latencies)
			stages[i].Metrics[E2E] = d
			*stages[i].RequestsPerSecond *= 1000 / d.Mean
		}
		knees += len(NewSweep(stages).Knees)
	}
	if knees > 15 {
		t.Errorf("%d of 500 sweeps of a server with no limit have a knee", knees)
	}
}

func TestAFitLeavesOutWhatCannotBeTrusted(t *testing.T) {
	stages := sweepOnSlots(1, 1, 1, 1, 1)
	for i, ttft := range []float64{100, 200, 5000, 9000} {
		input := 1000 * (i + 1)
		stages[i].Point.Input = strconv.Itoa(input)
		stages[i].Metrics[InputTokens], stages[i].Metrics[TTFT] = &Distribution{P50: float64(input), Source: Server}, &Distribution{P50: ttft}
	}
	stages[2].Verdict.Trustworthy = false
	stages[3].Verdict.Findings = []Finding{{Code: Overloaded, Severity: Note}}
	fit := NewSweep(stages).Fits[0]
	if got := fmt.Sprintf("%v %.0f", fit.Stages, valueOf(fit.TokensPerSecond)); got != "[0 1] 10000" {
		t.Errorf("got %s", got)
	}
	stages[1].Verdict.Trustworthy = false
	if fits := NewSweep(stages).Fits; len(fits) > 0 {
		t.Errorf("one stage gave the fit %+v", fits)
	}
}

func TestACapacityThatWasFoundLeavesNoHeadroom(t *testing.T) {
	stages := sweepOnSlots(4, 4)
	WithdrawHeadroom(stages, nil, &Capacity{Result: NotReached})
	before := len(stages[0].Diagnosis)
	WithdrawHeadroom(stages, nil, &Capacity{Result: Found, High: new(5.0)})
	if after := len(stages[0].Diagnosis); before != 1 || after != 0 {
		t.Errorf("%d diagnoses with no limit found, and %d with one", before, after)
	}
}
