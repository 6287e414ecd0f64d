package load

import (
	"context"
	"math"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/vitals"
)

// Drain waits for the server to finish what a stage left it, and returns how many requests it
// still has. Only those that we cut off can be left, and an engine need not notice that at once.
func (r *Runner) Drain(ctx context.Context, last *meter.Summary) (remaining int) {
	const (
		pollTime, unseenTime = 250 * time.Millisecond, time.Second
		// Requests that do not grow fewer in this time are someone else's.
		patience = 10 * time.Second
	)
	if last.Requests.OK == last.Requests.Sent && last.Ended != meter.Hopeless {
		return 0
	}
	least, fell := math.MaxInt, time.Now()
	for sleepUntil(ctx, time.Now().Add(pollTime)) {
		busy, known := r.requestsInEngines(ctx)
		if !known {
			sleepUntil(ctx, time.Now().Add(unseenTime))
			return 0
		}
		if busy < least {
			least, fell = busy, time.Now()
		}
		if busy == 0 || time.Since(fell) > patience {
			return busy
		}
	}
	return 0
}

func (r *Runner) requestsInEngines(ctx context.Context) (busy int, known bool) {
	for _, scraper := range r.Scrapers {
		for _, model := range scraper.Scrape(ctx).Models {
			if running, ok := model.Levels[vitals.Running]; ok {
				busy, known = busy+int(running+model.Levels[vitals.Waiting]), true
			}
		}
	}
	return busy, known
}
