package sim

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func rawPost(path, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: sim\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
}

func TestKeyAndPages(t *testing.T) {
	cfg := DefaultConfig()
	cfg.APIKey = "secret"
	r := startOnLoopback(t, cfg)
	get := func(path string) reply { return r.do(t.Context(), http.MethodGet, path, "") }

	r.header.Set("Authorization", "Bearer wrong")
	expect(t, "health", get("/health").status, http.StatusOK)
	expect(t, "models", get("/v1/models").get("error.code"), "invalid_api_key")
	expect(t, "chat", r.post(chatPath, ask("a", 1, true)).status, http.StatusUnauthorized)
	expect(t, "TGI", r.post(streamPath, ask("a", 1, true)).status, http.StatusUnauthorized)

	r.header.Set("Authorization", "Bearer secret")
	expect(t, "models", get("/v1/models").get("data.#.[id,owned_by]"), `[["sim","tokenmeter-sim"]]`)
	ids := map[string]bool{"": true}
	for _, got := range []reply{get("/health"), get("/health"), get("/"), r.post("/generate", ask("a", 1, false))} {
		ids[got.header.Get("X-Request-Id")] = true
	}
	expect(t, "distinct ids", len(ids)-1, 4)
}

func TestBodyIsBounded(t *testing.T) {
	got := startOnLoopback(t, DefaultConfig()).post(textPath, strings.Repeat(" ", maxBodyBytes+1))
	expect(t, "status", got.status, http.StatusRequestEntityTooLarge)
}

func TestLogHoldsTheTrueTiming(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, steadyConfig())
		r.do(t.Context(), http.MethodGet, "/health", "")
		time.Sleep(time.Second) // the connection is reused, and its last stamp must not be
		first := time.Now()
		streamed := r.post(chatPath, ask(words("a", 20), 3, true))
		time.Sleep(time.Second)
		second := time.Now()
		whole := r.post(chatPath, ask(words("a", 20), 3, false))
		time.Sleep(200 * ms)

		expect(t, "log before shutdown", r.logged(), []Timing{{
			ID: streamed.fromEnd(2, "id"), Route: chatPath, Status: 200, Outcome: OutcomeOK,
			InputTokens: 28, OutputTokens: 3, Events: 3, Arrived: first,
			TTFTMS: new(200.0), LastOutputMS: new(240.0), E2EMS: new(240.0),
		}, {
			ID: whole.get("id"), Route: chatPath, Status: 200, Outcome: OutcomeOK,
			InputTokens: 28, CachedTokens: 16, OutputTokens: 3, Arrived: second, E2EMS: new(240.0),
		}})
	})
}

func TestKernelStamps(t *testing.T) {
	// Linux turns stamping on in the background, so the first packets may have none.
	const attempts = 200
	r := startOnLoopback(t, DefaultConfig())
	for range attempts {
		must(t, r.post(chatPath, ask("a", 1, true)).err)
	}
	timings := r.timings()
	expect(t, "kernel stamp", timings[attempts-1].KernelStamp, runtime.GOOS == "linux")
}

func TestPipelinedRequests(t *testing.T) {
	r := startOnLoopback(t, DefaultConfig())
	conn, err := r.dial()
	must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = io.WriteString(conn, strings.Repeat(rawPost(textPath, ask("a", 2, true)), 3))
	must(t, err)
	reader := bufio.NewReader(conn)
	for range 3 {
		resp, err := http.ReadResponse(reader, nil)
		must(t, err)
		must(t, resp.Body.Close())
	}
	expect(t, "logged", len(r.timings()), 3)
}

func TestHTTP10StreamHasNoChunks(t *testing.T) {
	conn, err := startOnLoopback(t, DefaultConfig()).dial()
	must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = io.WriteString(conn, strings.Replace(rawPost(chatPath, ask("a", 3, true)), "HTTP/1.1", "HTTP/1.0", 1))
	must(t, err)
	response, err := io.ReadAll(conn)
	must(t, err)
	_, body, _ := strings.Cut(string(response), "\r\n\r\n")
	expect(t, "plain events to the end", strings.HasSuffix(body, openAIDone) && !strings.Contains(body, "\r"), true)
}

func TestAnswerLargerThanTheSocketBuffer(t *testing.T) {
	const tokens = 100_000
	got := startOnLoopback(t, DefaultConfig()).post("/generate", ask("a", tokens, false))
	must(t, got.err)
	expect(t, "tokens", got.get("details.tokens.#"), fmt.Sprint(tokens))
}

func TestShutdownBreaksAndLogsOpenStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInMemory(t, steadyConfig())
		replies := make(chan reply)
		go func() { replies <- r.post(chatPath, ask("a", 1000, true)) }()
		time.Sleep(230 * ms)
		timing := r.timings()[0]
		expect(t, "log", fmt.Sprintf("%s after %d", timing.Outcome, timing.Events), "cancelled after 2")
		expect(t, "the stream looks broken", (<-replies).err != nil, true)
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestStuckLogDelaysNoStreamAndItsFailureIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errDisk := errors.New("disk full")
		cfg := steadyConfig()
		cfg.Log = writerFunc(func([]byte) (int, error) {
			time.Sleep(time.Hour)
			return 0, errDisk
		})
		r := startInMemory(t, cfg)
		for range 3 {
			expect(t, "output", r.post(textPath, ask("a", 2, true)).outputTimes(), millis(200, 220))
		}
		expect(t, "reported", errors.Is(r.stop(), errDisk), true)
	})
}

func TestInvalidConfigs(t *testing.T) {
	for holds, change := range map[string]func(*Config){
		"model":          func(c *Config) { c.Model = "" },
		"ttft":           func(c *Config) { c.TTFT = -1 },
		"itl":            func(c *Config) { c.ITL = time.Hour },
		"jitter":         func(c *Config) { c.Jitter = math.NaN() },
		"stop-after":     func(c *Config) { c.StopAfter = -1 },
		"max-queue":      func(c *Config) { c.MaxQueue = 1 },
		"hide-reasoning": func(c *Config) { c.HideReasoning = true },
		"prefill-blocks": func(c *Config) { c.PrefillBlocks = true },
		"draft-tokens":   func(c *Config) { c.DraftTokens, c.TokensPerEvent = 1, 3 },
		"gpu-watts":      func(c *Config) { c.GPUWatts = math.NaN() },
		"add up to 1.2":  func(c *Config) { c.Faults = []Fault{{FaultCut, 0.6}, {FaultHang, 0.6}} },
	} {
		cfg := DefaultConfig()
		change(&cfg)
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), holds) {
			t.Errorf("want an error about %s, got %v", holds, err)
		}
	}
}
