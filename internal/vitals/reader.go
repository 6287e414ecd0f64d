package vitals

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"tokenmeter/internal/vitals/exposition"
)

// Limits on what a page can make a Reader keep.
const (
	MaxSeries   = 50_000 // of the names in the table; others cost no memory
	MaxSubjects = 256    // models and GPUs
	maxKeyBytes = 16 << 20
	// A series that goes missing is remembered for this many pages, so that its return is
	// not taken for a leap from zero.
	memory = 30
)

// Errors of a page that says nothing of an engine.
var (
	ErrNoMetrics = errors.New("the page has no metrics")
	ErrNoEngine  = errors.New("the page has metrics, but none of an engine")
)

// A Reader makes Samples of one server's pages, in order.
type Reader struct {
	table  *Table
	clean  func(string) string
	series map[string]*series // by name and labels, as the page spells them
	bytes  int                // in their keys

	page     int // the number of the page being read
	lastGood int
	lastAt   time.Time
	// spoilt holds the names that had an odd line in the last good page.
	spoilt map[string]bool
	key    []byte
}

// A series is one line of a page, followed from page to page.
type series struct {
	labels  []exposition.Label
	subject Subject
	gpu     Subject
	bound   float64 // of a histogram's bucket
	// replica is the same for the series that are copies or buckets of each other, under the
	// mirrors of replicaIn. rank tells the copies apart.
	replica, rank string
	replicaIn     *dialect

	value    float64
	read     int // the page that gave value
	previous float64
	known    bool // previous can be subtracted
	kept     int  // the last good page that held it
}

// A page is the series that one scrape gave.
type page struct {
	dialect *dialect
	byName  map[string][]*series
	spoilt  map[string]bool
	metrics int
	odd     int
}

// NewReader returns a Reader that knows the table's names, and passes those of models and
// GPUs through clean.
func NewReader(table *Table, clean func(string) string) *Reader {
	return &Reader{table: table, clean: clean, series: map[string]*series{}}
}

// Read reads a page that was made at a given time. After an error, the next Sample
// covers the gap.
func (r *Reader) Read(body io.Reader, at time.Time) (Sample, error) {
	r.page++
	defer r.forget()
	p, err := r.scan(body)
	if err != nil {
		return Sample{}, err
	}
	sample, err := combine(p, r.restarted(p))
	if err != nil {
		return Sample{}, err
	}
	if r.lastGood > 0 {
		sample.Seconds = max(at.Sub(r.lastAt), time.Microsecond).Seconds()
	}
	for _, list := range p.byName {
		for _, s := range list {
			s.previous, s.known, s.kept = s.value, true, r.page
		}
	}
	r.lastGood, r.lastAt, r.spoilt = r.page, at, p.spoilt
	return sample, nil
}

func (r *Reader) scan(body io.Reader) (*page, error) {
	p := &page{byName: map[string][]*series{}, spoilt: map[string]bool{}}
	place := len(r.table.dialects)
	var spelled []byte
	var name string
	var wanted bool

	lines := exposition.NewScanner(body)
	for lines.Scan() {
		isNewName := !bytes.Equal(lines.Name(), spelled)
		if isNewName {
			spelled = append(spelled[:0], lines.Name()...)
			name = canonical(string(spelled))
			wanted = r.table.wanted[name]
		}
		if !wanted && !isNewName && name != "" {
			continue
		}
		labels, value, err := lines.Sample()
		if err == nil {
			p.metrics++
			place = r.table.recognise(name, place)
		}
		if err == nil && wanted {
			err = r.note(p, name, labels, value)
		}
		if errors.Is(err, exposition.ErrOdd) {
			p.noteOdd(name, wanted)
		} else if err != nil {
			return nil, err
		}
	}
	switch {
	case lines.Err() != nil:
		return nil, lines.Err()
	case p.metrics == 0:
		return nil, ErrNoMetrics
	case place == len(r.table.dialects):
		return nil, ErrNoEngine
	}
	p.dialect = r.table.dialects[place]
	return p, nil
}

func (p *page) noteOdd(name string, wanted bool) {
	p.odd++
	if wanted {
		p.spoilt[name] = true
	}
}

// note keeps the value of a series that the table reads.
func (r *Reader) note(p *page, name string, labels []byte, value float64) error {
	if math.IsNaN(value) {
		return nil // it is how some engines say that they do not know yet
	}
	if value < 0 || value > largest {
		return exposition.ErrOdd
	}
	r.key = append(append(append(r.key[:0], name...), ' '), labels...)
	s := r.series[string(r.key)]
	if s == nil {
		if len(r.series) >= MaxSeries || r.bytes > maxKeyBytes {
			return fmt.Errorf("the page has more of an engine's series than the limit of %d, or of %d MiB of labels", MaxSeries, maxKeyBytes>>20)
		}
		var err error
		if s, err = r.newSeries(name, string(labels)); err != nil {
			return err
		}
		// Many series appear only with their first event, and so began at zero.
		s.known = r.lastGood > 0 && !r.spoilt[name]
		r.series[string(r.key)] = s
		r.bytes += len(r.key)
	}
	if s.read == r.page {
		return exposition.ErrOdd // a repeat
	}
	s.value, s.read = value, r.page
	p.byName[name] = append(p.byName[name], s)
	return nil
}

func (r *Reader) newSeries(name, labelText string) (*series, error) {
	labels, err := exposition.ParseLabels(labelText)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(labels, func(a, b exposition.Label) int { return strings.Compare(a.Name, b.Name) })
	value := func(names ...string) string { return r.clean(labelValue(labels, names...)) }
	s := &series{
		labels:  labels,
		subject: Subject{Name: value("model_name", "served_model_name", "model")},
		gpu:     Subject{Name: value("UUID", "gpu_uuid", "uuid", "gpu"), Role: value("gpu")},
	}
	if role := labelValue(labels, "engine_type"); role == "prefill" || role == "decode" {
		s.subject.Role = role
	}
	if strings.HasSuffix(name, "_bucket") {
		if s.bound, err = strconv.ParseFloat(labelValue(labels, "le"), 64); err != nil || !(s.bound >= 0) || s.bound > largest && !math.IsInf(s.bound, 1) {
			return nil, exposition.ErrOdd
		}
	}
	return s, nil
}

// restarted reports whether the process says that it has started again.
func (r *Reader) restarted(p *page) bool {
	// A relay may put several processes on one page, and then each counter speaks for itself.
	times := p.byName[startTime]
	// It is worked out from the time of boot, which drifts.
	const drift = 2
	return len(times) == 1 && times[0].kept > 0 && math.Abs(times[0].value-times[0].previous) > drift
}

// forget drops the series that were seen only in a page that failed, or have long been gone.
func (r *Reader) forget() {
	for key, s := range r.series {
		if s.kept == 0 || r.lastGood == r.page && r.page-s.kept > memory {
			delete(r.series, key)
			r.bytes -= len(key)
		}
	}
}
