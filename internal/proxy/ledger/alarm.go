package ledger

import (
	"log/slog"
	"time"
)

const alarmPeriod = 10 * time.Second

// An alarm logs a writer's trouble at most once a period, and the end of it.
type alarm struct {
	log     *slog.Logger
	last    time.Time
	dropped int64 // as of the last line
	raised  bool
}

// update takes the error of the latest write, if any.
func (a *alarm) update(stats Stats, err error) {
	lost := stats.Dropped - a.dropped
	if err == nil && lost == 0 {
		if a.raised {
			a.log.Info("the ledger is being written again", "dropped_total", stats.Dropped)
		}
		a.raised = false
		return
	}
	if time.Since(a.last) < alarmPeriod {
		return
	}
	a.last, a.dropped, a.raised = time.Now(), stats.Dropped, true
	figures := a.log.With("queued", stats.Queued, "dropped", lost, "dropped_total", stats.Dropped)
	if err != nil {
		figures.Error("cannot write the ledger; retrying, and dropping rows if the queue fills", "error", err)
	} else {
		figures.Error("rows were dropped, because the ledger's queue was full")
	}
}

// finish logs the losses that no line has counted yet.
func (a *alarm) finish(stats Stats) {
	if lost := stats.Dropped - a.dropped; lost > 0 {
		a.log.Error("the ledger was closed with rows missing", "dropped", lost, "dropped_total", stats.Dropped)
	}
}
