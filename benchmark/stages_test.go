package benchmark

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/sim"
)

func sweep(t *testing.T, change func(*sim.Config), args string) gjson.Result {
	t.Helper()
	result, _ := commandInMemory(t, Bench, change, args)
	return result
}

func TestASweepFindsTheKnee(t *testing.T) {
	result := sweep(t, func(c *sim.Config) { c.MaxBatch = 8 }, "-c 2,4,8,16 --output-tokens 5,10 --repeat 2 -d 2s")
	got := result.Get("[stages.#,sweep.varies,sweep.repeats,sweep.knee_stages,stages.3.window_s,stages.13.point]|@ugly").Raw
	if want := `[16,["concurrency","output_tokens"],2,[2,6],2,{"input_tokens":"256","output_tokens":"10","repeat":2}]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if knees := sweep(t, func(*sim.Config) {}, "-c 1,2,4 --output-tokens 5 -d 2s").Get("sweep.knee_stages.#").Int(); knees != 0 {
		t.Error("a server that still scales has a knee")
	}
}

func TestASweepOverInputFitsPrefill(t *testing.T) {
	const args = "--input-tokens 100,1000,4000 --output-tokens 2 -n 5"
	result := sweep(t, func(c *sim.Config) { c.PrefillPerToken, c.CacheTokens = 100*time.Microsecond, 1<<20 }, args)
	near(t, result.Get("sweep.prefill_fits.0"), 1e-3, map[string]float64{"prefill_tokens_per_s": 10_000, "overhead_ms": 40, "r_squared": 1})
	if flat := sweep(t, func(*sim.Config) {}, args).Get("sweep.prefill_fits.0.prefill_tokens_per_s"); flat.Raw != "null" {
		t.Errorf("a flat TTFT gave a speed of %s", flat.Raw)
	}
}

func TestLaterStagesTakeADatasetsNextRows(t *testing.T) {
	var lines []string
	for i := range 8 {
		lines = append(lines, fmt.Sprintf(`{"prompt":"%d %s","output_tokens":%d}`, i, strings.Repeat("word ", 50), i+1))
	}
	result := sweep(t, caching, "-c 1,2 -n 4 --dataset "+datasetFile(t, lines...))
	near(t, result, 0, map[string]float64{"stages.0.output_tokens.total": 10, "stages.1.output_tokens.total": 26})
	alarms(t, result.Get("stages.1"), "[]")
}

// Each set-up's true capacity is where a sweep in steps of 1.6% first misses. Only a load with no chance
// in it has so sharp a limit; test/truth judges searches at random arrivals.
func TestCapacityLandsWithinFivePercent(t *testing.T) {
	batch := func(n int) func(*sim.Config) { return func(c *sim.Config) { c.MaxBatch = n } }
	slowing := func(c *sim.Config) { c.BatchSlowdown = ms }
	for name, tc := range map[string]struct {
		change           func(*sim.Config)
		by, flags, binds string
	}{
		"a batch":              {batch(4), "rate", "--arrival constant --slo ttft<300ms", "ttft<300ms"},
		"one at a time":        {batch(1), "rate", "--arrival constant --slo e2e<400ms --slo-share 0.9", "e2e<400ms"},
		"slowdown":             {slowing, "rate", "--arrival constant --slo ttft<500ms,tpot<25ms", "tpot<25ms"},
		"a queue that refuses": {func(c *sim.Config) { c.MaxBatch, c.MaxQueue = 4, 2 }, "rate", "--arrival constant --slo ttft<1s --slo-share 0.999", "failures"},
		"streams in a batch":   {batch(12), "concurrency", "--slo ttft<45ms --ramp 1s", "ttft<45ms"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flags := tc.flags + " -d 10s --input-tokens 32 --output-tokens 12 --no-metrics"
			result, code := commandInMemory(t, Capacity, tc.change, flags+" --cost-per-hour 3.6 --by "+tc.by)
			found := result.Get("capacity")
			low := found.Get("low").Num
			if code != 0 || found.Get("result").Str != "found" || found.Get("binds").Str != tc.binds || result.Get("stages.#").Int() > 12 {
				t.Errorf("exit code %d after %s probes: %s", code, result.Get("stages.#"), found)
			}
			near(t, found, 1e-6, map[string]float64{"cost_per_million_output_tokens": 1000 / found.Get("output_tokens_per_s").Num})

			var loads []float64
			for step := range 4 {
				if load := low * (1 + 0.016*float64(step)); tc.by == "rate" {
					loads = append(loads, load)
				} else {
					loads = append(loads, low+float64(min(step, 1)))
				}
			}
			loads = slices.Compact(loads)
			list := strings.Join(strings.Fields(strings.Trim(fmt.Sprint(loads), "[]")), ",")
			met := sweep(t, tc.change, flags+" --"+tc.by+" "+list).Get("stages.#.objectives.met").Array()
			if len(met) != len(loads) || !met[0].Bool() || !slices.ContainsFunc(met, func(m gjson.Result) bool { return !m.Bool() }) {
				t.Errorf("found %v, but the sweep %v gave %v", low, loads, met)
			}
		})
	}
}

func TestCapacitySaysWhenItFindsNoLimit(t *testing.T) {
	for args, want := range map[string]string{
		"--slo ttft<10ms":                       "3 lightest_fails",
		"--slo ttft<10ms --by concurrency":      "3 lightest_fails",
		"--slo ttft<1s --max 20":                "4 not_reached",
		"--slo ttft<1s --max 20 --strict=false": "0 not_reached",
	} {
		result, code := commandInMemory(t, Capacity, func(*sim.Config) {}, args+" -d 5s --output-tokens 5")
		if got := fmt.Sprint(code, " ", result.Get("capacity.result")); got != want || result.Get("stages.#").Int() > 5 {
			t.Errorf("%s: got %s after %s probes, want %s", args, got, result.Get("stages.#"), want)
		}
	}
}

func TestACapacityAsRoughAsWasAskedForIsFound(t *testing.T) {
	result, code := commandInMemory(t, Capacity, func(c *sim.Config) { c.MaxBatch = 12 },
		"--slo ttft<45ms -c 9 --max 14 --precision 0.6 -d 1s --input-tokens 32 --output-tokens 12 --no-metrics")
	found := result.Get("capacity")
	if got := fmt.Sprint(code, " ", found.Get("result"), " ", found.Get("low"), " ", found.Get("high")); got != "0 found 9 14" {
		t.Errorf("got %s: %s", got, found.Get("message"))
	}
}

func TestAQueueFailsAProbeThatMeetsLooseObjectives(t *testing.T) {
	// Four at a time, for 150 ms each, is 26.7 a second.
	result, _ := commandInMemory(t, Capacity, func(c *sim.Config) { c.MaxBatch = 4 },
		"--slo ttft<10m -d 10s --output-tokens 12 --arrival constant --no-metrics --max 40")
	near(t, result, 1.3, map[string]float64{"capacity.low": 26.7})
	if binds := result.Get("capacity.binds").Str; binds != "queue" {
		t.Errorf("bound by %q", binds)
	}
}

func TestCapacitySaysWhatItsRateCounts(t *testing.T) {
	for turns, want := range map[string]string{"1": "3 requests a second", "3": "3 conversations a second"} {
		result, _ := commandInMemory(t, Capacity, func(*sim.Config) {}, "--slo ttft<1s --max 3 -d 5s --output-tokens 5 --turns "+turns)
		if message := result.Get("capacity.message").Str; !strings.Contains(message, want) {
			t.Errorf("--turns %s: %q lacks %q", turns, message, want)
		}
	}
}

func TestFewSamplesNamesTheFlagThatEndedTheStage(t *testing.T) {
	for args, want := range map[string]string{"-n 5": "(-n)", "-d 1s": "(-d)"} {
		message := runInMemory(t, caching, args+" --output-tokens 5").Get(`verdict.findings.#(code=="few_samples").message`).Str
		if !strings.Contains(message, want) {
			t.Errorf("%s: %q lacks %s", args, message, want)
		}
	}
}
