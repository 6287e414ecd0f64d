package meter

import (
	"cmp"
	"slices"
)

// The checks in this file ask whether several machines measured what one would have.

// unevenShards finds where the workers' fixed parts made another load than one process would have sent.
func (e evidence) unevenShards() *Finding {
	if len(e.ending.Workers) < 2 || e.pacing.capped == 0 {
		return nil
	}
	return finding(loadNotReached, Note, "%d of %s waited for room in their own worker's part of the cap, though another's may have had some. "+
		"So times from due are longer than under one cap of %d. Raise or drop -c.",
		e.pacing.capped, plural(e.requests.Sent, "request"), e.stage.Concurrency)
}

// worstWorker returns the subject of a sentence about lag: the worker with the most of it, or
// else this process.
func (e evidence) worstWorker(lag func(i int) Micros) string {
	if len(e.ending.Workers) == 0 {
		return "tokenmeter"
	}
	worst := 0
	for i := range e.ending.Workers {
		if lag(i) > lag(worst) {
			worst = i
		}
	}
	return "The worker " + e.ending.Workers[worst].Name
}

// workerClocks says when the records of different machines may not line up. Latencies are each
// taken on one clock, so only the window's edges can be off.
func (e evidence) workerClocks() *Finding {
	const harmlessMS = 20
	if len(e.summary.Workers) == 0 || e.summary.Window <= 0 {
		return nil
	}
	worst := slices.MaxFunc(e.summary.Workers, func(a, b Worker) int { return cmp.Compare(valueOf(a.ClockError), valueOf(b.ClockError)) })
	uncertaintyMS := valueOf(worst.ClockError)
	share := uncertaintyMS / 1e3 / e.summary.Window
	if uncertaintyMS <= harmlessMS || share <= lagShare {
		return nil
	}
	return finding("worker_clocks", Note, "The clock of the worker %s is known only to ±%.0f ms, which is %.0f%% of the window, and may move "+
		"the rates as much. Latencies are not affected. Measure for longer, or run the coordinator nearer to the workers.",
		worst.Name, uncertaintyMS, 100*share)
}
