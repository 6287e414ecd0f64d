package top

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"tokenmeter/internal/enginemetrics"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateNaNs()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestTargetsAreStaggeredAndIndependent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &fake{page: counting, delay: func(int) time.Duration { return 2200 * time.Millisecond }}
		prompt, huge := &fake{page: counting}, &fake{page: counting, rest: 1500 * time.Millisecond}
		repeat := &fake{url: "http://gpu1:8000", page: counting}
		v := watch(t, slow, prompt, huge, repeat).wait(3900 * time.Millisecond)

		for f, want := range map[*fake]string{slow: "[0s 3s]", prompt: "[250ms 1.25s 2.25s 3.25s]", huge: "[500ms 2.5s]", repeat: "[750ms]"} {
			equal(t, "the scrapes of "+f.url, fmt.Sprint(f.scraped), want)
		}
		equal(t, "rows", len(v.rows), 3)
	})
}

func TestOnceScrapesAllTargetsTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		board := newBoard(t, &fake{page: counting}, &fake{page: during(0, 1, counting)}, &fake{page: during(1, 2, counting)})
		board.Once(t.Context())
		rows := board.Rows()

		equal(t, "time taken", time.Since(start), time.Second)
		equal(t, "rates", []*float64{rows[0].OutputRate, rows[1].OutputRate, rows[2].OutputRate}, []*float64{new(100.0), nil, nil})
		equal(t, "running", []*float64{rows[0].Running, rows[1].Running, rows[2].Running}, []*float64{new(2.0), nil, new(2.0)})
	})
}

func TestRoundsHoldAFreshRateForEveryTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board := newBoard(t, &fake{page: counting}, &fake{page: counting}, &fake{page: counting})
		go board.Watch(t.Context())
		var round float64
		for rows := range board.Rounds(t.Context()) {
			round++
			for _, r := range rows {
				equal(t, "the window of "+r.URL, r.Seconds, &round)
			}
			if round == 3 {
				break
			}
		}
	})
}

func TestTheWindowSlides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := watch(t, &fake{page: func(second int) string { return counting(min(second, 20)) }})
		equal(t, "the rate at first", v.wait(0).rows[0].OutputRate, nil)
		equal(t, "the rate under load", v.wait(20 * time.Second).rows[0].OutputRate, new(100.0))
		equal(t, "the rate half a window later", v.wait(5 * time.Second).rows[0].OutputRate, new(50.0))
		equal(t, "the rate when idle", v.wait(5 * time.Second).rows[0].OutputRate, new(0.0))
		equal(t, "points kept", len(v.wait(10 * time.Minute).rows[0].history), historyLength)
	})
}

func TestAnOutageIsAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := watch(t, &fake{page: func(second int) string { return during(0, 3, counting)(second) + during(30, 99, counting)(second) }})
		dead := v.wait(29 * time.Second).rows[0]
		equal(t, "a dead row", []any{dead.State, dead.Model, dead.Running, dead.Figures}, []any{enginemetrics.Down, Text("m"), (*float64)(nil), enginemetrics.Figures{}})
		v.shows("down 26s: ", "connection refused", "down since 00:00:03")

		equal(t, "the rate over the outage", v.wait(time.Second).rows[0].OutputRate, nil)
		back := v.wait(2 * time.Second).rows[0]
		equal(t, "history", back.history.values(figures.output, back.At, time.Second, 4), []float64{math.NaN(), math.NaN(), 100, 100})
	})
}

func TestRatesAreWithheldWhileARestartIsInTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := watch(t, &fake{page: func(second int) string { return counting(1000 + second - 500*min(second/5, 1)) }})
		row := v.wait(8 * time.Second).rows[0]
		equal(t, "the rate and the level", []*float64{row.OutputRate, row.Running}, []*float64{nil, new(2.0)})
		equal(t, "the rate a window later", v.wait(10 * time.Second).rows[0].OutputRate, new(100.0))
	})
}

func TestAFrontEndIsNotAddedToItsWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		front := func(second int) string { return fmt.Sprint("dynamo_frontend_output_tokens_total ", 100*second) }
		watch(t, &fake{page: front}, &fake{page: counting}).wait(3*time.Second).shows("Out/s ≥100", "overlapping rows")
	})
}

