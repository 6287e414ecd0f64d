package sim

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// absent is the value of a series that is not on the page.
const absent = -1

// samples holds a page's values by series, as each is written.
type samples map[string]float64

// scrape checks the page with Prometheus's own parser.
func (r *rig) scrape(path string) samples {
	r.t.Helper()
	got := r.do(r.t.Context(), http.MethodGet, path, "")
	expect(r.t, path+" status", got.status, http.StatusOK)
	expect(r.t, path+" type", got.header.Get("Content-Type"), contentTypeMetrics)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	_, err := parser.TextToMetricFamilies(strings.NewReader(got.body))
	must(r.t, err)

	page := samples{}
	for line := range strings.Lines(got.body) {
		if line[0] == '#' {
			continue
		}
		space := strings.LastIndexByte(line, ' ')
		if _, repeated := page[line[:space]]; repeated {
			r.t.Errorf("%s repeats %s", path, line)
		}
		page[line[:space]], err = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
		must(r.t, err)
	}
	return page
}

// sum adds up the series that match a name and, after a space, part of their labels.
func (s samples) sum(query string) float64 {
	name, labels, _ := strings.Cut(query, " ")
	sum, found := 0.0, false
	for series, value := range s {
		if itsName, itsLabels, _ := strings.Cut(series, "{"); itsName == name && strings.Contains(itsLabels, labels) {
			sum, found = sum+value, true
		}
	}
	if !found {
		return absent
	}
	return math.Round(sum*1e9) / 1e9
}

func (s samples) has(t *testing.T, want samples) {
	t.Helper()
	for query, value := range want {
		expect(t, query, s.sum(query), value)
	}
}

