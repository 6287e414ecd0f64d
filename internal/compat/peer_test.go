package compat_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/compat"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
)

const ms = meter.Micros(1000)

// answer is a streamed success with 100 tokens in, whose clean end comes 50 ms after its last output.
func answer(start, ttft meter.Micros, tokens int, gaps ...meter.Micros) meter.Record {
	end := ttft + 50*ms
	for _, gap := range gaps {
		end += gap
	}
	return meter.Record{
		Outcome: meter.OK, Streamed: true, Start: start, FirstOutput: &ttft, FirstAnswer: &ttft, Gaps: gaps, End: end,
		Asked: meter.Lengths{Input: 100, Output: 5},
		Input: meter.Count{N: 100, Source: meter.Server}, Output: meter.Count{N: tokens, Source: meter.Server},
	}
}

// mixed lasts from 1 s to 3 s. Its first answer has two tokens in each later event, so the tools' definitions part.
func mixed() []meter.Record {
	warmup := answer(0, 900*ms, 2, 5*ms)
	warmup.Warmup = true
	return []meter.Record{
		warmup,
		answer(1500*ms, 300*ms, 3, 10*ms, 10*ms),
		answer(1000*ms, 100*ms, 5, 40*ms, 80*ms),
		answer(2000*ms, 200*ms, 1),
		{Outcome: meter.HTTP, Status: 503, Error: "busy", Start: 2990 * ms, End: 10 * ms},
	}
}

func render(t *testing.T, format compat.Format, slo string, records []meter.Record) (file gjson.Result, notes string) {
	t.Helper()
	stage := meter.Stage{Model: "m", Protocol: "openai-completions", Stream: records[0].Streamed, Concurrency: 2}
	if err := stage.Objectives.UnmarshalText([]byte(slo)); err != nil {
		t.Fatal(err)
	}
	tally := meter.NewTally(stage)
	all := func(yield func(*meter.Record, error) bool) {
		for i := range records {
			if !yield(&records[i], nil) {
				return
			}
		}
	}
	for i := range records {
		tally.Add(&records[i])
	}
	r, err := compat.NewRun(runfolder.Manifest{Started: time.Unix(1e9, 0)}, tally.Summarize(meter.Ending{Reason: meter.EndedByCount}), all)
	if err != nil {
		t.Fatal(err)
	}
	text, lines, err := format.Render(r)
	if err != nil || !gjson.ValidBytes(text) {
		t.Fatalf("%v: %s", err, text)
	}
	return gjson.ParseBytes(text), strings.Join(lines, "\n")
}

// absent is a key that the file must not have, where nil is null.
type absent struct{}

