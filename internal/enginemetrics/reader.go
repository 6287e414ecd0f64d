package enginemetrics

import (
	"io"
	"math"
	"slices"
	"time"

	"tokenmeter/internal/enginemetrics/exposition"
)

// A Reader makes Samples of one server's pages, in order.
type Reader struct {
	table *Table
	clean func(string) string
	lines *exposition.Scanner
	store store
	pages int
	// families are those of the latest pages, in order.
	families []family

	// These are of the last good page.
	last   *page
	layout *layout
	lastAt time.Time
	clock  float64
	gauges map[Subject]map[Quantity]float64 // of the models whose gauges may be stale

	restartNoted bool
}

// NewReader returns a Reader that knows the table's names, and passes those of models and
// GPUs through clean.
func NewReader(table *Table, clean func(string) string) *Reader {
	return &Reader{table: table, clean: clean, lines: exposition.NewScanner(nil), store: newStore(), last: &page{}}
}

// NoteRestart tells the Reader that the server has started again since the last page.
func (r *Reader) NoteRestart() { r.restartNoted = true }

// Read reads a page that was made at a given time. After an error, the next Sample
// covers the gap.
func (r *Reader) Read(body io.Reader, at time.Time) (Sample, error) {
	p, err := r.scan(body)
	if err == nil {
		p.addLost(r.last)
		err = r.layOut(p)
	}
	if err != nil {
		r.store.removeIf(func(s *series) bool { return !s.admitted })
		r.makeRoom()
		return Sample{}, err
	}

	sample := Sample{Engine: p.dialect.Name, CountsAtEnd: p.dialect.CountsAtEnd, Delayed: p.dialect.Delayed, OddLines: p.odd}
	if isFirst := r.last.dialect == nil; !isFirst {
		sample.Seconds = max(at.Sub(r.lastAt), time.Microsecond).Seconds()
		sample.Restarted = r.setBaselines(p)
	}
	c := combiner{sample: &sample, digits: p.dialect.Digits, lastClock: r.clock}
	sample.Models, sample.GPUs = c.readAll(r.layout.models), c.readAll(r.layout.gpus)
	r.gauges = markStale(sample.Models, r.gauges)

	r.last, r.lastAt, r.clock, r.restartNoted = p, at, r.clock+sample.Seconds, false
	for _, s := range p.series {
		s.advance(r.clock)
	}
	r.makeRoom()
	return sample, nil
}

// layOut works out how a page's series combine, unless they are those of the last.
func (r *Reader) layOut(p *page) error {
	changed := func(s *series) bool { return s.blank != (s.blankFor > 0) }
	if p.dialect == r.last.dialect && slices.Equal(p.series, r.last.series) && !slices.ContainsFunc(p.series, changed) {
		return nil
	}
	l, err := newLayout(p, r.table, r.clean)
	if err == nil {
		r.layout = l
	}
	return err
}

// setBaselines finds the series that began at zero since the last page, and reports
// whether the server started again.
func (r *Reader) setBaselines(p *page) (restarted bool) {
	zero := baseline{origin: implied, clock: r.clock}
	if restarted = r.restartNoted || r.layout.startedAgain(); restarted {
		for _, s := range r.store.byID {
			s.base, s.held = zero, nil
		}
	}
	// Many series appear only with their first event. But one may have been there all along,
	// in a line that was odd.
	replaced := p.dialect != r.last.dialect
	newIsZero := !replaced && (r.last.odd == 0 || r.last.oddSum == p.oddSum)
	for _, s := range p.series {
		if s.base.origin == implied || !s.admitted && newIsZero {
			s.base = zero
		}
	}
	// An odd line may have been the only sign of the engine.
	return restarted || replaced && p.odd+r.last.odd == 0
}

// startedAgain reports whether the process gives another time for its start.
func (l *layout) startedAgain() bool {
	// It is worked out from the time of boot, which drifts.
	const drift = 2
	s := l.startTime
	return s != nil && !s.blank && s.base.origin == seen && math.Abs(s.value-s.base.value) > drift
}

// makeRoom forgets the series that have gone, if labels keep changing.
func (r *Reader) makeRoom() {
	if r.store.overfull() {
		present := make(map[*series]bool, len(r.last.series))
		for _, s := range r.last.series {
			present[s] = true
		}
		r.store.removeIf(func(s *series) bool { return !present[s] })
	}
}
