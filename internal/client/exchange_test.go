package client

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

func TestFloodWithNoOutputIsMalformed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		flood := slices.Repeat(script{chunk(": " + strings.Repeat("z", 1<<20) + "\n\n")}, maxIdleBytes>>20+1)
		c, _ := serve(t, stream(chunk(text("a")), flood.play))
		if r := send(t.Context(), c).Record; r.Outcome != meter.Malformed || !strings.Contains(r.Error, "256 MiB with no output") {
			t.Errorf("got %s (%s)", r.Outcome, r.Error)
		}
	})
}

func TestOutputOrCountedTokensAreNoFlood(t *testing.T) {
	var idle idleBytes
	var reply wire.Reply
	for i := range 6 {
		reply.Usage.Output = new(i / 2)
		if err := idle.add(maxIdleBytes, (i+1)/2, &reply); err != nil {
			t.Fatalf("read %d: %v", i, err)
		}
	}
}
