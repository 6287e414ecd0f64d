package sim

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestDefaultTimingHoldsAtAnyLoad(t *testing.T) {
	for _, path := range []string{chatPath, textPath, streamPath, "/"} {
		synctest.Test(t, func(t *testing.T) {
			r := startInMemory(t, steadyConfig())
			bodies := slices.Repeat([]string{ask("hi", 3, true)}, 300)
			bodies = append(bodies, ask(words("long", 50_000), 3, true))
			for _, got := range r.postAll(0, path, bodies...) {
				expect(t, path, got.outputTimes(), millis(200, 220, 240))
			}
			expect(t, path+" unstreamed", r.post(path, ask("hi", 3, path == streamPath)).took, 240*ms)
		})
	}
}

func TestDeadlinesCountFromTheFirstByte(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, steadyConfig())
		conn, err := r.dial()
		must(t, err)
		time.Sleep(time.Hour) // an idle connection stays open, and its age is no part of a request

		body := ask("hi", 1, false)
		_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: sim\r\nContent-Length: %d\r\n\r\n", textPath, len(body))
		must(t, err)
		time.Sleep(50 * ms)
		_, err = fmt.Fprint(conn, body)
		must(t, err)
		sent := time.Now()
		_, err = conn.Read(make([]byte, 4096))
		must(t, err)
		expect(t, "wait after the body", time.Since(sent), 150*ms)
	})
}

func TestPrefillCostsUncachedTokensOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := steadyConfig()
		cfg.PrefillPerToken = ms
		r := startInMemory(t, cfg)
		got := r.postAll(10*ms, textPath, ask(words("a", 100), 1, true), ask(words("b", 100), 1, true))
		expect(t, "first", got[0].outputTimes(), millis(300))
		expect(t, "second", got[1].outputTimes(), millis(390))

		again := r.post(textPath, ask(words("a", 100), 1, true))
		expect(t, "cached", again.fromEnd(2, "usage.prompt_tokens_details.cached_tokens"), "96")
		expect(t, "repeat", again.outputTimes(), millis(204))
	})
}

func TestBatchingSlowsDecoding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := steadyConfig()
		cfg.BatchSlowdown = 5 * ms
		got := startInMemory(t, cfg).postAll(ms, textPath, ask("a", 4, true), ask("b", 2, true))
		expect(t, "with company, then alone", got[0].outputTimes(), millis(200, 225, 250, 270))
	})
}

func TestQueueIsFirstComeFirstServedAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := steadyConfig()
		cfg.MaxBatch, cfg.MaxQueue = 1, 2
		r := startInMemory(t, cfg)
		got := r.postAll(10*ms, chatPath, slices.Repeat([]string{ask("a", 2, true)}, 4)...)
		expect(t, "first", got[0].outputTimes(), millis(200, 220))
		expect(t, "second", got[1].outputTimes(), millis(410, 430))
		expect(t, "third", got[2].outputTimes(), millis(620, 640))
		expect(t, "fourth", got[3].status, http.StatusServiceUnavailable)

		var queued []float64
		for _, timing := range r.timings() {
			queued = append(queued, timing.QueueMS)
		}
		expect(t, "queue_ms", queued, []float64{0, 0, 210, 420})
	})
}

func TestLeavingFreesThePlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := steadyConfig()
		cfg.MaxBatch, cfg.PrefillPerToken = 1, ms
		r := startInMemory(t, cfg)
		go r.postFor(100*ms, textPath, ask(words("prefilling", 5000), 9, true))
		synctest.Wait()
		go r.postFor(50*ms, textPath, ask("queued", 9, false))
		synctest.Wait()
		expect(t, "output", r.post(textPath, ask("a", 1, true)).outputTimes(), millis(301))

		var outcomes []Outcome
		for _, timing := range r.timings() {
			outcomes = append(outcomes, timing.Outcome)
		}
		expect(t, "outcomes", outcomes, []Outcome{OutcomeCancelled, OutcomeCancelled, OutcomeOK})
	})
}

func TestShapeOfTheOutput(t *testing.T) {
	for name, test := range map[string]struct {
		change    func(*Config)
		path      string
		times     []time.Duration
		reasoning int // events
	}{
		"grouped":           {func(c *Config) { c.TokensPerEvent = 3 }, chatPath, millis(200, 260, 300), 0},
		"TGI never groups":  {func(c *Config) { c.TokensPerEvent = 3 }, streamPath, millis(200, 220, 240, 260, 280, 300), 0},
		"grouped reasoning": {func(c *Config) { c.TokensPerEvent, c.ReasoningTokens = 4, 3 }, chatPath, millis(200, 240, 300), 2},
		"hidden reasoning":  {func(c *Config) { c.ReasoningTokens, c.HideReasoning = 4, true }, chatPath, millis(280, 300), 0},
		"an answer is left": {func(c *Config) { c.ReasoningTokens, c.HideReasoning = 99, true }, chatPath, millis(300), 0},
		"only chat reasons": {func(c *Config) { c.ReasoningTokens, c.StopAfter = 1, 2 }, textPath, millis(200, 220), 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg := steadyConfig()
			test.change(&cfg)
			got := startInMemory(t, cfg).post(test.path, ask("a", 6, true))
			expect(t, name, got.outputTimes(), test.times)
			expect(t, name, strings.Count(got.body, `"reasoning_content"`), test.reasoning)
		})
	}
}

func TestJitterFollowsTheSeed(t *testing.T) {
	run := func(seed uint64) (times []time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			cfg := steadyConfig()
			cfg.Jitter, cfg.Seed = 0.25, seed
			times = startInMemory(t, cfg).post(textPath, ask("a", 100, true)).outputTimes()
		})
		return times
	}
	times := run(1)
	expect(t, "same seed", run(1), times)
	expect(t, "another seed repeats", slices.Equal(run(2), times), false)
	for i := 1; i < len(times); i++ {
		if gap := times[i] - times[i-1]; gap < 15*ms || gap > 25*ms {
			t.Errorf("gap %d is %v", i, gap)
		}
	}
}

func TestDemoConfigKeepsItsPromise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var bodies []string
		for i := range 8 {
			bodies = append(bodies, ask(words(fmt.Sprint(i), 256-templateTokens), 128, true))
		}
		for _, got := range startInMemory(t, DemoConfig()).postAll(0, chatPath, bodies...) {
			times := got.outputTimes()
			ttft, perToken := times[0], (times[127]-times[0])/127
			if ttft < 39*ms || ttft > 120*ms || perToken < 10*ms || perToken > 15*ms {
				t.Errorf("TTFT %v, %v a token", ttft, perToken)
			}
		}
	})
}
