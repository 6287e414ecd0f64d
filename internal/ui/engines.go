package ui

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/top"
	"tokenmeter/internal/ui/playground"
)

const (
	engineInterval = time.Second
	engineWindow   = 5 * time.Second
	// engineSteps is how many intervals of history a page is given.
	engineSteps = 300
	// mostEngineRows bounds what a router with many models adds to each answer.
	mostEngineRows = 16
)

// engines follows the metrics of the endpoints while a page asks for them. Each has a Board
// of its own, so that adding or removing one costs no other its history.
type engines struct {
	names    *enginemetrics.Table
	interval time.Duration
	demand   demand

	mu       sync.Mutex
	watched  map[*playground.Endpoint]watchedEngine
	closed   bool
	watching sync.WaitGroup
}

type watchedEngine struct {
	board *top.Board
	stop  context.CancelFunc
}

func newEngines(names *enginemetrics.Table, interval time.Duration) *engines {
	return &engines{names: names, interval: interval, watched: map[*playground.Endpoint]watchedEngine{}}
}

type enginesView struct {
	StepSeconds   float64      `json:"step_s"`
	WindowSeconds float64      `json:"window_s"`
	Engines       []engineView `json:"engines"`
}

type engineView struct {
	ID        string        `json:"id"`
	URL       string        `json:"url"`
	Engine    string        `json:"engine"`
	Simulated bool          `json:"simulated"`
	Rows      []top.Outline `json:"rows"`
	LeftOut   int           `json:"rows_left_out"`
}

func (s *Server) showEngines(*http.Request) (enginesView, error) {
	return s.engines.view(s.options.Endpoints.All()), nil
}

func (e *engines) view(endpoints []*playground.Endpoint) enginesView {
	now := time.Now()
	boards := e.follow(endpoints)
	since := e.demand.renew(now)
	view := enginesView{StepSeconds: e.interval.Seconds(), WindowSeconds: engineWindow.Seconds(), Engines: []engineView{}}
	for i, board := range boards {
		about, rows := endpoints[i].View(), board.Rows()
		engine := engineView{
			ID: about.ID, URL: about.URL, Engine: cmp.Or(about.Engine, string(rows[0].Engine)), Simulated: about.Simulated,
			LeftOut: max(len(rows)-mostEngineRows, 0),
		}
		for _, row := range rows[:len(rows)-engine.LeftOut] {
			if row.At.Before(since) {
				// It dates from before a pause, so it says nothing of the engine now.
				stale := *row
				stale.State = top.Connecting
				row = &stale
			}
			engine.Rows = append(engine.Rows, row.Outline(now, e.interval, engineSteps))
		}
		view.Engines = append(view.Engines, engine)
	}
	return view
}

// follow returns a Board for each endpoint, and ends those of all others.
func (e *engines) follow(endpoints []*playground.Endpoint) (boards []*top.Board) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil
	}
	for endpoint, watched := range e.watched {
		if !slices.Contains(endpoints, endpoint) {
			watched.stop()
			delete(e.watched, endpoint)
		}
	}
	for _, endpoint := range endpoints {
		if _, ok := e.watched[endpoint]; !ok {
			e.watched[endpoint] = e.watch(endpoint)
		}
		boards = append(boards, e.watched[endpoint].board)
	}
	return boards
}

func (e *engines) watch(endpoint *playground.Endpoint) watchedEngine {
	target := newEngineTarget(endpoint, e.names, &e.demand)
	board := top.NewBoard([]top.Scraper{target}, top.Options{Interval: e.interval, Window: engineWindow})
	ctx, stop := context.WithCancel(context.Background())
	e.watching.Go(func() {
		board.Watch(ctx)
		target.Close()
	})
	return watchedEngine{board, stop}
}

func (e *engines) close() {
	e.mu.Lock()
	e.closed = true
	for _, watched := range e.watched {
		watched.stop()
	}
	e.mu.Unlock()
	e.watching.Wait()
}
