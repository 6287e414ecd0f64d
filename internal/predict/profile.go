package predict

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"

	"tokenmeter/internal/meter"
)

// Format is the version of a stored Profile.
const Format = 1

// A Profile is a Model with the proof of how far it holds.
type Profile struct {
	Format int `json:"format"`
	// These repeat the Model's limits, with null for one that was not found.
	MaxBatch    *int `json:"max_batch"`
	TokenBudget *int `json:"token_budget"`
	KVTokens    *int `json:"kv_tokens"`

	// Reliable says that the Model passed its tests. Problems say why not.
	Reliable   bool       `json:"reliable"`
	Problems   []string   `json:"problems"`
	Validation Validation `json:"validation"`
	Model      Model      `json:"model"`
}

// A Validation holds a Model against loads that it was not fitted to.
type Validation struct {
	Loads []Test `json:"loads"`
	// Errors are how far a figure may be off, as a share, in nine cases of ten.
	Errors map[string]float64 `json:"errors"`
}

// A Test is one such load.
type Test struct {
	Name     string `json:"name"`
	Requests int    `json:"requests"`
	// Figures are by names such as ttft.p50.
	Figures map[string]Pair `json:"figures"`
	// Scatter is how far one request in five is off in its end-to-end time, as a share.
	Scatter float64 `json:"scatter"`
}

// A Pair is a figure in milliseconds, as it was and as the Model has it.
type Pair struct {
	Measured  float64 `json:"measured"`
	Predicted float64 `json:"predicted"`
}

// Miss is the share by which the prediction is too high.
func (p Pair) Miss() float64 { return p.Predicted/p.Measured - 1 }

// A figure is one that a Model is tested by.
type figure struct {
	name     string
	of       func(*call) float64
	quantile float64
	// limit is the most that it may be off in any test, and least is the error that it is given however well the tests go.
	limit, least float64
}

func figures() []figure {
	ttft := func(c *call) float64 { return c.ttft().Milliseconds() }
	return []figure{
		{"ttft.p50", ttft, 0.5, 0.25, 0.05}, {"ttft.p99", ttft, 0.99, math.Inf(1), 0.1},
		{"tpot.p50", (*call).tpot, 0.5, 0.12, 0.015}, {"tpot.p99", (*call).tpot, 0.99, math.Inf(1), 0.03},
		{"e2e.p50", (*call).e2e, 0.5, 0.12, 0.015}, {"e2e.p99", (*call).e2e, 0.99, 0.25, 0.03},
	}
}

func (c *call) e2e() float64 { return (c.last() - c.sent).Milliseconds() }

func (c *call) tpot() float64 {
	return (c.last() - c.times[0]).Milliseconds() / float64(max(c.output-1, 1))
}

func newProfile(m Model) *Profile {
	found := func(limit int) *int {
		if limit == 0 {
			return nil
		}
		return &limit
	}
	return &Profile{Format: Format, Model: m, MaxBatch: found(m.MaxBatch), TokenBudget: found(m.TokenBudget), KVTokens: found(m.KVTokens), Problems: []string{}}
}

// test adds a load that the Model has not seen.
func (p *Profile) test(name string, t Trial) {
	replayed := p.Model.replay(t)
	test := Test{Name: name, Figures: map[string]Pair{}}
	var misses []float64
	for _, f := range figures() {
		var measured, predicted []float64
		for i := range t.calls {
			if t.calls[i].whole {
				measured, predicted = append(measured, f.of(&t.calls[i])), append(predicted, f.of(&replayed.calls[i].call))
			}
		}
		test.Requests = len(measured)
		test.Figures[f.name] = Pair{smoothQuantile(measured, f.quantile), smoothQuantile(predicted, f.quantile)}
	}
	for i := range t.calls {
		if t.calls[i].whole {
			misses = append(misses, math.Abs(replayed.calls[i].e2e()/max(t.calls[i].e2e(), 1e-3)-1))
		}
	}
	test.Scatter = quantile(misses, 0.8)
	p.Validation.Loads = append(p.Validation.Loads, test)
	p.Model.Seen = p.Model.Seen.join(replayed.seen)
}

