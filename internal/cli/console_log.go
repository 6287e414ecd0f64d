package cli

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"
)

const (
	// logBacklog is how many writes may wait for a log that is not being read.
	logBacklog = 4096
	// logStall is how long a log may take none of them before it is given up at exit.
	logStall = time.Second
)

// A logWriter keeps a log that is blocked, full or closed from holding up the work that it tells of.
type logWriter struct {
	// patience is how long a write waits to be written, which keeps it in order with other output.
	patience time.Duration
	queue    chan logLine
	// stalled says that a write ran out of patience, so that later ones do not wait.
	stalled atomic.Bool
	lost    atomic.Int64
	// progress gets a value, if it has room, after each write.
	progress chan struct{}
}

type logLine struct {
	text    []byte
	written chan struct{}
	last    bool
}

func newLogWriter(patience time.Duration) *logWriter {
	return &logWriter{patience: patience, queue: make(chan logLine, logBacklog), progress: make(chan struct{}, 1)}
}

// drain writes to out until the log is closed. Once it has caught up, it has any loss told.
func (w *logWriter) drain(out io.Writer, tellLoss func(lines int64)) {
	defer close(w.progress)
	for line := range w.queue {
		if line.last {
			return
		}
		_, _ = out.Write(line.text) // there is nowhere to report a failure
		close(line.written)
		select {
		case w.progress <- struct{}{}:
		default:
		}
		if len(w.queue) > 0 {
			continue
		}
		if lost := w.lost.Swap(0); lost > 0 {
			tellLoss(lost)
		}
		w.stalled.Store(false)
	}
}

func (w *logWriter) Write(p []byte) (int, error) {
	line := logLine{text: bytes.Clone(p), written: make(chan struct{})}
	select {
	case w.queue <- line:
	default:
		w.lost.Add(1)
		return len(p), nil
	}
	if w.patience > 0 && !w.stalled.Load() {
		select {
		case <-line.written:
		case <-time.After(w.patience):
			w.stalled.Store(true)
		}
	}
	return len(p), nil
}

// close waits for what is queued, for as long as the log takes any of it.
func (w *logWriter) close() {
	for queue, open := w.queue, true; open; {
		select {
		case queue <- logLine{last: true}:
			queue = nil
		case _, open = <-w.progress:
		case <-time.After(logStall):
			return
		}
	}
}
