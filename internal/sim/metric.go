package sim

import (
	"maps"
	"math"
	"slices"
	"sync/atomic"
)

// moment is a set of points in a request's life at which a metric moves.
type moment int

const (
	atArrival moment = 1 << iota // it has been checked and queued
	atPrefill                    // its first prefill begins
	atFirstToken
	atLaterStep
	atSuccess
	atFailure

	atEveryStep = atFirstToken | atLaterStep
)

// metric is one series of a page, or one histogram. It either adds up an amount of each
// request at some moment, or reads a level when the page is served.
type metric struct {
	name, kind, help string
	labels           map[string]string

	at     moment
	amount func(*generation) float64
	filter func(*generation) bool    // nil lets every request count
	weight func(*generation) float64 // how often the amount is observed; nil is once
	isPeak bool                      // it keeps the largest amount, not the sum
	bounds []float64
	*tally // copies share it

	level func(load) float64
	// lazy keeps it off the page until its first event or, for a gauge, the first request.
	lazy bool
}

// tally takes no lock, so that neither a scrape nor a descheduled thread holds up a stream.
type tally struct {
	sum     atomic.Uint64   // the bits of a float64
	buckets []atomic.Uint64 // not cumulative; one more than there are bounds
}

func counter(name, help string, at moment, amount func(*generation) float64) metric {
	m := histogram(name, help, at, amount, nil)
	m.kind = "counter"
	return m
}

func histogram(name, help string, at moment, amount func(*generation) float64, bounds []float64) metric {
	return metric{
		name: name, kind: "histogram", help: help, at: at, amount: amount,
		bounds: bounds, tally: &tally{buckets: make([]atomic.Uint64, len(bounds)+1)},
	}
}

func gauge(name, help string, level func(load) float64) metric {
	return metric{name: name, kind: "gauge", help: help, level: level}
}

// total is a counter that is kept elsewhere.
func total(name, help string, level func(load) float64) metric {
	return metric{name: name, kind: "counter", help: help, level: level}
}

// with adds labels, given as names and values in turn.
func (m metric) with(pairs ...string) metric {
	labels := map[string]string{}
	maps.Copy(labels, m.labels)
	for pair := range slices.Chunk(pairs, 2) {
		labels[pair[0]] = pair[1]
	}
	m.labels = labels
	return m
}

// when narrows the requests that count.
func (m metric) when(filter func(*generation) bool) metric {
	earlier := m.filter
	m.filter = func(g *generation) bool { return filter(g) && (earlier == nil || earlier(g)) }
	return m
}

// each returns a table with every metric changed.
func each(table []metric, change func(metric) metric) []metric {
	changed := make([]metric, len(table))
	for i, m := range table {
		changed[i] = change(m)
	}
	return changed
}

func labelled(table []metric, pairs ...string) []metric {
	return each(table, func(m metric) metric { return m.with(pairs...) })
}

func lazily(table []metric) []metric {
	return each(table, func(m metric) metric {
		m.lazy = true
		return m
	})
}

func (m *metric) observe(g *generation) {
	if m.filter != nil && !m.filter(g) {
		return
	}
	amount, times := m.amount(g), 1.0
	if m.weight != nil {
		times = m.weight(g)
	}
	bucket, _ := slices.BinarySearch(m.bounds, amount)
	m.buckets[bucket].Add(uint64(times))
	for {
		old := m.sum.Load()
		sum := math.Float64frombits(old) + amount*times
		if m.isPeak {
			sum = max(math.Float64frombits(old), amount)
		}
		if m.sum.CompareAndSwap(old, math.Float64bits(sum)) {
			return
		}
	}
}

func (t *tally) value() float64 { return math.Float64frombits(t.sum.Load()) }

// cumulative returns the count of observations up to each bound, and then of all.
func (t *tally) cumulative() []uint64 {
	counts := make([]uint64, len(t.buckets))
	var sofar uint64
	for i := range t.buckets {
		sofar += t.buckets[i].Load()
		counts[i] = sofar
	}
	return counts
}

// metrics is an engine's table, with an index of what moves at each moment.
type metrics struct {
	table []metric
	moves [atFailure + 1][]*metric
}

func newMetrics(cfg *Config) *metrics {
	posing, _ := findPersona(cfg.Engine)
	all := &metrics{}
	if posing.dialect.table == nil || cfg.NoMetrics {
		return all
	}
	all.table = posing.dialect.table(cfg)
	for at := atArrival; at <= atFailure; at <<= 1 {
		for i := range all.table {
			if m := &all.table[i]; m.at&at != 0 {
				all.moves[at] = append(all.moves[at], m)
			}
		}
	}
	return all
}

// record takes a single moment.
func (all *metrics) record(at moment, g *generation) {
	for _, m := range all.moves[at] {
		m.observe(g)
	}
}
