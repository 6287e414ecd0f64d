package compare

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

var allCorrelations = flag.Bool("all-correlations", false, "measure the whole table of docs/compare.md")

// calls counts the comparisons that called something changed.
type calls struct {
	median, medianConfirmed, anyConfirmed int
}

func (n *calls) add(t *testing.T, c *Comparison) {
	t.Helper()
	if median := rowOf(t, c, "ttft.p50"); median.Confirmed {
		n.median, n.medianConfirmed = n.median+1, n.medianConfirmed+1
	} else if median.Significant {
		n.median++
	}
	if slices.ContainsFunc(c.Rows(), func(r *Row) bool { return r.Confirmed }) {
		n.anyConfirmed++
	}
}

func TestCallsUnderCorrelatedNoise(t *testing.T) {
	correlations := []float64{0.5, 0.7}
	if *allCorrelations {
		correlations = []float64{0, 0.5, 0.7, 0.8, 0.9, 0.95}
	}
	for _, correlation := range correlations {
		t.Run(fmt.Sprint(correlation), func(t *testing.T) {
			t.Parallel()
			var same, risen calls
			for seed := range uint64(200) {
				random := rand.New(rand.NewPCG(seed, 8))
				steady := recipe{correlation: correlation, onlyTTFT: !*allCorrelations}
				slower := steady
				slower.rise = 0.1
				a := generateRun(t, random, steady)
				same.add(t, compared(t, a, generateRun(t, random, steady), 0.99, ""))
				risen.add(t, compared(t, a, generateRun(t, random, slower), 0.99, ""))
			}
			t.Logf("of 200: unchanged %+v, risen %+v", same, risen)
			if same.median > 10 || same.anyConfirmed > 10 {
				t.Error("over 10 false alarms")
			}
			if correlation <= 0.7 && risen.median < 180 {
				t.Error("the rise was found fewer than 180 times")
			}
		})
	}
}

func TestWholeTableDoesNotCryWolf(t *testing.T) {
	const pairs = 60
	var same calls
	for seed := range uint64(pairs) {
		random, steady := rand.New(rand.NewPCG(seed, 10)), recipe{requests: 200, correlation: 0.5}
		same.add(t, compared(t, generateRun(t, random, steady), generateRun(t, random, steady), 0.95, ""))
	}
	if same.anyConfirmed > pairs/20 {
		t.Errorf("of %d: %+v", pairs, same)
	}
}

// Each run has an offset of its own, which blocks mistake for a change.
func TestRepeatsSeeDrift(t *testing.T) {
	const pairs = 60
	var same, risen calls
	for seed := range uint64(pairs) {
		random := rand.New(rand.NewPCG(seed, 9))
		drifting := func(rise float64) *Run {
			recipes := make([]recipe, 5)
			for i := range recipes {
				recipes[i] = recipe{requests: 60, rise: rise + 0.08*random.NormFloat64()}
			}
			return generateRun(t, random, recipes...)
		}
		a := drifting(0)
		same.add(t, compared(t, a, drifting(0), 0.95, ""))
		risen.add(t, compared(t, a, drifting(0.3), 0.95, ""))
	}
	if same.median > pairs/10 || same.anyConfirmed > pairs/20 || risen.median < pairs*9/10 {
		t.Errorf("of %d: unchanged %+v, risen %+v", pairs, same, risen)
	}
}

// These runs are too short for an interval on most rows, and each has an offset of its own.
func TestShortRunsAreRarelyCalledApart(t *testing.T) {
	const pairs = 200
	for _, size := range [][2]int{{4, 4}, {10, 10}, {100, 3}, {100, 10}} {
		for _, correlation := range []float64{0, 0.7} {
			var falseClaims, falseAlarms, found int
			for seed := range uint64(pairs) {
				random := rand.New(rand.NewPCG(seed, 11))
				short := func(requests int, rise float64) *Run {
					return generateRun(t, random, recipe{requests: requests, correlation: correlation, rise: rise + 0.05*random.NormFloat64()})
				}
				a := short(size[0], 0)
				same := compared(t, a, short(size[1], 0), 0.95, "ttft.p50>+10%")
				if slices.ContainsFunc(same.Rows(), func(r *Row) bool { return r.Confirmed }) {
					falseClaims++
				}
				if same.Checks[0].Outcome == Regressed {
					falseAlarms++
				}
				switch outcome := compared(t, a, short(size[1], 4), 0.95, "ttft.p50>+10%").Checks[0].Outcome; outcome {
				case Regressed:
					found++
				case Unproven:
				default:
					t.Errorf("%v requests, seed %d: a fivefold TTFT has the outcome %v", size, seed, outcome)
				}
			}
			t.Logf("%v requests, correlation %v, of %d: %d false claims, %d false alarms, %d found", size, correlation, pairs, falseClaims, falseAlarms, found)
			if falseClaims > pairs/20 || found < pairs*8/10 {
				t.Error("over 5% of false claims, or under 80% found")
			}
		}
	}
}
