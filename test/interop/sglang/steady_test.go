//go:build interop

package sglang

import (
	"testing"

	"tokenmeter/test/interop/harness"
)

func TestADefaultRunIsOfTheSteadyState(t *testing.T) {
	harness.WantSteadyState(t, harness.Share(t, server), 2*batchSize, "--input-tokens", "64", "--output-tokens", "32")
}

// An answer takes over a second, which is the wait of a stream at twice the batch.
func TestCapacityIsWhereRequestsBeginToWait(t *testing.T) {
	harness.WantCapacityIsTheBatch(t, harness.Share(t, server), batchSize, "ttft<900ms", "--input-tokens", "64", "--output-tokens", "64", "-d", "4s")
}
