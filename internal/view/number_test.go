package view

import (
	"math"
	"testing"
)

func TestFigure(t *testing.T) {
	for v, want := range map[float64]string{
		0: "0", 1e-9: "<0.001", 0.0123: "0.012", 0.9996: "1.00", 6.123: "6.12", 9.996: "10.0", 45.67: "45.7",
		99.96: "100", 1234.5: "1,235", 999_999.4: "999,999", 999_999.6: "1.00M", 12.34e6: "12.3M", 4.2e12: "4.2e+12",
		math.MaxFloat64: "2e+308", -1500: "-1,500", math.Inf(1): "-", math.NaN(): "-",
	} {
		if got := Figure(v); got != want {
			t.Errorf("figure(%v) = %q, want %q", v, got, want)
		}
	}
}

func TestBriefDropsOnlyIdleZeros(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.5: "0.5", 10: "10", 100: "100", 2000: "2,000", 1e10: "1.0e+10"} {
		if got := Brief(v); got != want {
			t.Errorf("brief(%v) = %q, want %q", v, got, want)
		}
	}
}

func TestPercentNeverRoundsToAllOrNothing(t *testing.T) {
	for share, want := range map[float64]string{
		0: "0%", 1e-7: "<0.01%", 0.29: "29%", 0.989999: "98.99%", 0.99: "99%", 0.999999: "99.99%", 1: "100%",
	} {
		if got := Percent(share); got != want {
			t.Errorf("percent(%v) = %q, want %q", share, got, want)
		}
	}
}
