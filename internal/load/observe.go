package load

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/meter"
)

// settleTime lets an engine's counters catch up with the last answer that it sent.
const settleTime = 100 * time.Millisecond

// A Scraper reads one server's metrics, in bounded time. A scrape.Target is one.
type Scraper interface {
	Scrape(ctx context.Context) enginemetrics.Scrape
}

// baseline scrapes every server before any load.
func (r *Runner) baseline(ctx context.Context) []enginemetrics.Scrape {
	scrapes := make([]enginemetrics.Scrape, len(r.Scrapers))
	if len(scrapes) == 0 || !sleepUntil(ctx, time.Now().Add(settleTime)) {
		return nil
	}
	var running sync.WaitGroup
	for i, scraper := range r.Scrapers {
		running.Go(func() { scrapes[i] = scraper.Scrape(ctx) })
	}
	running.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return scrapes
}

// observe scrapes every server until finish is called, and then once more.
func (r *round) observe(ctx context.Context, baseline []enginemetrics.Scrape) (finish func()) {
	loading, loaded := context.WithCancel(ctx)
	var running sync.WaitGroup
	for i, first := range baseline {
		w := watcher{round: r, scraper: r.Scrapers[i]}
		w.keep(first, meter.Baseline, false)
		running.Go(func() { w.follow(ctx, loading) })
	}
	return func() {
		loaded()
		running.Wait()
	}
}

// A watcher follows one server through a stage.
type watcher struct {
	*round
	scraper Scraper
	// restUntil is when the last page's cost has been paid for.
	restUntil time.Time
}

// follow scrapes on the window's edges too, so that the engine's figures cover the same time as ours.
func (w *watcher) follow(ctx, loading context.Context) {
	var opened time.Duration // the opening that has had its scrape
	last := meter.Closing
	for loading.Err() == nil {
		switch bounds, revised := w.watchWindow(); {
		case bounds.Opens != opened:
			if last = meter.BeforeWindow; w.scrapeUntil(loading, revised, bounds.Opens, last, last) {
				opened, last = bounds.Opens, meter.Closing
			}
		case last == meter.AfterWindow:
			w.scrapeUntil(loading, revised, never, last, last)
		case w.scrapeUntil(loading, revised, bounds.Closes, meter.InWindow, meter.Closing):
			last = meter.AfterWindow
		}
	}
	if sleepUntil(ctx, time.Now().Add(settleTime)) {
		w.scrape(ctx, last, true)
	}
}

// scrapeUntil scrapes at intervals, and last at edge. It reports whether it got that far before
// the window was revised.
func (w *watcher) scrapeUntil(ctx context.Context, revised <-chan struct{}, edge time.Duration, phase, atEdge meter.Phase) bool {
	for {
		// Uneven gaps keep the samples from falling in step with the load.
		const jitter = 0.25
		gap := time.Duration(float64(w.ScrapeInterval) * (1 + jitter*(2*rand.Float64()-1)))
		wait, toEdge := max(gap, time.Until(w.restUntil)), time.Until(w.begins.Add(edge))
		select {
		case <-ctx.Done():
			return false
		case <-revised:
			return false
		case <-time.After(min(wait, toEdge)):
		}
		if wait >= toEdge {
			return w.scrape(ctx, atEdge, false)
		}
		if !w.scrape(ctx, phase, false) {
			return false
		}
	}
}

// scrape keeps nothing of an attempt that we cut short.
func (w *watcher) scrape(ctx context.Context, phase meter.Phase, final bool) bool {
	scrape := w.scraper.Scrape(ctx)
	if ctx.Err() != nil && scrape.State != enginemetrics.Up {
		return false
	}
	w.keep(scrape, phase, final)
	return true
}

func (w *watcher) keep(scrape enginemetrics.Scrape, phase meter.Phase, final bool) {
	w.restUntil = scrape.At.Add(scrape.Rest)
	w.recording.Lock()
	defer w.recording.Unlock()
	o := &meter.Observation{Stage: w.stage.Index, Phase: phase, Final: final, Time: w.clock(scrape.At), Scrape: scrape}
	w.stage.PlaceObservation(o)
	w.Journal.Observe(o)
	w.tally.Observe(o)
}
