package cli_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"tokenmeter/internal/cli"
)

const (
	metObjective    = "--slo e2e<1h"
	missedObjective = "--slo e2e<1us"
)

func TestExitCodesAndTheirOrder(t *testing.T) {
	for _, tc := range []struct {
		name, flags     string
		fail, interrupt int // the first fail requests fail; request number interrupt does that
		code            int
		says            string
	}{
		{name: "objectives met", flags: metObjective},
		{name: "untrustworthy with --strict=false", fail: 1},
		{name: "objectives missed", flags: missedObjective, code: 3, says: "objectives were missed"},
		{name: "a failure misses the objectives", flags: metObjective, fail: 1, code: 3},
		{name: "a failure within the share", flags: metObjective + " --slo-share 0.6", fail: 1},
		{name: "4 before 3", flags: missedObjective + " --strict", fail: 1, code: 4, says: "not trustworthy"},
		{name: "1 before 4", flags: missedObjective + " --strict", fail: 3, code: 1, says: "no request succeeded: HTTP 503: busy"},
		{name: "130 before 1", flags: missedObjective + " --strict", fail: 2, interrupt: 3, code: 130, says: "interrupted"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			m := (&mock{measured: func(c *call) {
				switch {
				case c.number == tc.interrupt:
					interrupt()
					c.hang()
				case c.number <= tc.fail:
					c.refuse(http.StatusServiceUnavailable, "busy")
				default:
					c.ok()
				}
			}}).start(t)
			args, _ := benchArgs(t, m.url, strings.Fields(tc.flags)...)
			runUntil(ctx, t, args...).exits(tc.code, tc.says).has("requests.sent", "3")
		})
	}
}

func TestAnUntrustworthyRunExits4UnlessTold(t *testing.T) {
	for flags, code := range map[string]int{"": 4, lenient: 0} {
		// The successes are spread out, and a 400 asks for no pause, so that all 200 are sent at once.
		m := (&mock{measured: func(c *call) {
			if c.number%22 == 1 && c.number < 199 {
				c.ok()
				return
			}
			c.refuse(http.StatusBadRequest, "not today")
		}}).start(t)
		r := tokenmeter(t, append([]string{"bench", m.url, "--json", "--out", t.TempDir(), "-n", "200"}, strings.Fields(flags)...)...).exits(code)
		r.has("requests.sent", "200", "requests.failed", "191", "verdict.trustworthy", "false").finds("failures", "invalid", "191 of 200")
		if says := strings.Contains(r.stderr, "--strict=false accepts it"); says != (code == 4) {
			t.Errorf("with %q it says:\n%s", flags, r.stderr)
		}
	}
}

// A busy machine may spoil the run, so the code is checked against the verdict.
func TestStrictFollowsTheVerdict(t *testing.T) {
	r := bench(t, new(mock).start(t).url, "--strict")
	r.exits(map[string]int{"true": 0, "false": 4}[r.stage("verdict.trustworthy").Raw]).finds("few_samples", "note")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestAnUnprintedSummaryIsAFailure(t *testing.T) {
	args, dir := benchArgs(t, new(mock).start(t).url, strings.Fields(missedObjective)...)
	var stderr strings.Builder
	code := cli.Run(t.Context(), args, strings.NewReader(""), fullDisk{}, &stderr)
	result{t: t, code: code, stderr: stderr.String(), dir: dir}.exits(1, "no space left").report("json").has("requests.ok", "3")
}

func TestThePreflightHeedsRetryAfter(t *testing.T) {
	t.Parallel()
	banning := func(seconds string, lasts time.Duration) *mock {
		began := sync.OnceValue(time.Now)
		return (&mock{answer: func(c *call) {
			if time.Since(began()) >= lasts {
				c.ok()
				return
			}
			c.w.Header().Set("Retry-After", seconds)
			c.refuse(http.StatusTooManyRequests, "slow down")
		}}).start(t)
	}
	// Three tries at the usual pause would all fall within the ban.
	bench(t, banning("1", time.Second).url).exits(0, "pause of 1s (Retry-After)").has("requests.ok", "3")

	long := banning("3600", time.Hour)
	bench(t, long.url).exits(1, "slow down", "Retry-After").leavesNoFolder()
	if sent := len(long.posts()); sent != 1 {
		t.Errorf("%d requests were sent into a ban of an hour", sent)
	}
}

func TestAFailedPreflightNamesTheNextStep(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		status               int
		message, flags, want string
	}{
		{http.StatusTooManyRequests, "slow down", "", "your quota"},
		{http.StatusBadRequest, "stream_options is not allowed", "", "--extra stream_options=null"},
		{http.StatusBadRequest, "the prompt is too long", "", "Lower --input-tokens"},
		{http.StatusBadGateway, "context deadline exceeded", "", "Check the server's log"},
		{http.StatusBadRequest, "bad top_k; see https://docs.test", "--extra top_k=-1", "Check the --extra fields"},
		{http.StatusNotFound, "not here", "", "--protocol takes"},
		{http.StatusNotFound, "not here", "--route /other", "Check --route"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			m := (&mock{answer: refusing(tc.status, tc.message)}).start(t)
			r := bench(t, m.url, strings.Fields(tc.flags)...).exits(1, tc.message, tc.want)
			r.leavesNoFolder()
			if r.stdout != "" {
				t.Errorf("a failed preflight printed results:\n%s", r.stdout)
			}
		})
	}
}
