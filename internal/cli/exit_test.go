package cli_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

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
		{name: "untrustworthy without --strict", fail: 1},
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
