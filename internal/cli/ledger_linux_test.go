package cli_test

import (
	"fmt"
	"os"
	"testing"

	"tokenmeter/test/interop/ledger/sequence"
)

// These have one, two and three proxies. test/interop/ledger plays 200 sequences.
func TestEveryCommittedRowIsInTheFilesOnce(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			sequence.Run(t, []string{"env", childVariable + "=1", "GORACE=atexit_sleep_ms=0", self}, seed)
		})
	}
}
