// Package top follows the metrics of many servers and shows them: as rows for scripts, as
// plain tables, and as a dashboard. Every figure comes from package enginemetrics.
package top

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/enginemetrics/scrape"
)

// Limits that bound a Board's memory.
const (
	MaxTargets = 1000
	// MaxWindow is in intervals.
	MaxWindow = 600
)

// Options say how targets are followed.
type Options struct {
	Interval time.Duration
	// Window is the span of rates, means and quantiles. It is at least Interval.
	Window time.Duration
	// GPUs are the indexes or UUIDs of those that count. With none, all do.
	GPUs []string
}

// A Board holds the latest rows of every target. It is safe for concurrent use.
type Board struct {
	options Options
	targets []Scraper

	mu      sync.Mutex
	entries []entry // one for each target
}

// An entry is what a target last gave.
type entry struct {
	page string
	rows []*Row
}

// NewBoard returns a Board on which every target is Connecting.
func NewBoard(targets []Scraper, options Options) *Board {
	b := &Board{options: options, targets: targets}
	for i, target := range targets {
		b.entries = append(b.entries, entry{rows: []*Row{{URL: target.URL(), State: Connecting, id: rowID{target: i}}}})
	}
	return b
}

// Rows returns the rows in the order of their targets. Of targets that have turned out to
// be the same page, only the first has any.
func (b *Board) Rows() []*Row {
	b.mu.Lock()
	defer b.mu.Unlock()
	var rows []*Row
	shown := map[string]bool{}
	for _, e := range b.entries {
		if e.page == "" || !shown[e.page] {
			rows, shown[e.page] = append(rows, e.rows...), true
		}
	}
	return rows
}

// post replaces a target's rows, and reports whether it only repeats an earlier target.
func (b *Board) post(target int, latest entry) (isRepeat bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries[target] = latest
	return slices.ContainsFunc(b.entries[:target], func(e entry) bool { return e.page == latest.page })
}

// A tracker turns one target's scrapes into rows.
type tracker struct {
	Options
	target int
	// recent are the good scrapes of the window, oldest first.
	recent []enginemetrics.Scrape
	rows   []*Row
}

// add returns the rows as of a new scrape.
func (t *tracker) add(s enginemetrics.Scrape) []*Row {
	var last Row
	if len(t.rows) > 0 {
		last = *t.rows[0]
	}
	server := Row{
		URL: s.URL, State: s.State, Problem: Text(s.Problem), Engine: cmp.Or(Text(s.Engine), last.Engine),
		hadGPUs: last.hadGPUs, onlyGPUs: last.onlyGPUs, restartedAt: last.restartedAt,
		At: s.At, Since: s.At, due: s.At.Add(t.Interval + max(t.Interval/2, s.Rest) + grace),
	}
	if s.State == last.State {
		server.Since = last.Since
	}
	var subjects []enginemetrics.Subject
	if s.State == enginemetrics.Up {
		t.remember(s, last.State == enginemetrics.Up)
		t.describe(&server, s)
		for _, model := range s.Models {
			subjects = append(subjects, model.Subject)
		}
	} else {
		for _, row := range t.rows { // they keep their names and their history, and no figure
			subjects = append(subjects, row.id.subject)
		}
	}
	if subjects == nil {
		subjects = []enginemetrics.Subject{{}}
	}

	rows := make([]*Row, len(subjects))
	for i, subject := range subjects {
		rows[i] = t.row(server, subject)
	}
	t.rows = rows
	return rows
}

// remember moves the window on to a good scrape.
func (t *tracker) remember(s enginemetrics.Scrape, wasUp bool) {
	// Half an interval of slack keeps jitter from changing how many scrapes the window holds.
	start := s.At.Add(t.Interval/2 - t.Window)
	t.recent = slices.DeleteFunc(t.recent, func(old enginemetrics.Scrape) bool { return old.At.Before(start) })
	if !wasUp && len(t.recent) == 0 {
		// Its increases are those of an outage longer than the window, not of the present.
		s.Seconds, s.Models = 0, slices.Clone(s.Models)
		for i := range s.Models {
			s.Models[i].Increases, s.Models[i].Timings = nil, nil
		}
	}
	s.GPUs = nil // only their latest levels are shown
	t.recent = append(t.recent, s)
}

// describe fills in what a good scrape says of the whole server.
func (t *tracker) describe(server *Row, s enginemetrics.Scrape) {
	server.CountsAtEnd, server.delayed, server.OddLines = s.CountsAtEnd, s.Delayed, s.OddLines
	server.GPUs = chosenGPUs(s.GPUs, t.GPUs)
	server.hadGPUs, server.onlyGPUs = server.GPUs != nil, len(s.Models) == 0 && len(s.GPUs) > 0
	server.Restarted = slices.ContainsFunc(t.recent, func(s enginemetrics.Scrape) bool { return s.Restarted })
	if s.Restarted {
		server.restartedAt = s.At
	}
}

func (t *tracker) row(row Row, subject enginemetrics.Subject) *Row {
	row.id, row.Model, row.Role = rowID{t.target, subject}, Text(subject.Name), Text(subject.Role)
	from := row.At.Add(-t.Interval)
	if i := slices.IndexFunc(t.rows, func(old *Row) bool { return old.id == row.id }); i >= 0 {
		old := t.rows[i]
		row.history = old.history
		// A longer silence than a scrape can take means that this process was not running.
		if old.State == enginemetrics.Up && row.At.Before(old.due.Add(scrape.Timeout)) {
			from = old.At
		}
	}
	if row.State == enginemetrics.Up {
		row.measure(t.recent)
		row.history = row.history.with(from, &row)
	}
	return &row
}
