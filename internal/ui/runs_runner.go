package ui

import (
	"context"
	"net/http"
	"sync"
	"time"

	"tokenmeter/benchmark"
)

// A runner runs one benchmark at a time, apart from the request that started it.
type runner struct {
	folders *runFolders

	mu      sync.Mutex
	latest  *job
	closed  bool
	running sync.WaitGroup
}

func (r *runner) start(planned plannedRun) (*job, error) {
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
	j := newJob(name, planned, cancel)
	r.latest = j
	r.running.Go(func() {
		defer cancel()
		planned.spec.Out = dir
		// The endpoint has had any key that is its due, and the page may have chosen its URL.
		options := benchmark.Options{Note: j.note, Follow: j.follow, NoEnvironmentKey: true, TuneProcess: true}
		result, err := benchmark.Run(ctx, planned.spec, options)
		if result != nil {
			_, _ = result.SaveHTML() // the page draws its own
		} else if ctx.Err() != nil {
			err = nil // it was stopped before it began
		}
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
