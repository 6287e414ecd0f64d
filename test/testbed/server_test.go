package testbed

import (
	"os/exec"
	"strings"
	"testing"
)

func TestStartQuotesAServerThatEndsEarly(t *testing.T) {
	_, err := Start(t.Context(), exec.Command("go", "no-such-command"), simReady)
	for _, want := range []string{"ended before it was ready", "unknown command"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
