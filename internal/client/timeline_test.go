package client

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

func TestTimelineUncertainty(t *testing.T) {
	// In events, "o" is one with output and "-" one without, and ":" a comment.
	type read struct {
		at, uncertainty time.Duration
		events          string
	}
	for _, test := range []struct {
		name   string
		timing meter.TimingSource
		reads  []read
		gaps   []meter.Micros
		want   meter.Uncertainty
	}{
		{"a late read of one event is exact", meter.KernelTiming, []read{{10 * ms, 5 * ms, "o"}, {30 * ms, 5 * ms, "o"}, {40 * ms, 5 * ms, "-"}},
			[]meter.Micros{20_000}, meter.Uncertainty{}},
		{"events sent together are not lag", meter.KernelTiming, []read{{10 * ms, 0, "oo-"}}, []meter.Micros{0}, meter.Uncertainty{}},
		{"the newest of a read is exact", meter.KernelTiming, []read{{10 * ms, 5 * ms, "-o"}}, nil, meter.Uncertainty{}},
		{"the first shares a late read", meter.KernelTiming, []read{{50 * ms, 40 * ms, "ooo"}},
			[]meter.Micros{0, 0}, meter.Uncertainty{FirstOutput: 40_000, LateEvents: 2}},
		{"the last shares a late read", meter.KernelTiming, []read{{10 * ms, 0, "o"}, {50 * ms, 30 * ms, "o--"}},
			[]meter.Micros{40_000}, meter.Uncertainty{LastOutput: 30_000, LateEvents: 1}},
		{"a late read in the middle", meter.KernelTiming, []read{{10 * ms, 0, "o"}, {50 * ms, 30 * ms, "oo"}, {60 * ms, 0, "o-"}},
			[]meter.Micros{40_000, 0, 10_000}, meter.Uncertainty{LateEvents: 1}},
		{"a comment is newer too", meter.KernelTiming, []read{{50 * ms, 40 * ms, "o:"}}, nil, meter.Uncertainty{FirstOutput: 40_000, LastOutput: 40_000, LateEvents: 1}},
		{"a slightly late read", meter.KernelTiming, []read{{10 * ms, ms / 10, "o-"}}, nil, meter.Uncertainty{FirstOutput: 100, LastOutput: 100}},
		{"stamps out of order", meter.KernelTiming, []read{{10 * ms, 0, "o"}, {8 * ms, 0, "o"}}, []meter.Micros{0}, meter.Uncertainty{}},
		{"without stamps every read is uncertain", meter.UserspaceTiming, []read{{10 * ms, 2 * ms, "o"}, {30 * ms, 3 * ms, "o"}, {40 * ms, 4 * ms, "-"}},
			[]meter.Micros{20_000}, meter.Uncertainty{FirstOutput: 2000, LastOutput: 3000, End: 4000, LateEvents: 2}},
	} {
		t.Run(test.name, func(t *testing.T) {
			line := timeline{started: time.Unix(1000, 0)}
			for _, read := range test.reads {
				line.arrival = transport.Arrival{At: line.started.Add(read.at), Uncertainty: read.uncertainty, Kernel: test.timing == meter.KernelTiming}
				for _, event := range read.events {
					if event == ':' {
						line.supersede()
						continue
					}
					line.add(map[rune]wire.Delta{'o': {Text: "a"}}[event], new(wire.Reply))
				}
			}
			r := meter.Record{Outcome: meter.OK, Streamed: true, End: line.end()}
			line.writeTo(&r)
			if diff := cmp.Diff([]any{test.timing, test.gaps, test.want}, []any{r.Timing, r.Gaps, r.Uncertainty}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestTimelineBoundsItsEvents(t *testing.T) {
	for events, allowed := range map[int]bool{MaxEvents: true, MaxEvents + 1: false} {
		if err := (&timeline{events: events}).checkLimits(); (err == nil) != allowed {
			t.Errorf("%d events: %v", events, err)
		}
	}
}
