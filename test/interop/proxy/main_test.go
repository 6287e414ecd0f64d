//go:build interop

// Package proxy tests the built command's proxy between official clients, real engines and
// a real Prometheus, and under signals.
package proxy

import (
	"log"
	"testing"

	"tokenmeter/test/interop/harness"
)

func TestMain(m *testing.M) {
	if err := harness.BuildAndRun(m); err != nil {
		log.Fatal(err)
	}
}