// Two requests of 40 input and 5 output tokens share one place. Each takes 280 ms, and
// the second finds 32 tokens in the cache. The page is read before them, at 230 ms,
// and after them.
func TestEachDialectCountsWhenItsEngineDoes(t *testing.T) {
	type series = map[string][3]float64
	for engine, test := range map[string]struct {
		page, path, body string
		want             series
	}{
		"vllm": {want: series{
			`vllm:num_requests_running engine="0",model_name="sim"`: {0, 1, 0},
			"vllm:num_requests_waiting":                             {0, 1, 0},
			"vllm:kv_cache_usage_perc":                              {0, 0.042, 0},
			"vllm:prompt_tokens_total":                              {0, 40, 80},
			"vllm:generation_tokens_total":                          {0, 2, 10},
			"vllm:prefix_cache_hits_total":                          {0, 0, 32},
			"vllm:prefix_cache_queries_total":                       {0, 40, 80},
			`vllm:request_success_total "length"`:                   {0, 0, 2},
			"vllm:time_to_first_token_seconds_sum":                  {0, 0.2, 0.68},
			`vllm:time_to_first_token_seconds_bucket le="0.25"`:     {0, 1, 1},
			`vllm:time_to_first_token_seconds_bucket le="1.0"`:      {0, 1, 2},
			"vllm:inter_token_latency_seconds_count":                {0, 1, 8},
			"vllm:request_queue_time_seconds_sum":                   {0, 0, 0.28},
			"vllm:request_prefill_time_seconds_sum":                 {0, 0, 0.4},
			"vllm:request_decode_time_seconds_sum":                  {0, 0, 0.16},
			"vllm:e2e_request_latency_seconds_sum":                  {0, 0, 0.84},
			"vllm:spec_decode_num_drafts_total":                     {absent, absent, absent},
		}},
		"": {want: series{
			"vllm:generation_tokens_total": {0, 2, 10},
			"process_start_time_seconds":   {946684800, 946684800, 946684800},
		}},
		"sglang": {want: series{
			`sglang:num_running_reqs tp_rank="0"`:            {absent, 1, 0},
			`sglang:num_running_reqs tp_rank="1"`:            {absent, 1, 0},
			`sglang:token_usage tp_rank="0"`:                 {absent, 0.04, 0},
			`sglang:queue_time_seconds_count tp_rank="1"`:    {absent, 1, 2},
			`sglang:prompt_tokens_total is_streaming="true"`: {absent, absent, 80},
			"sglang:generation_tokens_total":                 {absent, absent, 10},
			"sglang:cached_tokens_total":                     {absent, absent, 32},
			`sglang:realtime_tokens_total "decode"`:          {absent, 2 * 1, 2 * 8},
			"sglang:time_to_first_token_seconds_sum":         {absent, 0.2, 0.68},
			"sglang:num_retracted_requests_total":            {absent, absent, absent},
		}},
		"tgi": {want: series{
			"tgi_queue_size":                 {absent, 1, 0},
			"tgi_request_count":              {absent, 4, 4},
			"tgi_request_success":            {absent, absent, 2},
			"tgi_request_input_length_sum":   {absent, 80, 80},
			"tgi_request_queue_duration_sum": {absent, absent, 0.28},
		}},
		"llama.cpp": {want: series{
			"llamacpp:requests_processing":            {0, 1, 0},
			"llamacpp:requests_deferred":              {0, 1, 0},
			"llamacpp:prompt_tokens_total":            {0, 40, 48},
			"llamacpp:tokens_predicted_total":         {0, 0, 10},
			"llamacpp:tokens_predicted_seconds_total": {0, 0, 0.16},
			"llamacpp:predicted_tokens_seconds":       {0, 0, 62.5},
			"llamacpp:n_tokens_max":                   {0, 41, 44},
		}},
		"trtllm": {page: "/prometheus/metrics", want: series{
			"trtllm_num_requests_waiting":            {0, 1, 0},
			"trtllm_prompt_tokens_total":             {0, 0, 80},
			"trtllm_time_to_first_token_seconds_sum": {0, 0, 0.68},
		}},
		"triton": {
			path: "/v2/models/ensemble/generate_stream",
			body: fmt.Sprintf(`{"text_input":%q,"max_tokens":5,"stream":true}`, words("a", 40)),
			want: series{
				`nv_inference_request_success "ensemble"`:                 {0, 0, 2},
				`nv_inference_request_success "tensorrt_llm"`:             {0, 0, 2},
				`nv_inference_request_success "vllm_model"`:               {0, 0, 0},
				`nv_inference_request_duration_us "ensemble"`:             {0, 0, 840_000},
				`nv_inference_first_response_histogram_ms_sum "ensemble"`: {0, 200, 680},
				`nv_trt_llm_request_metrics "waiting"`:                    {0, 1, 0},
				"nv_inference_pending_request_count":                      {0, 0, 0},
				"nv_llm_output_token_len_sum":                             {0, 0, 10},
				"vllm:generation_tokens_total":                            {0, 0, 0},
				"nv_gpu_power_usage":                                      {absent, absent, absent},
			},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := steadyConfig()
			cfg.Engine, cfg.MaxBatch, cfg.KVTokens = engine, 1, 1000
			r, page := startInMemory(t, cfg), cmp.Or(test.page, "/metrics")
			body := cmp.Or(test.body, askPlainly(words("a", 40), 5))

			before := r.scrape(page)
			go r.postAll(0, cmp.Or(test.path, textPath), body, body)
			time.Sleep(230 * ms)
			during := r.scrape(page)
			time.Sleep(time.Second)
			after := r.scrape(page)
			for query, want := range test.want {
				expect(t, query, [3]float64{before.sum(query), during.sum(query), after.sum(query)}, want)
			}
		})
	}
}

func TestWhoServesMetrics(t *testing.T) {
	for _, test := range []struct {
		engine, path string
		on, off      int
	}{
		{"", "/metrics", 200, 200},
		{"vllm", "/metrics", 200, 200},
		{"sglang", "/metrics", 200, 404},
		{"tgi", "/metrics", 200, 404},
		{"triton", "/metrics", 200, 404},
		{"llama.cpp", "/metrics", 401, 401},
		{"trtllm", "/prometheus/metrics", 200, 404},
		{"trtllm", "/metrics", 200, 200},
		{"ollama", "/metrics", 404, 404},
		{"llama-cpp-python", "/metrics", 404, 404},
		{"groq", "/metrics", 404, 404},
		{"", "/dcgm/metrics", 404, 404},
	} {
		for off, want := range map[bool]int{false: test.on, true: test.off} {
			synctest.Test(t, func(t *testing.T) {
				r := startInMemory(t, Config{Engine: test.engine, Model: "sim", APIKey: "key", NoMetrics: off})
				got := r.do(t.Context(), http.MethodGet, test.path, "")
				expect(t, fmt.Sprint(test, off), got.status, want)
				if off && strings.Contains(got.body, "vllm:") {
					t.Errorf("%q has the engine's series with its metrics off", test.engine)
				}
			})
		}
	}
}

