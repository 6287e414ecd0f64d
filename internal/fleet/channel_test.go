package fleet

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
)

func TestASilentCoordinatorIsLostWithinTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		began := time.Now()
		err := runSession(t.Context(), new(Worker), ours)
		if took := time.Since(began); err == nil || !strings.Contains(err.Error(), "coordinator was lost") || took > 9*time.Second {
			t.Errorf("got %v after %s", err, took)
		}
	})
}

func TestAnIdleLinkStaysUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		ended := make(chan error)
		go func() { ended <- runSession(t.Context(), new(Worker), theirs) }()
		l := newLink(ours, "w", load.Shard{})
		time.Sleep(time.Minute)
		if _, err := l.takeFix(t.Context()); err != nil {
			t.Error(err)
		}
		_ = l.drop(net.ErrClosed)
		if err := <-ended; err != nil {
			t.Errorf("the worker took a farewell for %v", err)
		}
	})
}

// A worker that answers a ping 30 ms after it was sent, and is heard 10 ms later.
func TestAFixBoundsItsOwnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		zero := time.Now().Add(-time.Hour)
		worker := newChannel[update, command](theirs, 1, func() *update { return &update{Status: new(load.Status)} })
		go func() {
			for c, err := worker.receive(); err == nil; c, err = worker.receive() {
				if c.Ping {
					time.Sleep(30 * time.Millisecond)
					read := &reading{time.Since(zero), time.Now().Add(5 * time.Second).UnixNano()}
					time.Sleep(10 * time.Millisecond)
					worker.send(&update{Clock: read})
				}
			}
		}()
		l := newLink(ours, "w", load.Shard{})
		defer l.drop(net.ErrClosed) //nolint:errcheck // it returns the cause
		fix, err := l.takeFix(t.Context())
		if err != nil || fix.uncertainty != 20*time.Millisecond || fix.zero.Sub(zero) != -10*time.Millisecond || fix.wallOffset != 5010*time.Millisecond {
			t.Errorf("got %+v, %v", fix, err)
		}
		drifted := fix
		if drifted.zero = fix.zero.Add(7 * time.Millisecond); fix.uncertainUntil(drifted) != 27*time.Millisecond {
			t.Errorf("with drift the uncertainty is %s", fix.uncertainUntil(drifted))
		}
	})
}

func typicalRecord() *meter.Record {
	const gaps = 127
	r := &meter.Record{
		Index: 123456, Outcome: meter.OK, Status: 200, ResponseID: "chatcmpl-0123456789abcdef01234567", FinishReason: "length",
		Start: 12_345_678, Wait: &meter.Wait{Late: 120}, FirstByte: new(meter.Micros(900)), FirstOutput: new(meter.Micros(200_123)),
		FirstAnswer: new(meter.Micros(200_123)), End: 2_740_555, Streamed: true, Timing: meter.KernelTiming,
		Asked: meter.Lengths{Input: 256, Output: gaps + 1}, Input: meter.Count{N: 256, Source: meter.Server},
		Cached: meter.Count{Source: meter.Server}, Output: meter.Count{N: gaps + 1, Source: meter.Server},
	}
	for i := range gaps {
		r.Gaps = append(r.Gaps, meter.Micros(19_000+i*97%2000))
	}
	return r
}

func TestARecordArrivesAsItLeft(t *testing.T) {
	sent := typicalRecord()
	sent.Server.Queue, sent.Answer = new(meter.Micros(0)), "not UTF-8: \xff"
	var wire bytes.Buffer
	var got update
	if err := new(frames).write(&wire, &update{Record: pack(new(*sent))}); err != nil {
		t.Fatal(err)
	}
	if _, err := new(frames).read(&wire, &got); err != nil {
		t.Fatal(err)
	}
	if r, err := got.Record.unpack(); err != nil || !cmp.Equal(sent, r) {
		t.Error(err, cmp.Diff(sent, r))
	}
}

func FuzzFrames(f *testing.F) {
	for _, value := range []any{&update{Record: pack(typicalRecord())}, &command{Order: new(order)}, &command{Assign: new(assignment)}, hello{}} {
		var wire bytes.Buffer
		if err := new(frames).write(&wire, value); err != nil {
			f.Fatal(err)
		}
		f.Add(wire.Bytes())
	}
	f.Add([]byte{0x0f, 0xff, 0xff, 0xff, 0xa0})
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, value := range []any{new(update), new(command), new(hello), new(storedRow)} {
			var frames frames
			size, err := frames.read(bytes.NewReader(data), value)
			if u, ok := value.(*update); ok && err == nil && u.Record != nil {
				if r, err := u.Record.unpack(); err == nil {
					meter.NewTally(meter.Stage{}).Add(r)
				}
			}
			if err == nil && size > len(data) || frames.buffer.Cap() > 4*len(data)+4096 {
				t.Errorf("read %d bytes of %d, with a buffer of %d", size, len(data), frames.buffer.Cap())
			}
		}
	})
}
