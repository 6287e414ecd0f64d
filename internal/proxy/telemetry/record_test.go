package telemetry

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/meter"
)

const (
	usageName    = "gen_ai_client_token_usage"
	durationName = "gen_ai_server_request_duration_seconds"
	ttftName     = "gen_ai_server_time_to_first_token_seconds"
	tpotName     = "gen_ai_server_time_per_output_token_seconds"
	requestsName = "tokenmeter_requests_total"
	tokensName   = "tokenmeter_tokens_total"
	faultsName   = "tokenmeter_metering_faults_total"
)

type totals = map[string]float64

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestCounters(t *testing.T) {
	opts := withGauges()
	opts.FaultKinds = []string{"body", "tokenizer"}
	m := start(t, opts)
	slow := success()
	slow.SlowCaller = true
	m.Record(success(), "vllm", "m")
	m.Record(slow, "vllm", "m")
	m.Record(&meter.Entry{Outcome: meter.CutOff, Output: meter.Count{N: 7, Source: meter.Estimate}}, "vllm", "m")
	m.Fault("body")

	p := scrape(t, m)
	expect(t, "requests", p.totals(requestsName, "outcome"), totals{
		"ok": 2, "cut_off": 1, "connect": 0, "http": 0, "rate_limited": 0, "stream_error": 0, "truncated": 0, "malformed": 0, "timeout": 0,
	})
	expect(t, "tokens", p.totals(tokensName, "type", "source"), totals{
		"input server": 200, "input tokenizer": 0, "input estimate": 0, "cached server": 128,
		"output server": 0, "output tokenizer": 40, "output estimate": 7, "reasoning server": 10,
	})
	expect(t, "usage", p.totals(usageName, "gen_ai_token_type", "source"),
		totals{"input server": 200, "output tokenizer": 40, "output estimate": 7})
	expect(t, "faults", p.totals(faultsName, "kind"), totals{"body": 1, "tokenizer": 0, invalidEntry: 0})
	for name, want := range (totals{
		"tokenmeter_slow_callers_total": 1, "tokenmeter_requests_in_flight": 3, "tokenmeter_ledger_rows_written_total": 70,
		"tokenmeter_ledger_rows_dropped_total": 2, "tokenmeter_ledger_rows_queued": 5,
	}) {
		expect(t, name, p.totals(name), totals{"": want})
	}
}

func TestCacheWritesAndOtherRoutes(t *testing.T) {
	m := start(t, Options{})
	counted := func(n int) meter.Count { return meter.Count{N: n, Source: meter.Server} }
	m.Record(&meter.Entry{Protocol: "anthropic", Outcome: meter.OK, Input: counted(50), CacheWrite: counted(30), CacheWriteHour: counted(20)}, "p", "m")
	m.Record(&meter.Entry{Protocol: "/api/embed", Outcome: meter.OK}, "p", "m")
	m.Record(&meter.Entry{Protocol: "/v1/rerank", Outcome: meter.OK}, "p", "m")
	m.Record(&meter.Entry{Protocol: "/v1/batches", Outcome: meter.OK, Unmetered: true}, "p", "m")

	p := scrape(t, m)
	expect(t, "tokens", p.totals(tokensName, "type"), totals{"input": 50, "cache_write": 30, "cache_write_1h": 20, "output": 0})
	expect(t, "requests", p.totals(requestsName, "gen_ai_operation_name"), totals{"chat": 1, "embeddings": 1, "other": 1})
	expect(t, "unmetered", p.totals("tokenmeter_unmetered_requests_total"), totals{"": 1})
}

func TestHistogramsFollowTheConvention(t *testing.T) {
	m := start(t, Options{})
	e := success()
	e.Input = meter.Count{}
	m.Record(e, "vllm", "m")
	p := scrape(t, m)

	for name, test := range map[string]struct {
		bounds []float64
		labels map[string]string
	}{
		usageName: {
			[]float64{1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864},
			map[string]string{"gen_ai_token_type": "output", "source": "tokenizer"},
		},
		durationName: {[]float64{.01, .02, .04, .08, .16, .32, .64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92}, map[string]string{}},
		ttftName:     {[]float64{.001, .005, .01, .02, .04, .06, .08, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10}, map[string]string{}},
		tpotName:     {[]float64{.01, .025, .05, .075, .1, .15, .2, .3, .4, .5, .75, 1, 2.5}, map[string]string{"source": "tokenizer"}},
	} {
		series := p[name].GetMetric()
		if len(series) != 1 {
			t.Fatalf("%s has %d series, want 1", name, len(series))
		}
		var bounds []float64
		for _, bucket := range series[0].GetHistogram().GetBucket() {
			bounds = append(bounds, bucket.GetUpperBound())
		}
		expect(t, name, bounds, append(test.bounds, math.Inf(1)))
		want := test.labels
		want["gen_ai_operation_name"], want["gen_ai_provider_name"], want["gen_ai_request_model"] = "chat", "vllm", "m"
		want["server_address"], want["server_port"] = "engine", "8000"
		expect(t, name, labelsOf(series[0]), want)
	}
}

