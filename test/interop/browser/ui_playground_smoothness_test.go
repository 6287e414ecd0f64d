//go:build interop && smoothness

package browser

import (
	"testing"
	"time"
)

// TestPlaygroundSmoothness reports frame rates and asserts none. It takes a minute, so it has a build tag of its own:
//
//	go test -tags interop,smoothness -count=1 -v -run Smoothness ./test/interop/browser
func TestPlaygroundSmoothness(t *testing.T) {
	shapes := []string{"mixed", "paragraph", "code"}
	var seen map[string]struct {
		Outcome                                 string
		FramesPerSecond, P99GapMs, LongestGapMs float64
		LongTasks                               int
	}
	drive(t, "smoothness.cjs", startUI(t, startScriptedEngine(t, time.Millisecond)), shapes, &seen)
	for _, shape := range shapes {
		frames := seen[shape]
		t.Logf("%s: %.1f frames/s; gaps of %.0f ms at p99 and %.0f ms at most; %d tasks over 50 ms",
			shape, frames.FramesPerSecond, frames.P99GapMs, frames.LongestGapMs, frames.LongTasks)
		if frames.Outcome != "ok" {
			t.Errorf("%s: want a whole answer, got %+v", shape, frames)
		}
	}
}
