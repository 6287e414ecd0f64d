//go:build interop

// Package interop tests the built command against real engines and official
// clients. It installs them itself, and fails if it cannot; see docs/testing.md.
package interop

import (
	"context"
	"log"
	"os"
	"testing"

	"tokenmeter/internal/testbed"
)

// binary is the path of the command under test, set once by TestMain.
var binary string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "tokenmeter-interop-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if binary, err = testbed.BuildTokenmeter(context.Background(), dir); err != nil {
		return err
	}
	m.Run()
	return nil
}
