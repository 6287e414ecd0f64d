package enginemetrics

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestCountersOverTime(t *testing.T) {
	const failed = "not a page"
	short := strings.NewReplacer(
		"A ", `sglang:generation_tokens_total{dp_rank="0",tp_rank="0"} `, "a ", `sglang:generation_tokens_total{dp_rank="0",tp_rank="1"} `,
		"B ", `sglang:generation_tokens_total{dp_rank="1"} `, "S ", startTime+" ", ";", "\n",
	)
	for name, c := range map[string]struct {
		pages       []string
		total, rate float64
		restarted   bool
	}{
		"a fallen counter":              {[]string{"A 100", "A 110", "A 4"}, 14, 7, true},
		"one replica's restart":         {[]string{"A 100;B 5", "A 2;B 500"}, 497, 497, true},
		"a new start time":              {[]string{"S 1000;A 5", "S 2000;A 30"}, 30, 30, true},
		"a start time that drifts":      {[]string{"S 1000;A 5", "S 1001;A 30"}, 25, 25, false},
		"a return after a restart":      {[]string{"S 1000;A 5", "S 2000", "S 2000;A 30"}, 30, 15, true},
		"a first event":                 {[]string{"", "", "A 30"}, 30, 15, false},
		"a first event beside odd text": {[]string{"?", "?", "?;A 30"}, 30, 15, false},
		"a series that returns":         {[]string{"A 100", "", "A 120"}, 20, 10, false},
		"a late return":                 {slices.Concat([]string{"A 9000"}, make([]string, 99), []string{"A 9100"}), 100, 1, false},
		"a replica that leaves":         {[]string{"A 10;B 10", "A 20", "A 30"}, 20, 10, false},
		"one that leaves by odd text":   {slices.Concat([]string{"A 0;B 9"}, slices.Repeat([]string{"A 12;?"}, 12)), 12, 1, false},
		"a failed scrape":               {[]string{"A 100", failed, failed, "A 130"}, 30, 10, false},
		"a rank that appears":           {[]string{"A 100", "A 110;a 110", "A 120;a 120"}, 20, 10, false},
		"a rank that returns":           {[]string{"A 100;a 100", "A 110", "A 120;a 120"}, 20, 10, false},
		"ranks out of step":             {[]string{"A 100;a 100", "A 110;a 100", "A 110;a 110"}, 10, 5, false},
		"NaN at first":                  {[]string{"A NaN", "A 9000", "A 9010"}, 10, 10, false},
		"NaN on the way":                {[]string{"A 0;B 0", "A NaN;B 10", "A 20;B NaN", "A 30;B 30"}, 60, 20, false},
		"labels in another order": {[]string{
			`sglang:gen_tokens_total{x="1",y="2"} 900`, `sglang_gen_tokens_total{y="2", x="1",z=""} 910`,
		}, 10, 10, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFeeder(t, nil)
			var w Window
			var restarted bool
			for _, page := range c.pages {
				if page == failed {
					if _, err := f.try(page); !errors.Is(err, ErrNotMetrics) {
						t.Fatal(err)
					}
					continue
				}
				sample := f.read("sglang:num_running_reqs 1\n" + short.Replace(page))
				w.Add(&sample.Models[0], sample.Seconds)
				restarted = restarted || sample.Restarted
			}
			same(t, "total and rate", []*float64{w.Total(OutputTokens), w.Rate(OutputTokens)}, []*float64{&c.total, &c.rate})
			same(t, "restarted", restarted, c.restarted)
		})
	}
}

func TestAReturnIsNoLeapToALaterWindow(t *testing.T) {
	f := newFeeder(t, nil)
	f.read("tgi_request_success 100", "tgi_queue_size 0", "tgi_queue_size 0")
	same(t, "rate", f.window("tgi_request_success 130").Rate(Requests), new(10.0))
}

func TestEnergySurvivesANewPod(t *testing.T) {
	page := func(pod string, joules int) string {
		return fmt.Sprintf(`DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{UUID="u",pod=%q} %d000`, pod, joules)
	}
	f := newFeeder(t, nil)
	same(t, "at the change", f.read(page("a", 9000), page("b", 9100)).GPUs[0].Increases, nil)
	same(t, "after it", f.read(page("b", 9200)).GPUs[0].Increases, values{GPUEnergy: 100})
}

