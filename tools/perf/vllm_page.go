//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"strings"
)

// A family is a set of metrics of one type, or of histograms with one number of buckets.
type family struct {
	kind    string
	names   string // separated by spaces
	labels  string // each gives a series of its own
	buckets int
}

// vllmFamilies has the names and about the size of the page of a vLLM with one engine. Most
// of such a page is histograms that top has no use for, and must still read past.
func vllmFamilies() []family {
	return []family{
		{"counter", "python_gc_objects_collected python_gc_objects_uncollectable python_gc_collections", `generation="0" generation="1" generation="2"`, 0},
		{"gauge", "process_virtual_memory_bytes process_resident_memory_bytes process_open_fds process_max_fds", "", 0},
		{"gauge", "vllm:num_requests_running vllm:num_requests_waiting vllm:engine_sleep_state", "", 0},
		{"fraction", "vllm:kv_cache_usage_perc", "", 0},
		{"counter", `vllm:prompt_tokens vllm:generation_tokens vllm:num_preemptions vllm:prefix_cache_queries vllm:prefix_cache_hits
			vllm:prompt_tokens_cached vllm:external_prefix_cache_queries vllm:external_prefix_cache_hits vllm:mm_cache_queries vllm:mm_cache_hits`, "", 0},
		{"counter", "vllm:prompt_tokens_by_source", `source="local_compute" source="local_cache_hit" source="external_kv_transfer"`, 0},
		{"counter", "vllm:request_success", `finished_reason="stop" finished_reason="length" finished_reason="abort" finished_reason="error"`, 0},
		{"histogram", `vllm:time_to_first_token_seconds vllm:inter_token_latency_seconds vllm:request_time_per_output_token_seconds
			vllm:e2e_request_latency_seconds vllm:request_queue_time_seconds vllm:request_inference_time_seconds
			vllm:request_prefill_time_seconds vllm:request_decode_time_seconds`, "", 22},
		{"histogram", `vllm:request_prompt_tokens vllm:request_generation_tokens vllm:request_max_num_generation_tokens vllm:request_params_n
			vllm:request_params_max_tokens vllm:request_prefill_kv_computed_tokens vllm:iteration_tokens_total`, "", 16},
		{"histogram", "http_request_duration_highr_seconds", "", 21},
		{"histogram", "http_request_duration_seconds http_request_size_bytes http_response_size_bytes",
			`handler="/v1/chat/completions" handler="/v1/completions" handler="/v1/models" handler="/tokenize"`, 3},
	}
}

// writeVLLMPage writes a model's nth page. Every counter and bucket grows with n, which is
// more than a real engine's do.
func writeVLLMPage(w io.Writer, model string, n int) {
	for _, f := range vllmFamilies() {
		for name := range strings.FieldsSeq(f.names) {
			for label := range strings.SplitSeq(f.labels, " ") {
				labels := strings.TrimSuffix(fmt.Sprintf(`engine="0",model_name=%q,%s`, model, label), ",")
				f.writeSeries(w, name, labels, n, strings.HasPrefix(f.labels, label))
			}
		}
	}
}

func (f family) writeSeries(w io.Writer, name, labels string, n int, first bool) {
	describe := func(name, kind string) {
		if first {
			fmt.Fprintf(w, "# HELP %[1]s A description of about the usual length, of the metric.\n# TYPE %[1]s %[2]s\n", name, kind)
		}
	}
	const busiest = 40
	level, total := float64(n*7%busiest), float64(100_000+n*n%5+37*n)
	switch f.kind {
	case "fraction":
		level /= busiest
		fallthrough
	case "gauge":
		describe(name, "gauge")
		fmt.Fprintf(w, "%s{%s} %g\n", name, labels, level)
		return
	case "counter":
		describe(name+"_total", f.kind)
		fmt.Fprintf(w, "%s_total{%s} %.1f\n", name, labels, total)
	case "histogram":
		describe(name, f.kind)
		for i := range f.buckets {
			fmt.Fprintf(w, "%s_bucket{%s,le=\"%g\"} %.1f\n", name, labels, math.Ldexp(0.001, i), total*float64(i+1))
		}
		count := total * float64(f.buckets)
		fmt.Fprintf(w, "%[1]s_bucket{%[2]s,le=\"+Inf\"} %.1[3]f\n%[1]s_count{%[2]s} %.1[3]f\n%[1]s_sum{%[2]s} %[4]g\n", name, labels, count, count/math.Pi)
	}
	describe(name+"_created", "gauge")
	fmt.Fprintf(w, "%s_created{%s} 1.7665000001234567e+09\n", name, labels)
}
