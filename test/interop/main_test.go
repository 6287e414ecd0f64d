//go:build interop

// Package interop tests the built command against real engines and official
// clients. It installs them itself, and fails if it cannot; see docs/testbed.md.
package interop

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
