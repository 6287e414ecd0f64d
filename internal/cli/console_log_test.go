package cli

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestABlockedLogHoldsNothingUpAndTellsItsLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const patience, extra = 250 * time.Millisecond, 10
		reader, out := io.Pipe()
		log := newLogWriter(patience)
		go log.drain(out, func(lines int64) { fmt.Fprintln(log, "lost", lines) })
		began := time.Now()
		for range 1 + logBacklog + extra {
			fmt.Fprintln(log, "line")
		}
		if waited := time.Since(began); waited != patience {
			t.Errorf("the writes took %v", waited)
		}

		var read strings.Builder
		go io.Copy(&read, reader) //nolint:errcheck // it ends when the pipe is closed
		synctest.Wait()
		log.close()
		out.Close()
		synctest.Wait()
		if got, want := read.String(), strings.Repeat("line\n", 1+logBacklog)+"lost 10\n"; got != want {
			t.Errorf("got %d bytes that end in %q", len(got), got[max(len(got)-20, 0):])
		}
	})
}