func TestFormats(t *testing.T) {
	whole := answer(0, 0, 4)
	whole.Streamed, whole.FirstOutput, whole.FirstAnswer, whole.End = false, nil, nil, 500*ms
	late := answer(1000*ms, 100*ms, 2, 10*ms)
	late.Wait = &meter.Wait{Cap: 900 * ms}
	guessed, uncounted, cut := answer(0, ms, 2, ms), answer(0, ms, 2, ms), answer(0, ms, 2, ms)
	guessed.Output.Source, uncounted.Output, cut.Outcome = meter.Estimate, meter.Count{}, meter.CutOff
	failures := mixed()[4:]

	for _, c := range []struct {
		name    string
		format  compat.Format
		slo     string
		records []meter.Record
		want    map[string]any
		note    string
	}{
		{"vllm", compat.VLLM{}, "", mixed(), map[string]any{
			"backend": "openai", "label": nil, "num_prompts": 4, "request_rate": "inf", "max_concurrency": 2,
			"duration": 2, "completed": 3, "failed": 1, "total_input_tokens": 300, "total_output_tokens": 9,
			"request_throughput": 1.5, "request_goodput": nil, "output_throughput": 4.5, "total_token_throughput": 154.5,
			"mean_ttft_ms": 200, "std_ttft_ms": math.Sqrt(20000.0 / 3), "p99_ttft_ms": 298,
			"mean_tpot_ms": 20, "std_tpot_ms": 10, "mean_itl_ms": 35, "median_itl_ms": 25, "median_e2el_ms": 220,
			"max_output_tokens_per_s": 6, "max_concurrent_requests": 2,
			"latencies.0": 0.22, "latencies.3": nil, "queue_times.1": 0.5, "ttfts": absent{},
		}, "not trustworthy"},
		{"vllm in detail", compat.VLLM{
			Detailed: true, Metrics: []string{"itl"}, Percentiles: []float64{0, 87.5, 100}, MaxConcurrency: new(0), Metadata: [][2]string{{"a.b", "8"}},
		}, "", mixed(), map[string]any{
			"p0_itl_ms": 10, `p87\.5_itl_ms`: 65, "p100_itl_ms": 80, "mean_ttft_ms": absent{}, "max_concurrency": nil, `a\.b`: "8",
			"itls.0.1": 0.08, "ttfts.1": 0.3, "ttfts.3": nil, "output_lens.3": 0, "errors.0": "", "errors.3": "busy",
		}, ""},
		{"aiperf", compat.AIPerf{}, "", mixed(), map[string]any{
			"request_count.avg": 3, "error_request_count.avg": 1, "request_error_rate.avg": 25, "request_throughput.avg": 1.5,
			"benchmark_duration.avg": 1.2, "request_latency.max": 320, "time_to_first_token.p25": 150, "time_to_second_token.avg": 25,
			"inter_token_latency.avg": 20, "inter_token_latency.count": 2, "inter_chunk_latency.avg": 35, "inter_chunk_latency.sum": 140,
			"output_token_throughput_per_user.max": 100, "osl_mismatch_count.avg": 2, "osl_mismatch_diff_pct.min": -80,
			"effective_concurrency.avg": 0.37, "effective_concurrency.p50": 0, "effective_concurrency.p90": 1,
			"effective_decode_throughput.avg": 3, "active_decode_throughput.avg": 6 / 0.14, "active_prefill_throughput.avg": 500,
			"error_summary.0.error_details.code": 503, "goodput": absent{}, "usage_prompt_cache_read_tokens": absent{},
		}, ""},
		{"genai-perf", compat.GenAIPerf{}, "", mixed(), map[string]any{
			"request_throughput.avg": 2.5, "output_token_throughput.avg": 7.5, "request_count.unit": "count",
			"inter_token_latency.avg": 20, "inter_token_latency.count": absent{},
		}, "failures, of which there were 1"},

		{"one token passes vllm's tpot", compat.VLLM{}, "tpot<=10ms", mixed(), map[string]any{"request_goodput": 1}, ""},
		{"and misses aiperf's", compat.AIPerf{}, "tpot<=10ms", mixed(), map[string]any{"goodput.avg": 0.5, "good_request_fraction.avg": 0.25}, ""},
		{"a strict bound", compat.AIPerf{}, "tpot<10ms", mixed(), map[string]any{"goodput.avg": 0}, ""},
		{"a lower bound", compat.AIPerf{}, "decode_tokens_per_s>50", mixed(), map[string]any{"good_request_count.avg": 1}, ""},
		{"goodput is timed from the send", compat.AIPerf{}, "ttft<200ms", []meter.Record{late}, map[string]any{
			"good_request_count.avg": 1, "effective_latency.avg": 1010,
		}, ""},
		{"an objective of ours alone", compat.VLLM{}, "stall<1s", mixed(), map[string]any{"request_goodput": nil}, "no objective like stall"},

		{"vllm unstreamed", compat.VLLM{}, "", []meter.Record{whole}, map[string]any{
			"mean_e2el_ms": 500, "mean_ttft_ms": nil, "p99_tpot_ms": nil, "std_itl_ms": nil, "max_output_tokens_per_s": nil,
		}, "are null"},
		{"aiperf unstreamed", compat.AIPerf{}, "", []meter.Record{whole}, map[string]any{
			"request_latency.avg": 500, "effective_concurrency.avg": 1,
			"time_to_first_token": absent{}, "inter_token_latency": absent{}, "effective_decode_throughput": absent{},
		}, "not streamed"},
		{"vllm with no success", compat.VLLM{}, "", failures, map[string]any{"completed": 0, "failed": 1, "mean_e2el_ms": nil}, ""},
		{"aiperf with no success", compat.AIPerf{}, "", failures, map[string]any{
			"request_error_rate.avg": 100, "request_latency": absent{}, "benchmark_duration": absent{},
		}, ""},
		{"an estimate", compat.AIPerf{}, "", []meter.Record{guessed}, map[string]any{"total_osl.avg": 2, "usage_completion_tokens": absent{}}, "estimates"},
		{"a missing count", compat.VLLM{}, "", []meter.Record{guessed, uncounted}, map[string]any{"total_output_tokens": nil, "output_throughput": nil}, ""},
		{"a cut", compat.AIPerf{}, "", []meter.Record{cut}, map[string]any{
			"error_summary.0.error_details.type": "cut_off", "time_to_first_token": absent{},
		}, "count as failed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			file, notes := render(t, c.format, c.slo, slices.Clone(c.records))
			for path, want := range c.want {
				if got := file.Get(path); !matches(got, want) {
					t.Errorf("%s is %q, want %v", path, got.Raw, want)
				}
			}
			if !strings.Contains(notes, c.note) {
				t.Errorf("want %q in the notes:\n%s", c.note, notes)
			}
		})
	}
}

func matches(got gjson.Result, want any) bool {
	switch want := want.(type) {
	case absent:
		return !got.Exists()
	case int:
		return matches(got, float64(want))
	case float64:
		return got.Type == gjson.Number && math.Abs(got.Num-want) < 1e-9
	}
	return got.Exists() && got.Value() == want
}

func TestAStageWithNoRequestHasNoFile(t *testing.T) {
	if _, err := compat.NewRun(runfolder.Manifest{}, meter.Summary{}, func(func(*meter.Record, error) bool) {}); err == nil {
		t.Error("got no error")
	}
}
