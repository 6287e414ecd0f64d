package cli_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
)

func TestDefaultsAreCheap(t *testing.T) {
	m := new(mock).start(t)
	tokenmeter(t, "bench", m.url, "--json", lenient, "--out", t.TempDir()).healthy().has("requests.sent", "20",
		"load.asked", `{"concurrency":1,"rate":null}`, "asked.input_tokens", "256", "asked.output_tokens", "128")
}

func TestLoadFlags(t *testing.T) {
	for flags, want := range map[string][]string{
		"-n 8 -c 4":                          {"load.asked", `{"concurrency":4,"rate":null}`, "requests.ok", "8", "ended", `"count"`},
		"--rate 500":                         {"load.asked", `{"concurrency":null,"rate":500,"arrival":"poisson"}`, "ttft_from_due_ms.count", "3"},
		"--rate 500 --arrival constant -c 8": {"load.asked", `{"concurrency":8,"rate":500,"arrival":"constant"}`, "wait_ms.count", "3"},
		"--rate 500 --burstiness 0.2":        {"load.asked.arrival", `"gamma"`},
		"-c 2 --ramp 20ms --warmup 20ms":     {"requests.sent", "3"},
	} {
		t.Run(flags, func(t *testing.T) {
			bench(t, new(mock).start(t).url, strings.Fields(flags)...).healthy().has(want...)
		})
	}
}

func TestWarmUpIsSentButNotMeasured(t *testing.T) {
	m := new(mock).start(t)
	bench(t, m.url, "--warmup", "4").healthy().has("requests.sent", "3")
	if got := len(m.measuredPosts()); got != 7 {
		t.Errorf("%d requests followed the preflight, want 7", got)
	}
}

func TestGraceEndsARunThatHangs(t *testing.T) {
	m := (&mock{measured: (*call).hang}).start(t)
	bench(t, m.url, "-d", "100ms", "--grace", "10ms").exits(1, "no request succeeded").
		has("ended", `"duration"`, "requests.failed", "0", "e2e_ms", "null").finds("incomplete", "invalid")
}

func TestNoHiddenCapOnConcurrency(t *testing.T) {
	allOpen := make(chan struct{})
	m := (&mock{measured: func(c *call) {
		if c.number == 300 {
			close(allOpen)
		}
		select {
		case <-allOpen:
			c.ok()
		case <-c.Context().Done():
		}
	}}).start(t)
	bench(t, m.url, "-c", "300", "-n", "300").healthy().has("requests.ok", "300")
}

func TestAServerThatFailsEverythingEndsTheRun(t *testing.T) {
	m := (&mock{measured: refusing(http.StatusInternalServerError, "out of memory")}).start(t)
	bench(t, m.url, "-n", "100000", "-c", "4").exits(1, "stopped early", "out of memory").
		has("ended", `"failing"`, "requests.ok", "0", "ttft_ms", "null").finds("incomplete", "invalid")
	if sent := len(m.measuredPosts()); sent > 50_000 {
		t.Errorf("%d requests were sent to a failing server", sent)
	}
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	t.Run("in the preflight", func(t *testing.T) {
		bench(t, (&mock{answer: (*call).hang}).start(t).url, "--timeout", "20ms").exits(1, "Raise --timeout").leavesNoFolder()
	})
	// The preflight has the same limit, so it must be one that a busy machine keeps.
	t.Run("in mid-answer", func(t *testing.T) {
		m := (&mock{measured: func(c *call) {
			c.text("a")
			c.hang()
		}}).start(t)
		bench(t, m.url, "-n", "1", "--timeout", "3s").exits(1, "--timeout of 3s").has("requests.failures", `{"timeout":1}`, "ttft_ms", "null")
	})
}

func TestTheBudgetIsNeverPassed(t *testing.T) {
	for flags, code := range map[string]int{
		"--output-tokens 50":                        0,
		"--output-tokens 20-80 -c 8 --warmup 2":     0,
		"--output-tokens 50 --rate 2000":            0,
		"--extra max_tokens=1100 --input-tokens 64": 0,
		"--output-tokens 2000":                      2,
	} {
		t.Run(flags, func(t *testing.T) {
			m := (&mock{template: 12}).start(t)
			args := []string{"bench", m.url, "--out", t.TempDir(), "--json", lenient, "-n", "1000", "--input-tokens", "100", "--max-total-tokens", "2000"}
			r := tokenmeter(t, append(args, strings.Fields(flags)...)...).exits(code)
			if code == 0 {
				r.has("ended", `"budget"`)
			}
			spent := 0
			for _, c := range m.posts() {
				spent += c.input + c.output
			}
			if spent > 2000 {
				t.Errorf("the server counted %d tokens, over the budget of 2000", spent)
			}
		})
	}
}

func TestAnInterruptInTheWarmUpMeasuresNothing(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	// No answer comes, so the load cannot settle however slow the machine is.
	m := (&mock{measured: func(c *call) {
		interrupt()
		c.hang()
	}}).start(t)
	live := runUntil(ctx, t, "bench", m.url, "--json", "--out", t.TempDir(), "-c", "2").exits(130, "interrupted in the warm-up, so nothing was measured")
	live.has("ended", `"interrupted"`, "requests.sent", "0", "e2e_ms", "null", "verdict.trustworthy", "false")
}

func TestAnInterruptInThePreflight(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	m := (&mock{answer: func(c *call) {
		interrupt()
		c.hang()
	}}).start(t)
	args, dir := benchArgs(t, m.url)
	r := runUntil(ctx, t, args...)
	r.dir = dir
	r.exits(130, "before anything was measured").leavesNoFolder()
}