func TestLlamaCppSaysWhetherItHasMetrics(t *testing.T) {
	for off, status := range map[bool]int{false: http.StatusOK, true: http.StatusNotImplemented} {
		synctest.Test(t, func(t *testing.T) {
			r := startInMemory(t, Config{Engine: "llama.cpp", Model: "sim", APIKey: "key", NoMetrics: off})
			r.header.Set("Authorization", "Bearer key")
			expect(t, "status", r.do(t.Context(), http.MethodGet, "/metrics", "").status, status)
			expect(t, "props", r.do(t.Context(), http.MethodGet, "/props", "").get("endpoint_metrics"), strconv.FormatBool(!off))
		})
	}
}

func TestNumbersAndLabelsAreWrittenAsEnginesDo(t *testing.T) {
	expect(t, "llama.cpp", []string{sixDigits(28), sixDigits(1234567)}, []string{"28", "1.23457e+06"})
	expect(t, "Python", []string{pythonNumber(1), pythonNumber(999999), pythonNumber(1234567)}, []string{"1.0", "999999.0", "1.234567e+06"})
	synctest.Test(t, func(t *testing.T) {
		startInMemory(t, Config{Model: "a \"b\"\\\n\xff語"}).scrape("/metrics").
			has(t, samples{`vllm:num_requests_running "a \"b\"\\\n` + "\uFFFD語": 0})
	})
}

func TestFailuresAreNotSuccesses(t *testing.T) {
	for engine, want := range map[string]samples{
		"vllm": {`vllm:request_success_total "abort"`: 1, `vllm:request_success_total "error"`: 1, "vllm:e2e_request_latency_seconds_count": 0},
		"tgi": {
			`tgi_request_failure "dropped"`: 1, `tgi_request_failure "generation"`: 1, `tgi_request_failure "validation"`: 1,
			"tgi_request_count": 6, "tgi_request_success": absent,
		},
		"llama.cpp": {"llamacpp:tokens_predicted_total": 0, "llamacpp:requests_processing": 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := steadyConfig()
			cfg.Engine, cfg.Faults = engine, []Fault{{FaultErrorEvent, 1}}
			r := startInMemory(t, cfg)
			r.postFor(250*ms, textPath, ask("a", 99, true))
			r.post(textPath, ask("a", 4, false))
			r.post(textPath, ask("a", maxOutputTokens+1, false))
			r.scrape("/metrics").has(t, want)
		})
	}
}

func TestSpeculation(t *testing.T) {
	for engine, want := range map[string]samples{
		"vllm": {
			"vllm:spec_decode_num_draft_tokens_total": 8, "vllm:spec_decode_num_accepted_tokens_total": 4,
			"vllm:inter_token_latency_seconds_count": 2, "vllm:inter_token_latency_seconds_sum": 0.12,
		},
		"sglang": {
			`sglang:spec_accept_rate tp_rank="0"`:      0.5,
			"sglang:inter_token_latency_seconds_count": 6, "sglang:inter_token_latency_seconds_sum": 0.12,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := steadyConfig()
			cfg.Engine, cfg.TokensPerEvent, cfg.DraftTokens = engine, 3, 4
			r := startInMemory(t, cfg)
			r.post(textPath, ask("a", 7, true))
			r.scrape("/metrics").has(t, want)
		})
	}
}

func TestEnergyIsTheIntegralOfPower(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := tritonConfig()
		cfg.TTFT, cfg.GPUWatts = 2*time.Second, 500
		r := startInMemory(t, cfg)
		time.Sleep(time.Second)
		go r.post("/v2/models/plain/generate", `{"text_input":"a","max_tokens":1}`)
		time.Sleep(time.Second)
		r.scrape("/dcgm/metrics").has(t, samples{
			"DCGM_FI_DEV_POWER_USAGE": 500, "DCGM_FI_DEV_GPU_UTIL": 100, "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": 600_000,
		})
		time.Sleep(2 * time.Second)
		r.scrape("/metrics").has(t, samples{"nv_gpu_power_usage": 100, "nv_gpu_utilization": 0, "nv_energy_consumption": 1200})
	})
}

func TestRecordingAStepDoesNotAllocate(t *testing.T) {
	for _, p := range personas() {
		g, _ := newEngine(&Config{Engine: p.name}).plan(&request{prompt: []token{1}, origin: origin{model: "vllm_model"}}, time.Now())
		expect(t, p.name, testing.AllocsPerRun(10, func() { g.noteStep(1) }), 0)
	}
}
