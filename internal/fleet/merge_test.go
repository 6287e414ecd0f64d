package fleet

import (
	"bytes"
	"crypto/tls"
	"net"
	"runtime"
	"testing"
	"time"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
)

// feed plays a worker that has its records ready, so that the coordinator is the limit.
func feed(listener net.Listener, config *tls.Config, batch []byte, batches int) {
	defer listener.Close()
	plain, err := listener.Accept()
	if err != nil {
		return
	}
	defer plain.Close()
	conn, zero := tls.Server(plain, config), time.Now()
	var in, out frames
	if _, err = in.read(conn, new(hello)); err == nil {
		err = out.write(conn, hello{Version: version})
	}
	for err == nil {
		var c command
		switch _, err = in.read(conn, &c); {
		case c.Ping:
			err = out.write(conn, update{Clock: &reading{time.Since(zero), time.Now().UnixNano()}})
		case c.Order != nil:
			err = out.write(conn, update{Lead: new(time.Duration)})
		case c.Start != nil:
			for range batches {
				_, _ = conn.Write(batch)
			}
			err = out.write(conn, update{Report: &report{Pass: load.Report{Ending: meter.Ending{Reason: meter.EndedByCount}}}})
		}
	}
}

// A heapJournal notes the time and the live heap when a stage's last record is in.
type heapJournal struct {
	*runfolder.Writer
	ended time.Time
	heap  uint64
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func (j *heapJournal) End(ending meter.Ending) {
	j.Writer.End(ending)
	j.ended, j.heap = time.Now(), liveHeap()
}

// BenchmarkMerge has 100 workers return records of 128 events over TLS, and the coordinator check,
// store and tally them. An operation is 100 records from each.
func BenchmarkMerge(b *testing.B) {
	const workers, perBatch = 100, 100
	config, err := secure(token)
	if err != nil {
		b.Fatal(err)
	}
	var batch bytes.Buffer
	for range perBatch {
		if err := new(frames).write(&batch, update{Record: pack(typicalRecord())}); err != nil {
			b.Fatal(err)
		}
	}
	var addresses []string
	for range workers {
		listener := listen(b)
		addresses = append(addresses, listener.Addr().String())
		go feed(listener, config, batch.Bytes(), b.N)
	}
	f, err := connect(b, addresses...)
	if err != nil {
		b.Fatal(err)
	}
	folder, err := runfolder.Create(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	journal := &heapJournal{Writer: folder}
	runner, _ := newRunner(b, journal)
	f.Join(runner)

	began := time.Now()
	outcome := runner.Run(b.Context(), load.Plan{Rate: 1}, meter.Stage{Stream: true})
	records := b.N * workers * perBatch
	if err := folder.Close(runfolder.Result{}); err != nil || outcome.Summary.Requests.OK != records {
		b.Fatalf("%d of %d records were merged: %v", outcome.Summary.Requests.OK, records, err)
	}
	b.ReportMetric(float64(records)/journal.ended.Sub(began).Seconds(), "records/s")
	b.ReportMetric(time.Since(journal.ended).Seconds(), "summary-s")
	b.ReportMetric(float64(batch.Len())/perBatch, "wire-B/record")
	b.ReportMetric(float64(journal.heap)/1e6, "heap-MB")
}
