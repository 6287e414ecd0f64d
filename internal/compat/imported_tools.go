package compat

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/meter"
)

func importVLLM(file gjson.Result) Imported {
	completed := count(file.Get("completed"))
	failed := max(count(file.Get("failed")), count(file.Get("num_prompts"))-completed)
	f := newFigures(file.Get("model_id").String(), completed, failed, number(file.Get("duration")))
	arrival := "poisson"
	if burstiness := file.Get("burstiness"); burstiness.Exists() && burstiness.Float() != 1 {
		arrival = "gamma"
		if math.IsNaN(number(burstiness)) {
			arrival = "constant"
		}
	}
	f.setLoad(number(file.Get("request_rate")), arrival, count(file.Get("max_concurrency")))
	for name, key := range map[string]meter.Key{"ttft": meter.TTFT, "tpot": meter.TPOT, "itl": meter.ITL, "e2el": meter.E2E} {
		f.distribution(key, func(statistic string) float64 {
			return number(file.Get(strings.Replace(statistic, "p50", "median", 1) + "_" + name + "_ms"))
		})
	}
	if f.Metrics[meter.E2E] == nil && failed == 0 {
		f.values(meter.E2E, file.Get("latencies").Array(), 1e3)
	}
	for name, key := range map[string]meter.Key{"total_input_tokens": meter.InputTokens, "total_output_tokens": meter.OutputTokens} {
		f.distribution(key, func(statistic string) float64 {
			if statistic != "mean" {
				return math.NaN()
			}
			return number(file.Get(name)) / float64(completed)
		})
	}
	if file.Get("ramp_up_strategy").Type == gjson.String {
		f.flaw(meter.NotSteady, "Its rate rose all through the run.")
	}
	r := Imported{Tool: "vLLM's benchmark", Labels: vllmLabels(file), Definitions: map[meter.Key]string{}}
	r.Started, _ = time.ParseInLocation(VLLMDate, file.Get("date").Str, time.Local) // without it, the order is as given
	if strings.Contains(file.Get("backend").Str, "chat") && !f.hasAGapForEachToken() {
		const early = "may count a chunk that has only a role as the first token"
		r.Definitions = map[meter.Key]string{meter.TTFT: early, meter.TPOT: early, meter.ITL: "may count chunks that have no token"}
	}
	requestRate := cmp.Or(positive(number(file.Get("request_throughput"))), float64(completed)/max(f.Window, 1e-9))
	r.Stages = []meter.Summary{f.finish(requestRate, number(file.Get("output_throughput")))}
	return r
}

// hasAGapForEachToken shows that no empty chunk was timed, as vLLM's older releases do. One more gap in each
// answer would make the mean gap shorter than TPOT.
func (f *figures) hasAGapForEachToken() bool {
	tpot := f.mean(meter.TPOT)
	return math.Abs(f.mean(meter.ITL)-tpot) < tpot/f.mean(meter.OutputTokens)/4
}

// vllmLabels are its --label, as the name, and its --metadata, which are the only other strings in the file.
func vllmLabels(file gjson.Result) map[string]string {
	own := strings.Fields("date endpoint_type backend model_id tokenizer_id request_rate burstiness ramp_up_strategy label")
	labels := map[string]string{}
	if label := file.Get("label").Str; label != "" {
		labels["name"] = label
	}
	for key, value := range file.ForEach {
		if value.Type == gjson.String && !slices.Contains(own, key.Str) {
			labels[key.Str] = value.Str
		}
	}
	return labels
}

// values derives a distribution from those of the requests, if the file has one for each success.
func (f *figures) values(key meter.Key, each []gjson.Result, unit float64) bool {
	values := weights{}
	for _, value := range each {
		if v := number(value); v > 0 {
			values[v*unit]++
		}
	}
	s := values.spread()
	if s == nil || len(each) != f.Requests.OK {
		return false
	}
	f.distribution(key, func(statistic string) float64 {
		if p, err := strconv.Atoi(statistic[1:]); err == nil {
			return s.percentile(float64(p))
		}
		return map[string]float64{"mean": s.mean, "std": s.std, "min": s.min, "max": s.max}[statistic]
	})
	return true
}

// first returns the first of several paths that has a value, since a tool's releases differ in their keys.
func first(in gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		if value := in.Get(path); value.Type != gjson.Null {
			return value
		}
	}
	return gjson.Result{}
}

