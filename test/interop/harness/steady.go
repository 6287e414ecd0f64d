//go:build interop

package harness

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/tidwall/gjson"
)

// WantSteadyState runs so many streams with no flag but the lengths. It holds the rates against the
// engine's own counter and Little's law, which a busy machine slows alike.
func WantSteadyState(t *testing.T, url string, streams int, lengths ...string) {
	t.Helper()
	run := Tokenmeter(t, slices.Concat([]string{"bench", url, "-c", strconv.Itoa(streams), "--json", "--strict=false"}, lengths)...).WantExit(t, 0)
	stage := gjson.Get(run.Stdout, "stages.0")
	number := func(path string) float64 { return stage.Get(path).Num }
	if number("lead.ramp_s") <= 0 || number("lead.warmup_s") <= 0 || number("requests.ok") != number("requests.sent") {
		t.Errorf("want a ramp, a warm-up and every request whole, and got %s and %s", stage.Get("lead"), stage.Get("requests"))
	}
	for what, pair := range map[string][2]float64{
		"the streams in flight":        {number("load.achieved.concurrency"), float64(streams)},
		"the rate times the latency":   {number("requests_per_s") * number("e2e_ms.mean") / 1000, float64(streams)},
		"the engine's tokens a second": {number("engine.models.0.output_tokens_per_s"), number("output_tokens_per_s")},
	} {
		const tolerance = 0.1
		if !(math.Abs(pair[0]/pair[1]-1) <= tolerance) {
			t.Errorf("%s: %g, want %g", what, pair[0], pair[1])
		}
	}
	for _, name := range []string{"output_tokens_per_s", `ttft\.p50`, `tpot\.p50`} {
		if number("intervals."+name+".low") <= 0 {
			t.Errorf("%s has no interval in %s", name, stage.Get("intervals"))
		}
	}
}

// WantCapacityIsTheBatch searches by concurrency. At twice the batch, a request waits for a whole
// answer, so slo must lie between that wait and an idle server's.
func WantCapacityIsTheBatch(t *testing.T, url string, batch int, slo string, lengths ...string) {
	t.Helper()
	run := Tokenmeter(t, slices.Concat([]string{"capacity", url, "--by", "concurrency", "--slo", slo, "--json", "--strict=false"}, lengths)...).WantExit(t, 0)
	found := gjson.Get(run.Stdout, "capacity")
	// The streams of a ramp end at even intervals, so the first few past the batch wait only for the next of them.
	if low := int(found.Get("low").Int()); low < batch || low >= 2*batch || found.Get("binds").Str != slo {
		t.Errorf("want a capacity from %d to under twice that, bound by %s, and got %s", batch, slo, found)
	}
}
