package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestRequestsWaitForRoomInTheKVCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := steadyConfig()
		cfg.KVTokens = 100
		r := startInMemory(t, cfg)
		got := r.postAll(10*ms, textPath, ask(words("a", 60), 2, true), ask(words("b", 60), 2, true), ask("small", 1, true))
		expect(t, "second", got[1].outputTimes(), millis(410, 430))
		expect(t, "the small one keeps its turn", got[2].outputTimes(), millis(400))

		expect(t, "fits exactly", r.post(textPath, ask(words("a", 60), 40, false)).status, http.StatusOK)
		refused := r.post(textPath, ask(words("a", 60), 41, false))
		expect(t, "never fits", refused.get("error.message"), "60 input and 41 output tokens exceed the KV cache of 100")
		r.scrape("/metrics").has(t, samples{"vllm:num_preemptions_total": 0})
	})
}

func TestOverflowPreemptsTheNewest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, text := startInMemory(t, steadyConfig()).post(textPath, ask(words("b", 10), 4, true)).outputs()
		cfg := steadyConfig()
		cfg.KVTokens, cfg.PrefillPerToken = 24, ms
		r := startInMemory(t, cfg)
		var got []reply
		var wg sync.WaitGroup
		wg.Go(func() { got = r.postAll(ms, textPath, ask(words("a", 10), 5, true), ask(words("b", 10), 4, true)) })
		time.Sleep(255 * ms)
		r.scrape("/metrics").has(t, samples{"vllm:num_preemptions_total": 1, "vllm:num_requests_running": 1, "vllm:num_requests_waiting": 1})
		wg.Wait()

		expect(t, "the oldest", got[0].outputTimes(), millis(210, 230, 250, 270, 290))
		// It has room at 290 ms, and prefills 12 tokens.
		times, resumed := got[1].outputs()
		expect(t, "the newest", times, millis(219, 239, 501, 521))
		expect(t, "its text", resumed, text)
		r.scrape("/metrics").has(t, samples{
			"vllm:num_preemptions_total": 1, "vllm:prompt_tokens_total": 20, "vllm:generation_tokens_total": 9,
			"vllm:request_queue_time_seconds_sum": 0.009, "vllm:request_decode_time_seconds_sum": 0.08 + 0.302,
		})
	})
}

func TestACrowdedEngineLosesNothing(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			cfg := DemoConfig()
			cfg.Engine, cfg.Seed, cfg.KVTokens, cfg.MaxBatch, cfg.PrefillBlocks = "trtllm", seed, 200, 6, seed%2 == 0
			cfg.PrefillPerToken = time.Duration(1+seed) * ms
			r, random := startInMemory(t, cfg), rand.New(rand.NewPCG(seed, 0))
			var wg sync.WaitGroup
			for i := range 40 {
				tokens, patience := 1+random.IntN(80), time.Duration(random.IntN(5000))*ms
				body := askPlainly(words(fmt.Sprint(i), 1+random.IntN(60)), tokens)
				if i%3 == 0 {
					wg.Go(func() { r.postFor(patience, textPath, body) })
				} else {
					wg.Go(func() { expect(t, "tokens", len(r.postFor(time.Hour, textPath, body).outputTimes()), tokens) })
				}
				time.Sleep(ms)
			}
			wg.Wait()
			synctest.Wait()
			r.scrape("/prometheus/metrics").has(t, samples{
				"trtllm_num_requests_running": 0, "trtllm_num_requests_waiting": 0,
				"trtllm_num_paused_requests": 0, "trtllm_kv_cache_utilization": 0,
			})
		})
	}
}

func TestPrefillBlocksRunningStreams(t *testing.T) {
	for _, test := range []struct {
		blocks bool
		prompt int // of each of two requests, which come at 225 and 450 ms
		want   []time.Duration
	}{
		{false, 300, millis(201, 221, 241, 261)},
		{true, 5, millis(201, 221, 246, 266)},
		{true, 300, millis(201, 221, 841, 861)},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := steadyConfig()
			cfg.PrefillPerToken, cfg.PrefillBlocks = ms, test.blocks
			got := startInMemory(t, cfg).postAll(225*ms, textPath,
				ask("a", 4, true), ask(words("b", test.prompt), 1, true), ask(words("c", test.prompt), 1, true))
			expect(t, fmt.Sprint(test), got[0].outputTimes(), test.want)
		})
	}
}

func TestTheEngineDoesNotSeeTheFrontDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := steadyConfig()
		cfg.FrontDelay = 300 * ms
		r := startInMemory(t, cfg)
		go r.postFor(100*ms, textPath, ask("leaves", 1, true))
		got := r.post("/completion", ask("a", 2, true))
		expect(t, "times", got.outputTimes(), millis(500, 520))
		expect(t, "its own", got.final("timings.prompt_ms"), "200")
		call := streamInfer(t.Context(), dialGRPC(t, r.dial), askModel("sim", 1, true), askModel("sim", 1, true))
		expect(t, "over gRPC", call.times, millis(500, 500))

		r.scrape("/metrics").has(t, samples{
			"vllm:time_to_first_token_seconds_sum": 0.6, "vllm:request_queue_time_seconds_sum": 0, "vllm:request_success_total": 3,
		})
		timings := r.timings()
		expect(t, "left early", timings[0].Outcome, OutcomeCancelled)
		expect(t, "logged", *timings[1].TTFTMS, 500)
	})
}

// A client that is slow to read makes the engine miss its deadlines, as a busy machine does.
func TestReportedTimesAreElapsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, steadyConfig())
		conn, err := r.dial()
		must(t, err)
		body := ask("a", 2, true)
		_, err = fmt.Fprintf(conn, "POST /completion HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		must(t, err)
		time.Sleep(time.Second)
		var response strings.Builder
		_, err = io.Copy(&response, conn)
		must(t, err)
		if !strings.Contains(response.String(), `"prompt_ms":1000,`) {
			t.Errorf("want a prefill of 1000 ms, got %s", &response)
		}
		r.scrape("/metrics").has(t, samples{"vllm:time_to_first_token_seconds_sum": 1})
	})
}
