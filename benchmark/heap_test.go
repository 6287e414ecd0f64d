package benchmark

import (
	"runtime/debug"
	"testing"

	"tokenmeter/internal/load"
)

func TestOnlyALargeClosedLoopTightensTheHeap(t *testing.T) {
	const usual = 100
	defer debug.SetGCPercent(debug.SetGCPercent(usual))
	for _, c := range []struct {
		name, gogc string
		plan       load.Plan
		tightened  bool
	}{
		{"many streams", "", load.Plan{Concurrency: 1024}, true},
		{"few streams", "", load.Plan{Concurrency: 16}, false},
		{"a rate with a cap", "", load.Plan{Concurrency: 1024, Rate: 10}, false},
		{"the user's own setting", "100", load.Plan{Concurrency: 1024}, false},
	} {
		t.Setenv("GOGC", c.gogc)
		stop := fitHeapTo(c.plan)
		during := debug.SetGCPercent(usual)
		debug.SetGCPercent(during)
		stop()
		if after := debug.SetGCPercent(usual); during < usual != c.tightened || after != usual {
			t.Errorf("%s: %d%% during the stage and %d%% after it", c.name, during, after)
		}
	}
}