func TestWhichTimesAreObserved(t *testing.T) {
	ttft, none := totals{"": .25}, totals{}
	for name, test := range map[string]struct {
		change               func(*meter.Entry)
		ttft, tpot, duration totals
	}{
		"success":             {func(*meter.Entry) {}, ttft, totals{"": .125}, totals{"": 2.625}},
		"not streamed":        {func(e *meter.Entry) { e.Times = map[meter.Key]float64{meter.E2E: 500} }, none, none, totals{"": .5}},
		"no times":            {func(e *meter.Entry) { e.Times = nil }, none, none, none},
		"slow caller":         {func(e *meter.Entry) { e.SlowCaller = true }, ttft, none, none},
		"cut off":             {func(e *meter.Entry) { e.Outcome = meter.CutOff }, ttft, none, totals{"cut_off": 4}},
		"failure":             {func(e *meter.Entry) { e.Outcome = meter.Truncated }, none, none, totals{"truncated": 4}},
		"failure, no arrival": {func(e *meter.Entry) { e.Outcome, e.Time = meter.Connect, time.Time{} }, none, none, none},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m, e := start(t, Options{}), success()
				test.change(e)
				time.Sleep(4 * time.Second)
				m.Record(e, "vllm", "m")
				p := scrape(t, m)
				expect(t, "TTFT", p.totals(ttftName, "error_type"), test.ttft)
				expect(t, "TPOT", p.totals(tpotName, "error_type"), test.tpot)
				expect(t, "duration", p.totals(durationName, "error_type"), test.duration)
			})
		})
	}
}

func TestMissingIsNotZero(t *testing.T) {
	m := start(t, Options{})
	m.Record(&meter.Entry{Outcome: meter.OK}, "vllm", "m")
	p := scrape(t, m)
	expect(t, "tokens", p.totals(tokensName, "type"), totals{"input": 0, "output": 0})
	for _, name := range []string{usageName, "tokenmeter_ledger_rows_written_total", "tokenmeter_ledger_rows_queued"} {
		expect(t, name, p.totals(name), totals{})
	}
}

func TestInvalidEntriesAreFaults(t *testing.T) {
	m := start(t, Options{})
	m.Record(&meter.Entry{Outcome: "new"}, "vllm", "m")
	m.Record(&meter.Entry{
		Outcome: meter.OK, Input: meter.Count{N: -1, Source: meter.Server}, Output: meter.Count{N: 1, Source: meter.Mixed},
	}, "vllm", "m")
	p := scrape(t, m)
	expect(t, "faults", p.totals(faultsName, "kind"), totals{invalidEntry: 3})
	expect(t, "tokens", p.totals(tokensName), totals{"": 0})
}

func TestOperation(t *testing.T) {
	for protocol, want := range map[string]string{
		"openai-chat": "chat", "openai-responses": "chat", "anthropic": "chat", "ollama-chat": "chat", "openai-embeddings": "embeddings",
		"openai-completions": "text_completion", "ollama-generate": "text_completion", "tgi": "text_completion",
	} {
		expect(t, protocol, operation(protocol), want)
	}
}

func TestOddLabelsLeaveThePageReadable(t *testing.T) {
	m := start(t, Options{})
	for _, model := range []string{"", "a\"\\\nb", "\xff", strings.Repeat("é", 5000)} {
		m.Record(success(), "", model)
	}
	got := scrape(t, m).totals(requestsName, "gen_ai_provider_name", "gen_ai_request_model")
	if len(got) != 4 || got["unknown unknown"] != 1 || got["unknown a\"\\ b"] != 1 || got["unknown \uFFFD"] != 1 {
		t.Errorf("requests = %v", got)
	}
	for key := range got {
		if len(key) > 2*maxLabelBytes {
			t.Errorf("a label has %d bytes", len(key))
		}
	}
}

func TestLabelsAreBoundedAndTotalsExact(t *testing.T) {
	const workers, each = 4, maxSeries
	m := start(t, Options{})
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			for i := range each {
				name := fmt.Sprint(worker, "-", i)
				m.Record(&meter.Entry{Outcome: meter.Timeout}, name, name)
				m.Fault(name)
			}
		})
	}
	wg.Wait()

	p := scrape(t, m)
	models, kinds := p.totals(requestsName, "gen_ai_request_model"), p.totals(faultsName, "kind")
	expect(t, "values", []int{len(models), len(kinds)}, []int{maxSeries + 1, maxFaultKinds + 1})
	// invalidEntry has taken one of the kinds.
	expect(t, "other", []float64{models[other], kinds[other]}, []float64{workers*each - maxSeries, workers*each - (maxFaultKinds - 1)})
	expect(t, "timeouts", p.totals(requestsName, "outcome")["timeout"], workers*each)
}

func TestRecordDoesNotAllocate(t *testing.T) {
	m, e := start(t, Options{}), success()
	expect(t, "allocations", testing.AllocsPerRun(100, func() { m.Record(e, "vllm", "m") }), 0)
}

func BenchmarkRecord(b *testing.B) {
	m, e := start(b, Options{}), success()
	for b.Loop() {
		m.Record(e, "vllm", "m")
	}
}
