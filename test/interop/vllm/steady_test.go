//go:build interop

package vllm

import (
	"testing"

	"tokenmeter/test/interop/harness"
)

func TestADefaultRunIsOfTheSteadyState(t *testing.T) {
	harness.WantSteadyState(t, harness.Share(t, server), 2*batchSize, "--input-tokens", "64", "--output-tokens", "16")
}
