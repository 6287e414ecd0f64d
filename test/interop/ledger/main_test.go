//go:build interop && linux

// Package ledger tests the built command's ledger under what operators do to files and processes.
package ledger

import (
	"fmt"
	"log"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/ledger/sequence"
)

func TestMain(m *testing.M) {
	if err := harness.BuildAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func TestEveryCommittedRowIsInTheFilesOnce(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			sequence.Run(t, []string{harness.Binary()}, seed)
		})
	}
}
