package meter

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestGapsBinnedLateGiveTheSameDistribution(t *testing.T) {
	var direct, late sketch
	for i := range Micros(3_000_000) {
		gap := i * 7919 % (100_000 + i/30)
		direct.add(gap.Milliseconds())
		late.addGap(gap)
	}
	if diff := cmp.Diff(direct.distribution(), late.distribution()); diff != "" {
		t.Error(diff)
	}
}