func TestTotals(t *testing.T) {
	running := func(role string, n int) string {
		return fmt.Sprintf("sglang:num_running_reqs{engine_type=%q} %d", role, n)
	}
	const gpu = `DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a"} 300`
	for name, c := range map[string]struct {
		pages        []string
		total, notes string
	}{
		"servers add up":      {[]string{running("unified", 3), running("unified", 4)}, "Running 7", ""},
		"GPUs are no part":    {[]string{running("unified", 3), gpu}, "Running 3", ""},
		"not exposed":         {[]string{running("unified", 3)}, "Waiting n/a", ""},
		"one is dead":         {[]string{running("unified", 3), ""}, "Running ≥3", "≥ leaves out 1 server"},
		"one does not say":    {[]string{running("unified", 3), "sglang:token_usage 0"}, "Running ≥3", "≥ leaves out 1 server"},
		"all are dead":        {[]string{"", ""}, "Running -", ""},
		"roles overlap":       {[]string{running("prefill", 2), running("decode", 3), running("decode", 4), running("unified", 1)}, "Running ≥8", "≥ leaves out overlapping rows"},
		"a gauge":             {[]string{"sglang:gen_throughput 50"}, "Out/s ~50.0", "~ from a gauge"},
		"uncached input":      {[]string{"llamacpp:prompt_tokens_total 5"}, "In/s ≥0", "≥ leaves out cached input"},
		"a GPU is shown once": {[]string{gpu, `nv_gpu_power_usage{gpu_uuid="GPU-a"} 300`}, "1 GPU 300W", ""},
		"an ensemble's stages": {[]string{`nv_inference_request_success{model="preprocessing"} 1
nv_trt_llm_request_metrics{model="engine",request_type="scheduled"} 5`}, "Running 5", ""},
		"an ensemble's overlap": {[]string{`nv_trt_llm_request_metrics{model="outer",request_type="scheduled"} 4
nv_trt_llm_request_metrics{model="engine",request_type="scheduled"} 5`}, "Running ≥5", "≥ leaves out overlapping rows"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var fakes []*fake
				for _, page := range c.pages {
					fakes = append(fakes, &fake{page: still(page)})
				}
				header := watch(t, fakes...).wait(3 * time.Second).header()
				if totals := header[1].String() + " "; !strings.Contains(totals, c.total+" ") {
					t.Errorf("no %q in %q", c.total, totals)
				}
				equal(t, "notes", strings.TrimSpace(header[2].String()), c.notes)
			})
		})
	}
}

func TestAVLLMThatOnlyPrefillsIsNotCountedTwice(t *testing.T) {
	// Each server takes 10 requests a second, of 50 input tokens.
	serving := func(model string, tokensEach int) *fake {
		return &fake{page: func(second int) string {
			page := fmt.Sprintf("vllm:prompt_tokens_total{M} %d\nvllm:generation_tokens_total{M} %d\nvllm:request_success_total{M} %d",
				500*second, 10*tokensEach*second, 10*second)
			return strings.ReplaceAll(page, "{M}", `{model_name="`+model+`"}`)
		}}
	}
	for name, c := range map[string]struct {
		fakes []*fake
		want  string
	}{
		"prefill and decode":  {[]*fake{serving("m", 1), serving("m", 20)}, "In/s ≥500 Out/s ≥200"},
		"replicas":            {[]*fake{serving("m", 20), serving("m", 20)}, "In/s 1,000 Out/s 400"},
		"answers of one word": {[]*fake{serving("m", 1), serving("m", 1)}, "In/s 1,000 Out/s 20.0"},
		"another model":       {[]*fake{serving("judge", 1), serving("m", 20)}, "In/s 1,000 Out/s 210"},
	} {
		synctest.Test(t, func(t *testing.T) {
			totals := strings.Join(strings.Fields(watch(t, c.fakes...).wait(3 * time.Second).header()[1].String()), " ")
			if !strings.HasSuffix(totals, c.want) {
				t.Errorf("%s: got %q, want %q", name, totals, c.want)
			}
		})
	}
}
