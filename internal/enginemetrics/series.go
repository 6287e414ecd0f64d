package enginemetrics

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"tokenmeter/internal/enginemetrics/exposition"
)

// Limits on what a page can make a Reader keep.
const (
	maxSeries     = 50_000 // of the names in the table; others cost no memory
	MaxSubjects   = 256    // models and GPUs
	maxLabelBytes = 8 << 20
	maxLabels     = 128 // of one series; vLLM has one for each setting of its cache
)

var errTooMany = fmt.Errorf("the page is past the limit of %d of an engine's series, or %d MiB of their labels", maxSeries, maxLabelBytes>>20)

// A series is a name and a set of labels, followed from page to page.
type series struct {
	id       string
	spelling string // its name and labels, as the latest page put them
	name     string
	labels   []exposition.Label // in order, without those that are empty or a bucket's bound
	bound    float64            // of a histogram's bucket

	page  int // the latest that held it, good or not
	value float64
	// blank says that the page gives no value for it: that is NaN, or its line is odd.
	blank bool
	// blankFor counts the good pages since the last that gave a value.
	blankFor int
	admitted bool // a good page has held it

	base baseline
	// held replaces base for the quantities that the last page could not give, and holding
	// is the same for the page being read.
	held, holding map[Quantity]baseline
}

// A baseline is what a counter's next increase is measured from.
type baseline struct {
	origin origin
	value  float64
	clock  float64 // in seconds since the first page
}

// An origin says how well a baseline is known. The later is the better.
type origin int

const (
	unseen  origin = iota
	implied        // the series is new, so it was zero
	seen
)

func (b baseline) compare(other baseline) int {
	return cmp.Or(cmp.Compare(b.origin, other.origin), cmp.Compare(b.clock, other.clock))
}

// matches reports whether increases from two baselines cover the same time.
func (b baseline) matches(other baseline) bool { return b.compare(other) == 0 }

func (s *series) baseline(q Quantity) baseline {
	if held, ok := s.held[q]; ok {
		return held
	}
	return s.base
}

// justLost reports whether the series is blank, and was not on the page before.
func (s *series) justLost() bool { return s.blank && s.blankFor == 0 && s.base.origin == seen }

// hold leaves the series' increase for a later page to report.
func (s *series) hold(q Quantity) {
	if s.holding == nil {
		s.holding = map[Quantity]baseline{}
	}
	s.holding[q] = s.baseline(q)
}

// advance makes the page that was just read the one to measure from.
func (s *series) advance(clock float64) {
	s.admitted, s.held, s.holding = true, s.holding, nil
	if s.blank {
		s.blankFor++
	} else {
		s.base, s.blankFor = baseline{seen, s.value, clock}, 0
	}
}

// A store holds every series that a Reader has met. One that goes missing is kept while
// there is room, so that its return is not taken for a leap from zero.
type store struct {
	byID, bySpelling map[string]*series
	bytes            int
	scratch          []byte
}

func newStore() store {
	return store{byID: map[string]*series{}, bySpelling: map[string]*series{}}
}

// find returns the series that a line names, adding it if it is new.
func (st *store) find(name string, labels []byte, isBucket bool) (*series, error) {
	st.scratch = append(append(st.scratch[:0], name...), ' ')
	st.scratch = append(st.scratch, labels...)
	if s := st.bySpelling[string(st.scratch)]; s != nil {
		return s, nil
	}
	s, err := newSeries(string(st.scratch), isBucket)
	if err != nil {
		return nil, err
	}
	if old := st.byID[s.id]; old != nil {
		st.remove(old)
		old.spelling, old.name, old.labels = s.spelling, s.name, s.labels
		s = old
	}
	st.byID[s.id], st.bySpelling[s.spelling] = s, s
	st.bytes += len(s.spelling)
	return s, nil
}

func newSeries(spelling string, isBucket bool) (*series, error) {
	name, text, _ := strings.Cut(spelling, " ")
	labels, err := exposition.ParseLabels(text)
	if err != nil || len(labels) > maxLabels {
		return nil, exposition.ErrOdd
	}
	s := &series{spelling: spelling, name: name}
	if isBucket {
		s.bound, err = strconv.ParseFloat(labelValue(labels, "le"), 64)
		if err != nil || !(s.bound >= 0 && s.bound <= largest || math.IsInf(s.bound, 1)) {
			return nil, exposition.ErrOdd
		}
	}
	s.labels = slices.DeleteFunc(labels, func(l exposition.Label) bool { return l.Value == "" || isBucket && l.Name == "le" })
	slices.SortStableFunc(s.labels, func(a, b exposition.Label) int { return strings.Compare(a.Name, b.Name) })
	s.id = name + " " + strconv.FormatFloat(s.bound, 'g', -1, 64) + " " + s.key(func(string) bool { return true })
	return s, nil
}

// key is the same for series that agree in the labels that are taken.
func (s *series) key(take func(name string) bool) string {
	var key []byte
	for _, label := range s.labels {
		if take(label.Name) {
			key = fmt.Appendf(key, "%s=%d:%s,", label.Name, len(label.Value), label.Value)
		}
	}
	return string(key)
}

func (st *store) remove(s *series) {
	delete(st.byID, s.id)
	delete(st.bySpelling, s.spelling)
	st.bytes -= len(s.spelling)
}

func (st *store) removeIf(unwanted func(*series) bool) {
	for _, s := range st.byID {
		if unwanted(s) {
			st.remove(s)
		}
	}
}

func (st *store) overfull() bool { return len(st.byID) > maxSeries || st.bytes > maxLabelBytes }
