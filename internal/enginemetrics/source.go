package enginemetrics

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tokenmeter/internal/enginemetrics/exposition"
)

// A source is one way to read a quantity from a page: A + B / C * SCALE, where all but A
// may be left out. The sum is taken first, and the scale applies to the whole.
type source struct {
	text string
	// operands are the terms and then any divisor. Those of a timing are its sum and its count.
	operands []selector
	terms    int
	divided  bool
	buckets  *selector // of a timing that is a histogram
	scale    float64
}

// A selector picks the series of one name that have the given labels. As in PromQL, an
// empty value matches a label that is absent.
type selector struct {
	name   string
	labels []exposition.Label
	// factors are labels whose product stands for the value, as in my_info[blocks*block_size].
	factors []string
	// optional says that a sum can do without the term, as in a + b?.
	optional bool
}

var (
	errSource = errors.New(`want a metric's name, as in my_running, my_seconds{stage="queue"} or my_milliseconds * 0.001`)
	// operand matches a selector, and the operator after it.
	operand = regexp.MustCompile(`^\s*([a-zA-Z_:][\w:]*)\s*(?:\{((?:[^"}]|"(?:[^"\\]|\\.)*")*)\})?(?:\[(\w+(?:\*\w+)*)\])?(\??)\s*([+/*]|$)`)
)

func parseSource(text string, of kind) (source, error) {
	const maxOperands = 8
	s := source{text: text, scale: 1}
	operator := "+"
	for operator == "+" || operator == "/" {
		match := operand.FindStringSubmatch(text)
		if match == nil || s.divided {
			return source{}, errSource
		}
		labels, err := exposition.ParseLabels(match[2])
		if err != nil {
			return source{}, errSource
		}
		picked := selector{name: canonical(match[1]), labels: labels, optional: match[4] != ""}
		if match[3] != "" {
			picked.factors = strings.Split(match[3], "*")
		}
		switch {
		case picked.optional && (s.terms == 0 || operator == "/"):
			return source{}, errors.New("only a term after + can be marked with ?")
		case picked.factors != nil && of != amount && of != fraction:
			return source{}, errors.New("only a level can be read from labels")
		}
		s.operands = append(s.operands, picked)
		if s.divided = operator == "/"; !s.divided {
			s.terms++
		}
		operator, text = match[5], text[len(match[0]):]
	}
	if operator == "*" {
		var err error
		if s.scale, err = strconv.ParseFloat(strings.TrimSpace(text), 64); err != nil || !(s.scale >= 1e-12 && s.scale <= 1e12) {
			return source{}, errors.New("the scale after * must be a number from 1e-12 to 1e12, and come last")
		}
	}
	switch {
	case len(s.operands) > maxOperands:
		return source{}, fmt.Errorf("a source can have at most %d names", maxOperands)
	case of == total && s.divided:
		return source{}, errors.New("a counter cannot be divided: scale it with *")
	case of == timing && s.terms > 1:
		return source{}, errors.New("a time is one histogram, or SUM / COUNT")
	case of == timing && !s.divided:
		return s.asHistogram()
	}
	return s, nil
}

// asHistogram turns a histogram's name into those of its series.
func (s source) asHistogram() (source, error) {
	histogram := s.operands[0]
	var parts []selector
	for _, suffix := range []string{"_sum", "_count", "_bucket"} {
		if strings.HasSuffix(histogram.name, suffix) {
			return source{}, fmt.Errorf("give the histogram's name without %s", suffix)
		}
		parts = append(parts, selector{name: histogram.name + suffix, labels: histogram.labels})
	}
	s.operands, s.divided, s.buckets = parts[:2], true, &parts[2]
	return s, nil
}

// canonical gives a name as relays do, which turn every colon into an underscore.
func canonical(name string) string { return strings.ReplaceAll(name, ":", "_") }

// selectors lists all that the source reads: its operands, and then any buckets.
func (s source) selectors() []selector {
	if s.buckets == nil {
		return s.operands
	}
	return append(slices.Clip(s.operands), *s.buckets)
}

func (s selector) matches(candidate *series) bool {
	_, readable := s.read(candidate)
	return readable && !slices.ContainsFunc(s.labels, func(wanted exposition.Label) bool {
		return labelValue(candidate.labels, wanted.Name) != wanted.Value
	})
}

// read returns a series' value, or the product of the labels that stand for it.
func (s selector) read(of *series) (value float64, ok bool) {
	if s.factors == nil {
		return of.value, true
	}
	value = 1
	for _, name := range s.factors {
		switch text := strings.ToLower(labelValue(of.labels, name)); text {
		case "true":
		case "false":
			value = 0
		default:
			factor, err := strconv.ParseUint(text, 10, 48)
			if err != nil {
				return 0, false
			}
			value *= float64(factor)
		}
	}
	return value, true
}

func (s selector) picksBy(label string) bool {
	return slices.ContainsFunc(s.labels, func(wanted exposition.Label) bool { return wanted.Name == label })
}

// labelValue returns the value of the first of the names that has one.
func labelValue(labels []exposition.Label, names ...string) string {
	for _, name := range names {
		for _, label := range labels {
			if label.Name == name {
				return label.Value
			}
		}
	}
	return ""
}
