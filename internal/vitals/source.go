package vitals

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tokenmeter/internal/vitals/exposition"
)

// A source is one way to read a quantity from a page: A + B / C * SCALE, where all but A
// may be left out. The sum is taken first, and the scale applies to the whole.
type source struct {
	text    string
	terms   []selector
	divisor *selector // of a timing, its count
	scale   float64
}

// A selector picks the series of one name that have the given labels. As in PromQL, an
// empty value matches a label that is absent.
type selector struct {
	name   string
	labels []exposition.Label
}

var (
	errSource = errors.New(`want a metric's name, as in my_running, my_seconds{stage="queue"} or my_milliseconds * 0.001`)
	// operand matches a selector, and the operator after it.
	operand = regexp.MustCompile(`^\s*([a-zA-Z_:][\w:]*)\s*(?:\{((?:[^"}]|"(?:[^"\\]|\\.)*")*)\})?\s*([+/*]|$)`)
)

func parseSource(text string, of kind) (source, error) {
	s := source{text: text, scale: 1}
	operator := "+"
	for operator == "+" || operator == "/" {
		match := operand.FindStringSubmatch(text)
		if match == nil || s.divisor != nil {
			return source{}, errSource
		}
		labels, err := exposition.ParseLabels(match[2])
		if err != nil {
			return source{}, errSource
		}
		if picked := (selector{canonical(match[1]), labels}); operator == "+" {
			s.terms = append(s.terms, picked)
		} else {
			s.divisor = &picked
		}
		operator, text = match[3], text[len(match[0]):]
	}
	if operator == "*" {
		const largest = 1e12
		var err error
		if s.scale, err = strconv.ParseFloat(strings.TrimSpace(text), 64); err != nil || !(s.scale > 0 && s.scale <= largest) {
			return source{}, errors.New("the scale after * must be a number above zero")
		}
	}
	switch {
	case of == total && s.divisor != nil:
		return source{}, errors.New("a counter cannot be divided: scale it with *")
	case of == timing && len(s.terms) > 1:
		return source{}, errors.New("a time is one histogram, or SUM / COUNT")
	}
	return s, nil
}

// canonical gives a name as relays do, which turn every colon into an underscore.
func canonical(name string) string { return strings.ReplaceAll(name, ":", "_") }

// parts returns the selectors of a timing. Only a histogram has buckets.
func (s source) parts() (sum, count selector, buckets *selector) {
	if s.divisor != nil {
		return s.terms[0], *s.divisor, nil
	}
	suffixed := func(suffix string) selector { return selector{s.terms[0].name + suffix, s.terms[0].labels} }
	return suffixed("_sum"), suffixed("_count"), new(suffixed("_bucket"))
}

// selectors lists all that the source reads.
func (s source) selectors(of kind) []selector {
	switch {
	case s.divisor != nil:
		return append(slices.Clip(s.terms), *s.divisor)
	case of == timing:
		sum, count, buckets := s.parts()
		return []selector{sum, count, *buckets}
	}
	return s.terms
}

func (s selector) matches(labels []exposition.Label) bool {
	for _, wanted := range s.labels {
		if labelValue(labels, wanted.Name) != wanted.Value {
			return false
		}
	}
	return true
}

// labelValue returns the value of the first of the names that has one.
func labelValue(labels []exposition.Label, names ...string) string {
	for _, name := range names {
		for _, label := range labels {
			if label.Name == name && label.Value != "" {
				return label.Value
			}
		}
	}
	return ""
}
