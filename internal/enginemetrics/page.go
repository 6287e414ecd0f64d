package enginemetrics

import (
	"errors"
	"hash/crc32"
	"io"
	"math"

	"tokenmeter/internal/enginemetrics/exposition"
)

// Errors of a page that says nothing of an engine.
var (
	ErrNoMetrics  = errors.New("the page has no metrics")
	ErrNotMetrics = errors.New("the page is not Prometheus metrics")
	ErrNoEngine   = errors.New("the page has metrics, but none of an engine")
)

// A RouterError reports a page that holds only a router's own metrics.
type RouterError struct{ Name string }

func (e *RouterError) Error() string {
	return "the page is " + e.Name + "'s own, with no figure of an engine"
}

// A page is the series that one scrape gave.
type page struct {
	number  int
	dialect *dialect
	series  []*series
	bytes   int // in their labels
	odd     int
	// oddSum changes when the odd lines do. One that stays as it was has not taken the place
	// of a series, nor given it up.
	oddSum uint32
}

// A family is what is known of the name that a run of lines shares.
type family struct {
	spelled, name string
	use           use
	router        string // whose own metric it is
	recognised    bool
}

// family returns that of a page's nth run of lines, which is mostly as on the page before.
func (r *Reader) family(n int, spelled []byte) family {
	const mostKept, longestKept = 1024, 128
	if n < len(r.families) && r.families[n].spelled == string(spelled) {
		return r.families[n]
	}
	f := family{spelled: string(spelled)}
	f.name = canonical(f.spelled)
	f.use, f.router = r.table.uses[f.name], r.table.routerOf(f.name)
	if n <= len(r.families) && n < mostKept && len(spelled) <= longestKept {
		r.families = append(r.families[:n], f)
	}
	return f
}

func (r *Reader) scan(body io.Reader) (*page, error) {
	r.pages++
	p := &page{number: r.pages, series: make([]*series, 0, len(r.last.series))}
	sign, anyMetric := len(r.table.signs), false
	var f family
	var runs int
	var router string

	r.lines.Reset(body)
	defer r.lines.Reset(nil)
	for r.lines.Scan() {
		if spelled := r.lines.Name(); string(spelled) != f.spelled {
			f, runs = r.family(runs, spelled), runs+1
		}
		if f.use == unused && f.recognised {
			continue
		}
		switch err := r.readLine(p, &f); {
		case errors.Is(err, exposition.ErrOdd):
			p.odd++
			p.oddSum += crc32.ChecksumIEEE(r.lines.Line()) + 1
		case err != nil:
			return nil, err
		case f.router != "" && f.use == unused:
			// vllm_router_ would pass for vLLM's prefix.
			router, anyMetric, f.recognised = f.router, true, true
		case !f.recognised:
			sign, anyMetric, f.recognised = r.table.recognise(f.name, sign), true, true
		}
	}
	switch {
	case r.lines.Err() != nil:
		return nil, r.lines.Err()
	case !anyMetric && p.odd > 0:
		return nil, ErrNotMetrics
	case !anyMetric:
		return nil, ErrNoMetrics
	case sign == len(r.table.signs) && router != "":
		return nil, &RouterError{router}
	case sign == len(r.table.signs):
		return nil, ErrNoEngine
	}
	p.dialect = r.table.signs[sign].dialect
	return p, nil
}

// readLine adds a line's series to the page, if the table reads it. A line whose labels
// are whole names a series even if its value is odd.
func (r *Reader) readLine(p *page, f *family) error {
	labels, value, odd := r.lines.Sample()
	if f.use == unused || odd != nil && len(labels) == 0 {
		return odd
	}
	if value < 0 || value > largest {
		odd = exposition.ErrOdd
	}
	s, err := r.findSeries(len(p.series), f, labels)
	if err != nil {
		return err
	}
	if s.page != p.number {
		p.series = append(p.series, s)
	} else if !s.blank {
		return exposition.ErrOdd // a repeat
	}
	if p.bytes += len(s.spelling); len(p.series) > maxSeries || p.bytes > maxLabelBytes {
		return errTooMany
	}
	// NaN is not odd: it is how some engines say that they do not know yet.
	s.page, s.value, s.blank = p.number, value, odd != nil || math.IsNaN(value)
	return odd
}

// findSeries first tries the nth series of the last page, since pages keep their order.
func (r *Reader) findSeries(n int, f *family, labels []byte) (*series, error) {
	if n < len(r.last.series) {
		if s := r.last.series[n]; s.name == f.name && s.spelling[len(s.name)+1:] == string(labels) {
			return s, nil
		}
	}
	return r.store.find(f.name, labels, f.use == asBuckets)
}

// addLost adds, as blank, the series of the last page that this one's odd lines could be.
// Otherwise what is left of a sum would pass for the whole.
func (p *page) addLost(last *page) {
	// A series that stays away for more pages than this has really gone.
	const patience = 10
	if p.odd == 0 {
		return
	}
	for _, s := range last.series {
		hidden := p.oddSum != last.oddSum || s.blankFor > 0
		if s.page != p.number && hidden && s.blankFor < patience && len(p.series) < maxSeries {
			s.page, s.blank = p.number, true
			p.series = append(p.series, s)
		}
	}
}