func importAIPerf(file gjson.Result) Imported {
	average := func(tag string) float64 { return number(file.Get(tag + ".avg")) }
	config, succeeded := file.Get("input_config"), count(file.Get("request_count.avg"))
	seconds := cmp.Or(positive(average("benchmark_duration")), float64(succeeded)/average("request_throughput"))
	model := first(config, "models.items.0.name", "endpoint.model_names.0", "model_names.0").String()
	f := newFigures(model, succeeded, count(file.Get("error_request_count.avg")), seconds)
	load := first(config, `phases.#(kind=="profiling")`, `phases.#(name=="profiling")`, "loadgen", "perf_analyzer.stimulus")
	arrival := first(load, "request_rate_mode", "type").Str
	rate, streams := positive(number(first(load, "rate", "request_rate"))), count(load.Get("concurrency"))
	switch {
	case arrival == "fixed_schedule" || config.Get("input.fixed_schedule").Bool():
		rate, arrival = average("request_throughput"), "trace"
	case rate == 0:
		streams = max(streams, 1) // its default, which the file leaves out
	}
	f.setLoad(rate, cmp.Or(arrival, "poisson"), streams)
	for key, tags := range map[meter.Key][]string{
		meter.TTFT: {"time_to_first_token"}, meter.FirstAnswer: {"time_to_first_output_token"}, meter.E2E: {"request_latency"},
		meter.TPOT: {"inter_token_latency"}, meter.ITL: {"inter_chunk_latency"},
		// Its own count of a prompt leaves the chat template out.
		meter.InputTokens: {"usage_prompt_tokens", "input_sequence_length"}, meter.OutputTokens: {"usage_completion_tokens", "output_sequence_length"},
	} {
		block := first(file, tags...)
		unit := cmp.Or(map[string]float64{"sec": 1e3, "us": 1e-3, "ns": 1e-6}[block.Get("unit").Str], 1)
		f.distribution(key, func(statistic string) float64 {
			return unit * number(block.Get(strings.Replace(statistic, "mean", "avg", 1)))
		})
	}
	if file.Get("was_cancelled").Bool() || file.Get("is_complete").Type == gjson.False {
		f.flaw(meter.Incomplete, "The run was stopped before its end.")
	}
	r := Imported{Tool: "AIPerf", Definitions: map[meter.Key]string{}}
	r.Started, _ = time.ParseInLocation("2006-01-02T15:04:05", file.Get("start_time").Str, time.Local) // without it, the order is as given
	// It counts an answer with its own tokenizer, where we take the server's word.
	const alike = 0.02
	recount := cmp.Or(positive(f.mean(meter.OutputTokens)/cmp.Or(positive(average("output_sequence_length")), math.NaN())), 1)
	if math.Abs(recount-1) > alike {
		r.Definitions[meter.TPOT] = "divides by its own count of tokens, which is not the server's"
	}
	r.Stages = []meter.Summary{f.finish(average("request_throughput"), recount*average("output_token_throughput"))}
	return r
}

func importGuideLLM(file gjson.Result) Imported {
	r := Imported{Tool: "GuideLLM", Definitions: map[meter.Key]string{}}
	if start := number(file.Get("benchmarks.0.start_time")); start < 1e11 {
		r.Started = time.UnixMilli(int64(start * 1e3))
	}
	for _, benchmark := range file.Get("benchmarks").ForEach {
		f, metrics := guideLLMFigures(benchmark), benchmark.Get("metrics")
		// What it calls time per output token includes the first. This is our TPOT, but for its weights.
		if lengths := f.Metrics[meter.OutputTokens]; lengths != nil && lengths.Min < lengths.Max && f.Metrics[meter.TPOT] != nil &&
			!f.values(meter.TPOT, benchmark.Get("requests.successful.#.inter_token_latency_ms").Array(), 1) {
			r.Definitions[meter.TPOT] = "weighs each request by its tokens"
		}
		// Answers that the end of the run cut short were made inside it all the same.
		status := "successful"
		if f.Requests.Failed == 0 && metrics.Get("output_tokens_per_second.total.mean").Exists() {
			status = "total"
		}
		f.Load.Achieved.Concurrency = unlessZero(positive(number(metrics.Get("request_concurrency." + status + ".mean"))))
		requestRate := number(metrics.Get("requests_per_second.successful.mean"))
		r.Stages = append(r.Stages, f.finish(requestRate, number(metrics.Get("output_tokens_per_second."+status+".mean"))))
	}
	return r
}

func guideLLMFigures(benchmark gjson.Result) *figures {
	metrics, totals := benchmark.Get("metrics"), first(benchmark, "metrics.request_totals", "request_totals")
	seconds := cmp.Or(positive(number(benchmark.Get("duration"))), number(benchmark.Get("end_time"))-number(benchmark.Get("start_time")))
	model := first(benchmark, "config.backend.model", "worker.backend_model").String()
	f := newFigures(model, count(totals.Get("successful")), count(totals.Get("errored")), seconds)
	if f.Requests.Sent == 0 { // the run ended before any answer did
		f.Requests.CutOff = count(totals.Get("incomplete"))
		f.Requests.Sent = f.Requests.CutOff
		f.flaw(meter.Incomplete, "No request finished before the run ended.")
	}
	strategy := first(benchmark, "config.strategy", "args.strategy", "scheduler.strategy")
	switch kind := strategy.Get("type_").Str; kind {
	case "synchronous":
		f.setLoad(0, "", 1)
	case "constant", "poisson":
		f.setLoad(number(strategy.Get("rate")), kind, 0)
	default:
		most := count(metrics.Get("request_concurrency.total.max"))
		f.setLoad(0, "", cmp.Or(count(strategy.Get("streams")), min(count(strategy.Get("max_concurrency")), most), most))
	}
	names := map[string]string{"std": "std_dev", "p1": "percentiles.p01", "p50": "median"}
	for key, name := range map[meter.Key]string{
		meter.TTFT: "time_to_first_token_ms", meter.FirstAnswer: "time_to_first_output_token_ms", meter.TPOT: "inter_token_latency_ms",
		meter.E2E: "request_latency", meter.InputTokens: "prompt_token_count", meter.OutputTokens: "output_token_count",
	} {
		block, unit := metrics.Get(name+".successful"), 1.0
		if key == meter.E2E {
			unit = 1e3
		}
		f.distribution(key, func(statistic string) float64 {
			return unit * number(first(block, cmp.Or(names[statistic], statistic), "percentiles."+statistic))
		})
	}
	return f
}
