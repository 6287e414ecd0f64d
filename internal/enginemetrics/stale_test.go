package enginemetrics

import (
	"fmt"
	"testing"
)

// sglangPage is of a server with answers under way, none of which has ended.
func sglangPage(running, speed, decoded, begun int) string {
	return fmt.Sprintf(`sglang:num_running_reqs %d
sglang:gen_throughput %d
sglang:generation_tokens_total 50
sglang:realtime_tokens_total{mode="prefill_compute"} %[3]d
sglang:realtime_tokens_total{mode="decode"} %[3]d
sglang:time_to_first_token_seconds_count %d`, running, speed, decoded, begun)
}

func TestSGLangsOutputIsCountedAtEveryStep(t *testing.T) {
	got := newFeeder(t, nil).window(sglangPage(0, 0, 1000, 10), sglangPage(4, 390, 1396, 14), sglangPage(4, 401, 1796, 14)).Figures()
	same(t, "tokens, rate and whether they are live", []any{got.OutputTokens, got.OutputRate, got.OutputLive}, []any{new(800.0), new(400.0), true})
}

func TestAStaleGaugeIsNoEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		pages  []string
		level  *Gauge
		latest *float64
	}{
		"it is repeated while the engine works": {
			[]string{sglangPage(2, 90, 0, 0), sglangPage(2, 90, 10, 0), sglangPage(2, 90, 20, 0), sglangPage(4, 91, 30, 0), sglangPage(4, 91, 40, 0)},
			&Gauge{Mean: 3, Max: 4, Samples: 2, Busy: 2}, new(4.0),
		},
		"it is set anew to the same value": {
			[]string{sglangPage(2, 90, 0, 0), sglangPage(2, 91, 10, 0)}, &Gauge{Mean: 2, Max: 2, Samples: 2, Busy: 2}, new(2.0),
		},
		"the engine is idle": {[]string{sglangPage(0, 0, 5, 1), sglangPage(0, 0, 5, 1)}, &Gauge{Samples: 2}, new(0.0)},
		"it shows none running while tokens come": {
			[]string{sglangPage(0, 0, 0, 0), sglangPage(0, 90, 10, 1), sglangPage(0, 90, 20, 1)}, &Gauge{Samples: 1}, nil,
		},
	} {
		w := newFeeder(t, nil).window(c.pages...)
		same(t, name, []any{w.Gauge(Running), w.Latest(Running)}, []any{c.level, c.latest})
	}
}
