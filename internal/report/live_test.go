package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"tokenmeter/internal/view"
)

func TestLiveBlocks(t *testing.T) {
	var out strings.Builder
	for _, width := range []int{79, 39, 19} {
		for frame, status := range []Status{
			{Phase: "connecting", Fraction: -1},
			{Phase: "measuring", Elapsed: 12 * time.Second, Fraction: 0.42, InFlight: 8, Progress: failing().tally().Progress()},
			{Phase: "finishing", Elapsed: 62 * time.Minute, Fraction: 1, InFlight: 2, Progress: uncounted().tally().Progress()},
		} {
			fmt.Fprintf(&out, "%s\n\n", strings.Join(status.block(view.Style{}, frame, width), "\n"))
		}
	}
	golden(t, "live.txt", out.String())
}

func TestLiveReturnsToWhereItBegan(t *testing.T) {
	var out strings.Builder
	width := 0
	live := NewLive(&out, view.Style{Color: true}, func() int { return width })
	top := "\r"
	for _, width = range []int{80, 80, 40, 0, 1, 200} {
		live.Update(Status{Phase: "measuring"})
		frame := out.String()
		if !strings.HasPrefix(frame, top) || strings.Contains(frame, ansi.HideCursor) {
			t.Errorf("at width %d, the frame should start with %q and keep the cursor: %q", width, top, frame)
		}
		top = "\r" + ansi.CursorUp(strings.Count(frame, "\n"))
		out.Reset()
	}
	live.Close()
	live.Close()
	if got, want := out.String(), top+ansi.EraseScreenBelow; got != want {
		t.Errorf("closing twice wrote %q, want %q", got, want)
	}
}

func TestLiveInAPipe(t *testing.T) {
	var out strings.Builder
	live := NewLive(&out, view.Style{Color: true}, nil)
	const total = 32 * time.Second
	progress := failing().tally().Progress()
	for elapsed := time.Duration(0); elapsed < total; elapsed += 200 * time.Millisecond {
		status := Status{Phase: "measuring", Elapsed: elapsed, Fraction: elapsed.Seconds() / total.Seconds(), InFlight: 8}
		if elapsed < time.Second {
			status.Phase = "ramp"
		} else if elapsed > 3*time.Second {
			status.Progress = progress
		}
		live.Update(status)
	}
	live.Close()
	golden(t, "live-pipe.txt", out.String())
}
