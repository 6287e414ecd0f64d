package load

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/vitals"
)

// A page takes some time to scrape, and asks for a rest.
type page struct{ takes, rest time.Duration }

func (p page) Scrape(ctx context.Context) vitals.Scrape {
	if !sleepUntil(ctx, time.Now().Add(p.takes)) {
		return vitals.Scrape{State: vitals.Down, At: time.Now()}
	}
	return vitals.Scrape{State: vitals.Up, At: time.Now(), Rest: p.rest}
}

func observed(ctx context.Context, t *testing.T, plan Plan, p page) (*rig, Outcome) {
	t.Helper()
	r := newRig(t, always(3*sec, meter.OK))
	r.Scrapers, r.ScrapeInterval = []Scraper{p}, sec
	return r, r.Run(ctx, plan.WithDefaults(), meter.Stage{})
}

func TestScrapesFallOnTheWindowsEdges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := observed(t.Context(), t, Plan{Concurrency: 1, Warmup: 5 * sec, Duration: 11 * sec, Grace: time.Minute}, page{})
		var phases []meter.Phase
		last := map[meter.Phase]meter.Observation{}
		for _, o := range r.observations {
			phases, last[o.Phase] = append(phases, o.Phase), o
		}
		want := []meter.Phase{meter.Baseline, meter.BeforeWindow, meter.InWindow, meter.Closing, meter.AfterWindow}
		if !slices.Equal(slices.Compact(phases), want) {
			t.Errorf("phases %v", phases)
		}
		stage, request := r.stages[0], r.records[len(r.records)-1]
		if got := last[meter.BeforeWindow].Time; got != stage.Opens {
			t.Errorf("scraped at %d for a window that opens at %d", got, stage.Opens)
		}
		if got := last[meter.Closing]; got.Time != stage.Opens+stage.Duration || got.Final {
			t.Errorf("closing scrape %+v", got)
		}
		if got := last[meter.AfterWindow]; !got.Final || got.Time <= request.Start+request.End {
			t.Errorf("final scrape %+v", got)
		}
	})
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
