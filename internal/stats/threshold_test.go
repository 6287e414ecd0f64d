package stats

import (
	"math"
	"testing"
)

// trialsAt are of a server whose odds of a miss grow with the ninth power of the load, and reach 1% at 10.
func trialsAt(sent float64, loads ...float64) (trials []Trial) {
	for _, load := range loads {
		odds := math.Pow(load/10, 9) / 99
		trials = append(trials, Trial{load, math.Round(sent * odds / (1 + odds)), sent})
	}
	return trials
}

func TestFitThreshold(t *testing.T) {
	for name, trials := range map[string][]Trial{
		"around it":        trialsAt(5000, 8, 10, 11, 13, 16),
		"a lucky trial":    append(trialsAt(5000, 8, 10, 11, 13, 16), Trial{12, 0, 200}),
		"a hiccup":         append(trialsAt(5000, 8, 10, 11, 13, 16), Trial{6, 900, 1000}),
		"a load far above": append(trialsAt(5000, 8, 10, 11, 13, 16), Trial{1e5, 100, 100}),
	} {
		t.Run(name, func(t *testing.T) {
			fit := FitThreshold(trials, 0.01, 12, 0)
			if off := math.Abs(math.Log(fit.Load / 10)); !(off < 2*fit.Error && fit.Error < 0.05 && math.Abs(fit.Steepness-9) < 1.5) {
				t.Errorf("got %+v, want a load of 10 and a steepness of 9", fit)
			}
			if got, want := fit.At(2), 10*math.Pow(2, 1.0/9); !(math.Abs(got/want-1) < 0.05) {
				t.Errorf("the odds double at %v, want %v", got, want)
			}
		})
	}
}

// However long they are, trials far above a threshold do not show that the curve keeps its shape down to it.
func TestTrialsAboveAThresholdLeaveItUnsure(t *testing.T) {
	if fit := FitThreshold(trialsAt(5000, 12, 13, 15, 18), 0.01, 12, 0); !(math.Abs(fit.Load-10) < 0.5 && fit.Error > 0.05) {
		t.Errorf("got %+v", fit)
	}
}

func TestShortTrialsLeaveAThresholdOpen(t *testing.T) {
	if fit := FitThreshold(trialsAt(50, 4, 30), 0.01, 4, 0); !(fit.Error > 0.15) {
		t.Errorf("got %+v", fit)
	}
	blind, guided := FitThreshold(trialsAt(500, 5, 15), 0.01, 8, 0), FitThreshold(trialsAt(500, 5, 15), 0.01, 8, 7)
	if !(guided.Error < blind.Error && math.Abs(guided.Load-10) < 1) {
		t.Errorf("the steepness that was seen gives %+v, and without it %+v", guided, blind)
	}
}