func TestAnotherEngineStartsAfresh(t *testing.T) {
	got := newFeeder(t, nil).read("tgi_queue_size 0", "vllm:generation_tokens_total 9000")
	if !got.Restarted || len(got.Models[0].Increases) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestMissingIsNotZero(t *testing.T) {
	idle := "sglang:num_running_reqs 0\nsglang:spec_accept_rate 0\nsglang:token_usage 40"
	w := newFeeder(t, nil).window(idle, idle, idle)
	same(t, "an idle engine's figures", w.Figures(), Figures{})
	same(t, "levels", []*float64{w.Latest(Running), w.Latest(Waiting), w.Latest(KVCacheUsage)}, []*float64{new(0.0), nil, nil})

	page := grown(enginePages()[0].page, 100)
	same(t, "a first page's figures", newFeeder(t, nil).window(page).Figures(), Figures{})
	still := newFeeder(t, nil).window(page, page).Figures()
	if *still.OutputRate != 0 || still.TTFT != nil || still.CacheHitRate != nil {
		t.Errorf("with no traffic: %+v", still)
	}
}

// Each line of each page is spoilt in turn, in each of some steady scrapes. Whatever is
// reported must be right, for any window, and the totals must be made up. The first page is
// not judged, since it cannot tell what an odd line was.
func TestAnOddLineMakesNoLeapOrDip(t *testing.T) {
	const scrapes = 4
	spoilers := []func(line string) string{
		func(line string) string { return line[:strings.LastIndexByte(line, ' ')] + " oops" },
		func(line string) string { return line[:strings.LastIndexByte(line, ' ')] + " -1" },
		func(line string) string { return line[:len(line)/3] },
		func(line string) string { return "\x00" + line },
	}
	table := newFeeder(t, nil)
	for _, c := range enginePages() {
		var pages [scrapes]string
		for n := range pages {
			pages[n] = grown(c.page, float64(100+n))
		}
		for at := range scrapes - 1 {
			lines := strings.Split(pages[at], "\n")
			for i, line := range lines {
				spoil := spoilers[(i+at)%len(spoilers)]
				if line == "" || line[0] == '#' || len(lines) < 6 { // a tiny page may be left with no engine
					continue
				}
				f, whole := table.again(), map[Subject]*Window{}
				for n, page := range pages {
					if n == at {
						page = strings.Join(slices.Concat(lines[:i], []string{spoil(line)}, lines[i+1:]), "\n")
					}
					sample := f.read(page)
					if what := fmt.Sprintf("%s, page %d, with %q in page %d", c.name, n, spoil(line), at); n > 0 {
						checkSteady(t, what, sample, c.want, whole)
					}
				}
				for subject, w := range whole {
					for q, want := range c.want[subject] {
						if got := w.Total(q); q.kind() == total && at > 0 && (got == nil || !near(*got, want*(scrapes-1))) {
							t.Errorf("%s: with %q in page %d, the total of %s is not made up", c.name, spoil(line), at, q)
						}
					}
				}
			}
		}
	}
}

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-6*b }

func checkSteady(t *testing.T, what string, sample Sample, want subjects, whole map[Subject]*Window) {
	t.Helper()
	if sample.Restarted {
		t.Errorf("%s: a false restart", what)
	}
	for _, r := range slices.Concat(sample.Models, sample.GPUs) {
		if whole[r.Subject] == nil {
			whole[r.Subject] = &Window{}
		}
		var alone Window
		alone.Add(&r, sample.Seconds)
		whole[r.Subject].Add(&r, sample.Seconds)
		for q, value := range flatten(r) {
			got := []float64{value}
			if q.kind() == total {
				got = []float64{*alone.Rate(q), *whole[r.Subject].Rate(q)}
			}
			if right := want[r.Subject][q]; !near(slices.Max(got), right) || !near(slices.Min(got), right) {
				t.Errorf("%s: %s is %v, want %v", what, q, got, right)
			}
		}
	}
}

