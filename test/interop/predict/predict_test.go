//go:build interop

// Package predict holds predictions against real vLLM and SGLang, whose stand-ins have costs of several forms, and against llama.cpp.
package predict

import (
	"cmp"
	"flag"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

var keep = flag.String("keep", "", "leave the run folders in this one")

type server struct {
	name, formula string
	batch, budget int
}

// Only the first cost has the form that a fit tries. The second pads a batch to a power of two, and pays for leaving
// its CUDA graph. The third loads more experts for more tokens, until it has them all.
var servers = []server{
	{"roofline", "2+0.05*S+((18+0.0002*KV)**3+(0.07*(P+S)+0.000008*A)**3)**(1/3)", 48, 1024},
	{"padded", "16+0.3*2**math.ceil(math.log2(max(S,1)))+(9+0.012*P**1.25 if P else 0)+0.00015*KV", 32, 512},
	{"experts", "12+22*(1-math.exp(-(P+S)/24))+0.05*P+0.6*math.sqrt(S)+0.03*math.sqrt(KV)+0.00001*A", 56, 1536},
}

// A load is at a share of the most that the server is predicted to serve, or else a closed loop.
type load struct {
	share float64
	flags string
}

var loads = []load{
	{0.85, "--input-tokens 512 --output-tokens 64"},
	{0.3, "--input-tokens 1000+-300 --output-tokens 50-250"},
	{0.7, "--input-tokens 2000-5000 --output-tokens 32"},
	{0.5, "--input-tokens 2400 --prefix-tokens 2000 --prefixes 2 --output-tokens 40-120"},
	{0, "-c 20 --input-tokens 300-1500 --output-tokens 40-160"},
}

var figures = []string{"e2e.p50", "tpot.p50", "ttft.p50", "ttft.p99"}

type tally struct {
	misses          map[string][]float64
	held, intervals int
}

func newTally() *tally { return &tally{misses: map[string][]float64{}} }

func TestPredictionsHoldOnRealEngines(t *testing.T) {
	harness.Build(t)
	for _, engine := range []string{"vllm", "sglang"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			all := newTally()
			for _, s := range servers {
				t.Run(s.name, func(t *testing.T) { all.measure(t, engine, s) })
			}
			all.want(t, map[string]float64{"e2e.p50": 0.03, "tpot.p50": 0.03, "ttft.p50": 0.08, "ttft.p99": 0.14, "capacity": 0.05})
		})
	}
}

func (all *tally) measure(t *testing.T, engine string, s server) {
	dir := filepath.Join(cmp.Or(*keep, t.TempDir()), engine+"-"+s.name)
	url := start(t, engine, s)
	profile := gjson.Parse(harness.Tokenmeter(t, "profile", url, "--no-metrics", "--json", "--out", dir).WantExit(t, 0).Stdout)
	harness.WantEqual(t, "max_batch", int(profile.Get("max_batch").Int()), s.batch)
	harness.WantEqual(t, "token_budget", int(profile.Get("token_budget").Int()), s.budget)
	harness.WantEqual(t, "prefill first", profile.Get("model.prefill_first").Bool(), engine == "sglang")
	for i, load := range loads {
		all.compare(t, url, dir, i, load, "24s")
	}
	all.add("capacity", capacityMiss(t, url, dir))
}

// A real model on one core needs a machine that is otherwise quiet.
func TestPredictionsHoldOnLlamaCpp(t *testing.T) {
	harness.Build(t)
	url, dir := harness.StartLlama(t, testbed.SmolQ4), filepath.Join(cmp.Or(*keep, t.TempDir()), "llama")
	t.Log(harness.Slow(t, "profile", url, "--out", dir).WantExit(t, 0).Stdout)
	all := newTally()
	for i, load := range []load{
		{0.5, "--input-tokens 100-400 --output-tokens 16"},
		{0.8, "--input-tokens 90 --output-tokens 10-40"},
		{0.4, "--input-tokens 500-800 --output-tokens 8"},
		{0, "-c 3 --input-tokens 150-300 --output-tokens 20-40"},
		{0, "-c 1 --input-tokens 600 --prefix-tokens 500 --output-tokens 24"},
	} {
		all.compare(t, url, dir, i, load, "60s")
	}
	all.want(t, map[string]float64{"e2e.p50": 0.1, "ttft.p50": 0.2})
}

