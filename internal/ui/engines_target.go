package ui

import (
	"context"
	"sync"
	"time"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/enginemetrics/scrape"
	"tokenmeter/internal/ui/playground"
)

const (
	// demandLasts lets someone try a prompt in the playground, and come back to see its trace.
	demandLasts = time.Minute
	// restWhenRefused spares a server with no metrics, such as a hosted API, a request a second.
	restWhenRefused = 10 * time.Second
)

// A demand says whether a page has asked lately. Its zero value says no.
type demand struct {
	mu           sync.Mutex
	since, until time.Time
	renewed      chan struct{} // closed by the next renewal, if anything waits for it
}

// renew returns the time since which there has been demand without a break.
func (d *demand) renew(now time.Time) (since time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now.After(d.until) {
		d.since = now
	}
	d.until = now.Add(demandLasts)
	if d.renewed != nil {
		close(d.renewed)
		d.renewed = nil
	}
	return d.since
}

// lapsed returns nil while there is demand, and otherwise a channel that its return closes.
func (d *demand) lapsed(now time.Time) <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !now.After(d.until) {
		return nil
	}
	if d.renewed == nil {
		d.renewed = make(chan struct{})
	}
	return d.renewed
}

// An engineTarget scrapes an endpoint only on demand, and only if that is harmless.
type engineTarget struct {
	*scrape.Target
	endpoint *playground.Endpoint
	names    *enginemetrics.Table
	demand   *demand
}

func newEngineTarget(endpoint *playground.Endpoint, names *enginemetrics.Table, demand *demand) *engineTarget {
	t := &engineTarget{endpoint: endpoint, names: names, demand: demand}
	t.open()
	return t
}

func (t *engineTarget) open() {
	server := t.endpoint.Target()
	t.Target = scrape.New(server.Endpoint, server.Access, t.names)
}

func (t *engineTarget) Scrape(ctx context.Context) enginemetrics.Scrape {
	if renewed := t.demand.lapsed(time.Now()); renewed != nil {
		// A fresh target keeps the whole pause from being taken for one interval.
		t.Close()
		t.open()
		select {
		case <-renewed:
		case <-ctx.Done():
			return enginemetrics.Scrape{}
		}
	}
	if t.endpoint.Info().CutsStreams {
		return enginemetrics.Scrape{
			URL: t.URL(), State: enginemetrics.Off, At: time.Now(),
			Problem: "no metrics: this engine is not polled, since a request to it can end a running answer",
		}
	}
	s := t.Target.Scrape(ctx)
	if s.State == enginemetrics.Off || s.State == enginemetrics.Denied {
		s.Rest = max(s.Rest, restWhenRefused)
	}
	return s
}
