package ledger

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"tokenmeter/internal/meter"
)

const (
	queueBytes  = 64 << 20 // about 170,000 rows without prefixes
	batchRows   = 1000
	batchPeriod = 200 * time.Millisecond
	retryPeriod = 500 * time.Millisecond
	// backlogPause lets another process have the lock between full batches. SQLite keeps no queue for it.
	backlogPause = 5 * time.Millisecond
	// closePatience is how long Close retries a batch that fails.
	closePatience = 5 * time.Second

	// A step of retention outruns a batch, and holds the lock about as briefly.
	expireRows   = 2 * batchRows
	expirePeriod = time.Minute
)

// Options adjust a Writer.
type Options struct {
	// Retention is the age at which rows are deleted. Zero keeps everything.
	Retention time.Duration
	// Log hears of failures and losses. It may be nil.
	Log *slog.Logger
}

// A Writer appends entries to a ledger from a goroutine of its own. Its methods are safe
// for concurrent use.
type Writer struct {
	path      string
	retention time.Duration
	queue     queue
	stop      chan struct{}
	stopped   sync.WaitGroup
	close     func() error

	// These belong to the goroutine, and after it to Close.
	store      *store // nil while a file that moved cannot be replaced
	alarm      alarm
	nextExpiry time.Time
}

// Open opens the ledger at path, or creates one that only its owner may read.
func Open(path string, options Options) (*Writer, error) {
	w, err := newWriter(path, options)
	if err != nil {
		return nil, err
	}
	w.stopped.Go(w.run)
	return w, nil
}

func newWriter(path string, options Options) (*Writer, error) {
	s, err := openStore(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	w := &Writer{
		path: path, retention: options.Retention, store: s, stop: make(chan struct{}),
		queue: queue{room: queueBytes}, alarm: alarm{log: log.With("ledger", path)},
	}
	w.close = sync.OnceValue(w.drain)
	return w, nil
}

func fileError(path string, err error) error { return fmt.Errorf("ledger %s: %w", path, err) }

// Add queues a copy of e, and never waits for the disk. If the queue is full, or the
// Writer closed, the entry is counted as dropped.
func (w *Writer) Add(e *meter.Entry) { w.queue.push(newRow(e)) }

// Stats says what has become of the entries so far.
func (w *Writer) Stats() Stats { return w.queue.snapshot() }

// Close writes what is queued. If that keeps failing for a few seconds, it drops the
// rest and returns an error.
func (w *Writer) Close() error { return w.close() }

func (w *Writer) run() {
	for {
		pause := batchPeriod
		full, err := w.writeBatch()
		w.alarm.update(w.Stats(), err)
		w.expire() // even after a failure, since it may make room
		if err != nil {
			pause = retryPeriod
		} else if full {
			pause = backlogPause
		}
		select {
		case <-w.stop:
			return
		case <-time.After(pause):
		}
	}
}

// writeBatch writes the oldest rows, and reports whether they filled a batch.
func (w *Writer) writeBatch() (full bool, err error) {
	rows := w.queue.peek(batchRows)
	if len(rows) == 0 {
		return false, nil
	}
	if err = w.followPath(); err == nil {
		err = w.store.write(rows)
	}
	w.queue.settle(rows, err)
	return len(rows) == batchRows, err
}

// followPath opens the path again if the file is no longer there.
func (w *Writer) followPath() (err error) {
	if w.store != nil {
		if !w.store.moved() {
			return nil
		}
		w.alarm.log.Warn("the ledger was moved or deleted; starting another")
		if err := w.store.close(); err != nil {
			w.alarm.log.Error("the old ledger may lack its last rows", "error", err)
		}
	}
	w.store, err = openStore(w.path)
	return err
}

// expire takes one step of retention, if one is due.
func (w *Writer) expire() {
	now := time.Now()
	if w.retention <= 0 || now.Before(w.nextExpiry) || w.store == nil || w.store.moved() {
		return
	}
	more, err := w.store.deleteBefore(now.Add(-w.retention), expireRows)
	if err != nil {
		w.alarm.log.Warn("cannot delete the ledger's old rows; will try again", "error", err)
	}
	if !more {
		w.nextExpiry = now.Add(min(expirePeriod, max(w.retention, time.Second)))
	}
}

func (w *Writer) drain() (err error) {
	w.queue.refuse()
	close(w.stop)
	w.stopped.Wait()

	if err = w.flush(); err != nil {
		err = fmt.Errorf("%d rows were not written: %w", w.queue.abandon(), err)
	}
	w.alarm.finish(w.Stats())
	if w.store != nil {
		err = cmp.Or(err, w.store.close())
	}
	if err != nil {
		return fileError(w.path, err)
	}
	return nil
}

// flush empties the queue, unless it makes no progress for closePatience.
func (w *Writer) flush() error {
	for progress := time.Now(); w.Stats().Queued > 0; {
		switch _, err := w.writeBatch(); {
		case err == nil:
			progress = time.Now()
			time.Sleep(backlogPause)
		case time.Since(progress) > closePatience:
			return err
		default:
			time.Sleep(retryPeriod)
		}
	}
	return nil
}