func (all *tally) want(t *testing.T, targets map[string]float64) {
	for _, name := range append(figures, "capacity") {
		misses := slices.Sorted(slices.Values(all.misses[name]))
		target, judged := targets[name]
		if len(misses) > 0 {
			t.Logf("%s: median error %.1f%%, worst %.1f%%, of %d", name, 100*misses[len(misses)/2], 100*slices.Max(misses), len(misses))
		}
		if judged && (len(misses) == 0 || misses[len(misses)/2] > target) {
			t.Errorf("the median error of %s is not within %.0f%%", name, 100*target)
		}
	}
	if t.Logf("%d of %d intervals held the measurement", all.held, all.intervals); 100*all.held < 85*all.intervals {
		t.Error("that is under 85%")
	}
}

func start(t *testing.T, engine string, s server) string {
	launch, flags := testbed.StartVLLM, []string{"--max-num-seqs", strconv.Itoa(s.batch), "--max-num-batched-tokens", strconv.Itoa(s.budget), "--num-gpu-blocks-override", "1536"}
	if engine == "sglang" {
		launch, flags = testbed.StartSGLang, []string{"--max-running-requests", strconv.Itoa(s.batch), "--chunked-prefill-size", strconv.Itoa(s.budget)}
	}
	started, err := launch(t.Context(), testbed.StandIn{Formula: s.formula}, flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { started.Stop() })
	return started.URL
}

func run(t *testing.T, args ...[]string) gjson.Result {
	return gjson.Parse(harness.Tokenmeter(t, append(slices.Concat(args...), "--json", harness.Lenient)...).Stdout)
}

func capacity(t *testing.T, dir string, flags []string) float64 {
	result := harness.Tokenmeter(t, append([]string{"predict", dir, "--json", harness.Lenient}, flags...)...)
	low := gjson.Get(result.Stdout, "capacity.low").Num
	if low == 0 {
		profile, _ := os.ReadFile(filepath.Join(dir, "profile.json"))
		t.Fatalf("no capacity is predicted: %v\nfrom the profile:\n%s", result, profile)
	}
	return low
}

func rate(r float64) []string { return []string{"--rate", strconv.FormatFloat(r, 'g', 3, 64)} }

func (all *tally) add(name string, miss float64) {
	all.misses[name] = append(all.misses[name], math.Abs(miss))
}

// compare gives bench and predict the same flags, and so the same arrivals and lengths.
func (all *tally) compare(t *testing.T, url, dir string, n int, l load, window string) {
	flags := strings.Fields(l.flags)
	if l.share > 0 {
		flags = append(flags, rate(l.share*capacity(t, dir, append(flags, "--slo", "e2e<10m")))...)
	} else {
		flags = append(flags, "--ramp", "3s")
	}
	flags = append(flags, "--warmup", "4s", "-d", window, "--seed", strconv.Itoa(n+2))
	measured := run(t, []string{"bench", url, "--out", dir + "-load" + strconv.Itoa(n)}, flags).Get("stages.0")
	predicted := run(t, []string{"predict", dir}, flags).Get("stages.0")
	var line []string
	for _, name := range figures {
		path := strings.Replace(name, ".", "_ms.", 1)
		truth, interval := measured.Get(path).Num, predicted.Get("intervals."+gjson.Escape(name))
		miss := predicted.Get(path).Num/truth - 1
		all.add(name, miss)
		if all.intervals++; interval.Get("low").Num <= truth && truth <= interval.Get("high").Num {
			all.held++
		}
		line = append(line, name, strconv.FormatFloat(truth, 'f', 1, 64), strconv.FormatFloat(100*miss, 'f', 1, 64)+"%")
	}
	t.Log(flags, line)
}

// capacityMiss measures on both sides of a predicted capacity, and finds where between them the objective is just met.
// That is on the end-to-end time, which rises smoothly. Where prompts go first, TTFT stays flat until the queue grows.
func capacityMiss(t *testing.T, url, dir string) float64 {
	const side, limit = 1.06, 5000
	flags := []string{"--input-tokens", "400-1600", "--output-tokens", "40-120", "--slo", "e2e<5s", "--slo-share", "0.9", "--warmup", "10s", "-d", "30s"}
	predicted := capacity(t, dir, flags)
	var figure [2]float64
	for i, share := range []float64{1 / side, side} {
		stage := run(t, []string{"bench", url, "--out", dir + "-side" + strconv.Itoa(i)}, flags, rate(share*predicted)).Get("stages.0")
		figure[i] = stage.Get("objectives.each.0.figure").Num
	}
	measured := predicted * math.Pow(side, 2*math.Log(limit/figure[0])/math.Log(figure[1]/figure[0])-1)
	t.Logf("capacity: %.3g predicted, and %.3g measured, between end-to-end times of %.1f ms", predicted, measured, figure)
	return predicted/measured - 1
}