func TestAnOddLineCostsOnlyItself(t *testing.T) {
	const good = `vllm:num_requests_running{model_name="m"} 3` + "\n"
	for _, odd := range []string{
		"<html>", "vllm:num_requests_running", `vllm:num_requests_running{model_name="m`, "vllm:num_requests_running{a=b} 1",
		`vllm:num_requests_running{model_name="m"} abc`, `vllm:num_requests_running{model_name="other"} +Inf`, strings.TrimSpace(good),
		`vllm:time_to_first_token_seconds_bucket{le="x"} 1`, "vllm:num_requests_waiting{" + strings.Repeat(`a="b",`, maxLabels+1) + "} 1",
		`vllm:num_requests_running{model_name="` + strings.Repeat("x", 1<<20) + `"} 1`,
	} {
		for _, page := range []string{good + odd, odd + "\n" + good} {
			got := newFeeder(t, nil).read(page, page)
			same(t, fmt.Sprintf("with %.60q", odd), bySubject(got), subjects{{Name: "m"}: {Running: 3}})
			same(t, "odd lines", got.OddLines, 1)
		}
	}
}

func TestTheOrderOfLinesChangesNoBit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var template string
	for i := range 30 {
		template += fmt.Sprintf("vllm:kv_cache_usage_perc{engine=\"%d\"} %g\n", i, random.Float64())
		template += fmt.Sprintf("vllm:prompt_tokens_total{engine=\"%d\"} +%g\n", i, random.ExpFloat64())
		template += fmt.Sprintf("vllm:time_to_first_token_seconds{engine=\"%d\"} ~%g\n", i, random.ExpFloat64())
	}
	f := newFeeder(t, nil)
	want := f.read(grown(template, 1), grown(template, 2))
	for range 10 {
		lines := strings.Split(grown(template, 2), "\n")
		random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		if got := f.again().read(grown(template, 1), strings.Join(lines, "\n")); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
	}
}

func manySeries(format string, from, n int) string {
	var page strings.Builder
	for i := range n {
		fmt.Fprintf(&page, format+"\n", from+i)
	}
	return page.String()
}

func TestPagesThatAreRefused(t *testing.T) {
	const steady = "vllm:generation_tokens_total "
	for page, want := range map[string]string{
		"# HELP a b\n":                  ErrNoMetrics.Error(),
		"OK":                            ErrNotMetrics.Error(),
		"request_success_total 1\nup 1": ErrNoEngine.Error(),
		manySeries(`vllm:num_requests_running{a="%d"} 1`, 0, maxSeries+1):                        "limit of 50000",
		manySeries(`vllm:num_requests_running{a="%d`+strings.Repeat("x", 10_000)+`"} 1`, 0, 900): "8 MiB",
		manySeries(`vllm:num_requests_running{model="%d"} 1`, 0, MaxSubjects+1):                  "257 models",
	} {
		f := newFeeder(t, nil)
		f.read(steady + "100")
		if _, err := f.try(page); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want %q", page, err, want)
		}
		same(t, "series kept", len(f.reader.store.byID), 1)
		same(t, "rate after the gap", f.window(steady+"120").Rate(OutputTokens), new(10.0))
	}
}

func TestLabelChurnIsBounded(t *testing.T) {
	const perPage = 200
	f := newFeeder(t, nil)
	for n := range 40 {
		page := manySeries(`vllm:num_requests_running{id="%d`+strings.Repeat("x", 3000)+`"} 1`, n*perPage, perPage)
		got := f.read(fmt.Sprintf("%svllm:generation_tokens_total %d", page, 9000+n))
		if n > 0 {
			same(t, "quantities", flatten(got.Models[0]), values{Running: perPage, Replicas: perPage, RunningMost: 1, RunningFewest: 1, OutputTokens: 1})
		}
		if st := &f.reader.store; st.overfull() || len(st.bySpelling) != len(st.byID) {
			t.Fatalf("after %d pages it keeps %d series, of %d bytes", n+1, len(st.byID), st.bytes)
		}
	}
}
