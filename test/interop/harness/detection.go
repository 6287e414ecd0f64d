//go:build interop

package harness

import (
	"strconv"
	"testing"
)

// WantDetected runs bench with no flag but its size and any that are given. It must print each
// phrase, and force every answer to a length that is past any stand-in's own end.
func WantDetected(t *testing.T, url string, phrases []string, flags ...string) Stage {
	t.Helper()
	const requests, tokens = 2, 24
	args := []string{"bench", url, "-n", strconv.Itoa(requests), "--output-tokens", strconv.Itoa(tokens), "--strict=false", "--json"}
	run := Tokenmeter(t, append(args, flags...)...).WantExit(t, 0)
	WantText(t, run.Stderr, phrases...)
	got := OnlyStage(t, run.Stdout)
	got.OutputTokens.WantEach(t, "output", requests, tokens, "server")
	WantEqual(t, "forced length", got.Asked.ForcedLength, true)
	return got
}
