package load

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

const (
	// Few workers, since each may be a request to the server that is being measured.
	countingWorkers = 2
	// Past these, a record keeps its estimate.
	maxUncountedBytes = 64 << 20
	countingGrace     = 30 * time.Second
)

// A Counter improves on a record's estimated counts. It may be slow.
type Counter interface {
	Fill(ctx context.Context, r *meter.Record, req wire.Request, answer string)
}

// counting runs a Counter apart from the streams, so that none waits for it.
type counting struct {
	counter Counter
	ctx     context.Context
	cancel  context.CancelFunc
	workers semaphore
	backlog atomic.Int64  // bytes
	held    atomic.Int64  // successes that the tally has yet to see
	open    chan struct{} // closed once counting may begin
	begin   func()
	pending sync.WaitGroup
}

// newCounting, if told to count later, does so only in finish.
func newCounting(ctx context.Context, counter Counter, later bool) *counting {
	c := &counting{counter: counter, workers: make(semaphore, countingWorkers), open: make(chan struct{})}
	c.begin = sync.OnceFunc(func() { close(c.open) })
	if !later {
		c.begin()
	}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

// then calls done with r once its counts are as good as they will get.
func (c *counting) then(r *meter.Record, req *wire.Request, answer string, done func(*meter.Record)) {
	if c.counter == nil || !r.Estimated() || r.Outcome.Failed() {
		done(r)
		return
	}
	const overhead = 8 << 10 // of a goroutine and its record
	size := int64(len(req.Prompt) + len(answer) + overhead)
	for _, text := range req.More {
		size += int64(len(text))
	}
	for _, message := range req.Conversation {
		size += int64(len(message.Raw))
	}
	for _, text := range req.Texts {
		size += int64(text.Size())
	}
	if c.backlog.Load()+size > maxUncountedBytes {
		done(r)
		return
	}
	c.backlog.Add(size)
	var success int64
	if r.Outcome == meter.OK && !r.Warmup {
		success = 1
	}
	c.held.Add(success)
	c.pending.Go(func() {
		defer c.backlog.Add(-size)
		defer c.held.Add(-success)
		<-c.open
		if _, ok := c.workers.acquire(c.ctx); ok {
			c.counter.Fill(c.ctx, r, *req, answer)
			c.workers.release()
		}
		done(r)
	})
}

// finish returns when every record has been handed on.
func (c *counting) finish() {
	defer time.AfterFunc(countingGrace, c.cancel).Stop()
	c.begin()
	c.pending.Wait()
	c.cancel()
}
