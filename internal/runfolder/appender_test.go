package runfolder

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
)

// A disk takes bytes until it is full, and none while it is blocked.
type disk struct {
	room    int
	blocked chan struct{}
	data    bytes.Buffer
}

func (d *disk) Write(p []byte) (int, error) {
	if d.blocked != nil {
		<-d.blocked
	}
	n, _ := d.data.Write(p[:min(len(p), d.room-d.data.Len())])
	if n < len(p) {
		return n, syscall.ENOSPC
	}
	return n, nil
}

func (*disk) Close() error { return nil }

func (d *disk) lines() int { return bytes.Count(d.data.Bytes(), []byte{'\n'}) }

const plenty = 1 << 30

func writerOn(t *testing.T, records *disk) *Writer {
	return &Writer{
		dir: t.TempDir(), records: newAppender(recordsFile, records),
		stages: newAppender(stagesFile, &disk{room: plenty}), engine: newAppender(engineFile, &disk{room: plenty}),
	}
}

func TestRecordsReachTheDiskBeforeClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: plenty}
		w := writerOn(t, d)
		var streams sync.WaitGroup
		for i := range 100 {
			streams.Go(func() { w.Record(&meter.Record{Index: i}) })
		}
		streams.Wait()
		synctest.Wait()
		if d.lines() != 100 {
			t.Errorf("%d lines", d.lines())
		}
		if err := w.Close(Result{}); err != nil {
			t.Error(err)
		}
	})
}

func TestFullDiskIsReportedByClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: 250}
		w := writerOn(t, d)
		for range 10 {
			w.Record(new(meter.Record))
			synctest.Wait()
		}
		err := w.Close(Result{})
		if want := fmt.Sprintf("%d lines are missing from records.jsonl", 10-d.lines()); !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if !exists(filepath.Join(w.Dir(), summaryFile)) {
			t.Error("the summary was not tried")
		}
	})
}

func TestSlowDiskCostsLinesAndNotMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: plenty, blocked: make(chan struct{})}
		w := writerOn(t, d)
		w.Record(new(meter.Record))
		synctest.Wait()
		w.records.backlog.Write(make([]byte, maxBacklog))
		for range 4 {
			w.Record(new(meter.Record))
		}
		w.records.backlog.Next(maxBacklog) // spares the test a copy of the filler
		close(d.blocked)
		if err := w.Close(Result{}); d.lines() != 2 || err == nil || err.Error() != "3 lines are missing from records.jsonl: the disk was too slow" {
			t.Errorf("%d lines, error %v", d.lines(), err)
		}
	})
}

func TestHungDiskHoldsUpNeitherRecordNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &disk{room: plenty, blocked: make(chan struct{})}
		w, began := writerOn(t, d), time.Now()
		for range 100 {
			w.Record(new(meter.Record))
		}
		if err := w.Close(Result{}); err == nil || !strings.Contains(err.Error(), "may be incomplete") || time.Since(began) != closeTimeout {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
		close(d.blocked)
		synctest.Wait()
	})
}