// smoothQuantile is Harrell and Davis's. Among a test's few requests, a plain one jumps when a single request changes places.
func smoothQuantile(values []float64, q float64) (estimate float64) {
	n := float64(len(values))
	upTo := func(rank int) float64 { return mathext.RegIncBeta((n+1)*q, (n+1)*(1-q), float64(rank)/n) }
	for i, value := range slices.Sorted(slices.Values(values)) {
		estimate += value * (upTo(i+1) - upTo(i))
	}
	return max(estimate, 1e-3)
}

// judge sums the tests up, given the same light load from before and after all the others, and one of long prompts beside answers.
func (p *Profile) judge(before, after, beside Trial) {
	const mostDrift, mostHeldUp, mostApart = 0.07, 0.1, 0.12
	p.judgeTests()
	if drift := after.pace()/before.pace() - 1; math.Abs(drift) > mostDrift {
		p.fail("One request alone took %.1f ms a token at first, and %.1f ms at the end. The server's speed drifts, or it has other traffic.", before.pace(), after.pace())
	}
	if share := min(before.heldUp(), after.heldUp()); share > mostHeldUp {
		p.fail("With no other request of ours in flight, answers were held up for %.0f%% of their time. The server has other traffic, or shares its hardware.", 100*share)
	}
	if share := beside.outOfStep(); share > mostApart {
		p.fail("Of the answers that ran at the same time, %.0f%% did not share their steps. The URL leads to several engines: profile one at its own.", 100*share)
	}
	p.Reliable = len(p.Problems) == 0
}

func (p *Profile) judgeTests() {
	// reach is Student's t for nine cases of ten, from four loads.
	const reach, mostScatter, fewest = 2.13, 0.2, 6
	p.Validation.Errors = map[string]float64{}
	for _, f := range figures() {
		var squares float64
		for _, test := range p.Validation.Loads {
			squares += math.Pow(math.Log1p(test.Figures[f.name].Miss()), 2) / float64(len(p.Validation.Loads))
		}
		p.Validation.Errors[f.name] = math.Expm1(math.Hypot(reach*math.Sqrt(squares), f.least))
		worst := slices.MaxFunc(p.Validation.Loads, func(a, b Test) int {
			return int(1e6 * (math.Abs(a.Figures[f.name].Miss()) - math.Abs(b.Figures[f.name].Miss())))
		})
		if pair := worst.Figures[f.name]; math.Abs(pair.Miss()) > f.limit {
			p.fail("Under %s, the model gave %.1f ms for %s, and the server %.1f ms. The limit is %.0f%%.", worst.Name, pair.Predicted, f.name, pair.Measured, 100*f.limit)
		}
	}
	for _, test := range p.Validation.Loads {
		switch {
		case test.Requests < fewest:
			p.fail("The test under %s had %d requests, which prove too little. Raise --max-total-tokens.", test.Name, test.Requests)
			return
		case test.Scatter > mostScatter:
			p.fail("Under %s, the model was off by %.0f%% or more for one request in five.", test.Name, 100*test.Scatter)
			return
		}
	}
}

func (p *Profile) fail(format string, args ...any) {
	p.Problems = append(p.Problems, fmt.Sprintf(format, args...))
}

// Validate returns an error for a stored Profile that cannot be played.
func (p *Profile) Validate() error {
	const mostTerms, mostTokensPerStep = 200, 64
	m := &p.Model
	numbers := []float64{
		float64(m.MaxBatch), float64(m.TokenBudget), float64(m.KVTokens), float64(m.CachedTemplate), float64(m.SpareTokens), m.Spread,
		m.Front.Delay, m.Front.PerRequest, m.Front.PerToken,
		m.Cost.Roofline.Context, m.Cost.Roofline.Token, m.Cost.Roofline.Pair, m.Cost.Roofline.Norm,
	}
	for _, t := range m.Cost.Terms {
		numbers = append(numbers, t.From, t.To, t.Under, t.Weight)
	}
	for _, f := range figures() {
		numbers = append(numbers, p.Validation.Errors[f.name])
	}
	lightest := m.Cost.Of(Step{Sequences: 1, Context: 1})
	switch {
	case slices.Min(numbers) < 0 || slices.Max(numbers) > float64(meter.Never)/1e6 || len(m.Cost.Terms) > mostTerms:
		return errors.New("a number in its model is out of range")
	case m.TokensPerStep < 1 || m.TokensPerStep > mostTokensPerStep || m.Seen.Sequences < 1 || m.Seen.KVTokens < 1 || !(lightest > 0):
		return errors.New("its model is incomplete")
	}
	return nil
}
