package load

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/meter"
)

// A page takes some time to scrape, and asks for a rest.
type page struct{ takes, rest time.Duration }

func (p page) Scrape(ctx context.Context) enginemetrics.Scrape {
	if !sleepUntil(ctx, time.Now().Add(p.takes)) {
		return enginemetrics.Scrape{State: enginemetrics.Down, At: time.Now()}
	}
	return enginemetrics.Scrape{State: enginemetrics.Up, At: time.Now(), Rest: p.rest}
}

func observed(ctx context.Context, t *testing.T, plan Plan, p page) (*rig, Outcome) {
	t.Helper()
	r := newRig(t, always(3*sec, meter.OK))
	r.Scrapers, r.ScrapeInterval = []Scraper{p}, sec
	return r, r.Run(ctx, plan.WithDefaults(), meter.Stage{})
}

func TestScrapesFallOnTheWindowsEdges(t *testing.T) {
	for name, test := range map[string]struct {
		plan  Plan
		later time.Duration // that answers take after 9 s
	}{
		"a fixed window":      {Plan{Concurrency: 1, Warmup: 5 * sec, Duration: 11500 * ms, Grace: time.Minute}, sec},
		"a steered one":       {auto(Plan{Concurrency: 8}), sec},
		"one that opens anew": {auto(Plan{Concurrency: 8}), sec / 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newStreamingRig(t, sec, changing(9*sec, always(sec, meter.OK), always(test.later, meter.OK)))
				r.Scrapers, r.ScrapeInterval = []Scraper{page{}}, sec
				r.run(t.Context(), t, test.plan)
				stage, request := r.stages[0], r.records[len(r.records)-1]
				check(t, "reopened", stage.Reopened, test.later != sec)
				var phases []meter.Phase
				last := map[meter.Phase]meter.Observation{}
				for _, o := range r.observations {
					stage.PlaceObservation(&o)
					phases, last[o.Phase] = append(phases, o.Phase), o
				}
				check(t, "phases", slices.Compact(phases), []meter.Phase{meter.Baseline, meter.BeforeWindow, meter.InWindow, meter.Closing, meter.AfterWindow})
				check(t, "the opening scrape", last[meter.BeforeWindow].Time, stage.Opens)
				// The opening and the duration are each rounded to a microsecond.
				if got, closes := last[meter.Closing], stage.Opens+stage.Duration; got.Time < closes-1 || got.Time > closes+1 || got.Final {
					t.Errorf("closing scrape %+v", got)
				}
				if got := last[meter.AfterWindow]; !got.Final || got.Time <= request.Start+request.End {
					t.Errorf("final scrape %+v", got)
				}
			})
		})
	}
}

func TestASlowOrHugePageHoldsUpNoRequest(t *testing.T) {
	for _, p := range []page{{takes: 5 * sec}, {rest: 8 * sec}} {
		synctest.Test(t, func(t *testing.T) {
			r, outcome := observed(t.Context(), t, Plan{Concurrency: 1, Requests: 10}, p)
			if got := outcome.Summary; got.Window != 30 || got.Engine.Sources[0].Failed > 0 || len(r.observations) > 7 {
				t.Errorf("%+v: a window of %v s, with %+v", p, got.Window, got.Engine.Sources)
			}
		})
	}
}

func TestAnInterruptWaitsForNoScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*sec)
		defer cancel()
		began := time.Now()
		observed(ctx, t, Plan{Concurrency: 1, Requests: 10}, page{takes: 4 * sec})
		if took := time.Since(began); took != 10*sec {
			t.Errorf("took %s", took)
		}
	})
}
