package ui

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// A runner runs one benchmark at a time, apart from the request that started it.
type runner struct {
	folders *runFolders

	mu      sync.Mutex
	latest  *job
	closed  bool
	running sync.WaitGroup
}

func (r *runner) start(benchmark Benchmark) (*job, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.latest.active() {
		return nil, failure(http.StatusConflict, "a run is under way, and two would disturb each other: stop it, or wait for it")
	}
	name, dir, err := r.folders.claim(time.Now())
	if err != nil {
		return nil, failure(http.StatusInternalServerError, "%w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	j := newJob(name, benchmark, cancel)
	r.latest = j
	r.running.Go(func() {
		defer cancel()
		err := benchmark.Run(ctx, dir, j)
		j.finish(err, r.folders.release(name))
	})
	return j, nil
}

// job returns the run under way, or else the last, or else nil.
func (r *runner) job() *job {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.latest
}

// close stops any run, and waits until its results are stored.
func (r *runner) close() {
	r.mu.Lock()
	r.closed = true
	r.latest.stop()
	r.mu.Unlock()
	r.running.Wait()
}
