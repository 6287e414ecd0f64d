package stats

import (
	"math"
	"math/rand/v2"
	"testing"
)

func unitsOf(figures ...float64) (units []Unit) {
	for i, figure := range figures {
		units = append(units, Unit{figure * float64(i+1), float64(i + 1)})
	}
	return units
}

func TestShift(t *testing.T) {
	for name, test := range map[string]struct {
		figures     []float64
		least, most float64 // of the last third's ratio to the first
	}{
		"level":        {[]float64{5, 5, 5, 5, 5, 5, 5, 5, 5}, 1, 1},
		"a step up":    {[]float64{5, 5, 5, 5, 5, 10, 10, 10, 10}, 2, 2},
		"a step down":  {[]float64{5, 5, 5, 5, 5, 5, 1, 1, 1}, 0.2, 0.2},
		"one pause":    {[]float64{5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 0, 5}, 1, 1},
		"a standstill": {[]float64{5, 5, 5, 5, 5, 5, 5, 5, 0, 0, 0, 0}, 0, 0.5},
		"too few":      {[]float64{1, 1, 1, 1, 9, 9, 9, 9}, 1, 1},
		"no work":      {make([]float64, 12), 1, 1},
		"none":         {nil, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			shift, standardError := Shift(unitsOf(test.figures...))
			if ratio := math.Exp(shift); !(ratio > test.least-1e-9 && ratio < test.most+1e-9 && standardError < 1e-9) {
				t.Errorf("a ratio of %v with an error of %v, want %v to %v with none", ratio, standardError, test.least, test.most)
			}
		})
	}
}

func TestShiftKnowsItsOwnError(t *testing.T) {
	const draws = 2000
	random := rand.New(rand.NewPCG(1, 2))
	var squares, claimed float64
	for range draws {
		figures := make([]float64, 12)
		for i := range figures {
			figures[i] = math.Exp(0.1 * random.NormFloat64())
		}
		shift, standardError := Shift(unitsOf(figures...))
		squares, claimed = squares+shift*shift/draws, claimed+standardError/draws
	}
	if seen := math.Sqrt(squares); claimed < seen || claimed > 1.3*seen {
		t.Errorf("it claims an error of %v, and has one of %v", claimed, seen)
	}
}
