// Package compare says what changed between two runs, and whether that is more than
// noise. The figures are meter's; this package adds how far they can be relied on.
package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"tokenmeter/internal/meter"
)

// A Method says what the independent units behind an interval are.
type Method string

// The methods.
const (
	Blocks  Method = "blocks"
	Repeats Method = "repeats"
	Mixed   Method = "mixed" // repeats in one run, and blocks in the other
)

// A Row compares one metric. Scripts depend on its JSON form, so keys may be added but
// never changed. A nil figure is undefined, or has no bound.
type Row struct {
	Metric string   `json:"metric"`
	A      *float64 `json:"a"`
	B      *float64 `json:"b"`
	Change *float64 `json:"change"`
	Low    *float64 `json:"low"`
	High   *float64 `json:"high"`
	// Significant says that the interval leaves out zero. Among dozens of rows some do by
	// chance, so only Confirmed, which allows for their number, is a claim.
	Significant bool   `json:"significant"`
	Confirmed   bool   `json:"confirmed"`
	Unit        string `json:"unit"`
	Better      string `json:"better"` // lower or higher
	Stage       string `json:"stage"`
	Method      Method `json:"method"`
	SamplesA    int    `json:"samples_a"`
	SamplesB    int    `json:"samples_b"`
	// Needed is how many requests a stage needs for an interval, if it had fewer.
	Needed *int `json:"requests_needed"`

	// Key is set for a statistic of a distribution.
	Key    meter.Key `json:"-"`
	change change
}

// Worse reports whether B is on the bad side of A, by noise or not.
func (r *Row) Worse() bool {
	return r.change.defined() && *r.A != *r.B && (*r.B > *r.A) == (r.Better == "lower")
}

// A Stage is a point that both runs measured.
type Stage struct {
	Label  string
	Method Method
	A, B   []meter.Summary // the repeats
	Rows   []*Row
}

// Requests adds up the outcomes of each side's repeats.
func (s *Stage) Requests() (a, b meter.Requests) { return requestsOf(s.A), requestsOf(s.B) }

// A Comparison is what changed from A to B. Its text may come from a server.
type Comparison struct {
	A, B       *Run
	Confidence float64
	Stages     []Stage
	Checks     []Check
	Warnings   []string
}

// New compares two runs at a confidence between 0 and 1, and checks the thresholds.
func New(a, b *Run, confidence float64, thresholds []Threshold) (*Comparison, error) {
	pairs, onlyA, onlyB := match(a, b)
	if len(pairs) == 0 {
		return nil, fmt.Errorf("the runs have no stage in common: A has %s, and B has %s. Run both with the same loads and lengths",
			list(onlyA), list(onlyB))
	}
	c := &Comparison{A: a, B: b, Confidence: confidence, Warnings: warnings(a, b, pairs, onlyA, onlyB)}
	for _, p := range pairs {
		c.Stages = append(c.Stages, newStage(p, 1-confidence, thresholds))
	}
	c.confirm()
	c.check(thresholds, onlyA)
	return c, nil
}

// Rows returns those of every stage.
func (c *Comparison) Rows() (rows []*Row) {
	for _, s := range c.Stages {
		rows = append(rows, s.Rows...)
	}
	return rows
}

type pair struct {
	a, b *point
}

// match pairs runs of one point each whatever their loads, since the load may be the question.
func match(a, b *Run) (pairs []pair, onlyA, onlyB []string) {
	if len(a.points) == 1 && len(b.points) == 1 && len(a.empty)+len(b.empty) == 0 {
		return []pair{{a.points[0], b.points[0]}}, nil, nil
	}
	for _, p := range a.points {
		if other := b.find(p.place); other != nil {
			pairs = append(pairs, pair{p, other})
		} else {
			onlyA = append(onlyA, p.String())
		}
	}
	for _, p := range b.points {
		if a.find(p.place) == nil {
			onlyB = append(onlyB, p.String())
		}
	}
	return pairs, onlyA, onlyB
}

func list(items []string) string { return strings.Join(items, "; ") }

func newStage(p pair, risk float64, thresholds []Threshold) Stage {
	stage := Stage{Label: p.a.String(), Method: Mixed, A: p.a.repeats, B: p.b.repeats}
	if p.a.place != p.b.place {
		stage.Label += " against " + p.b.String()
	}
	switch {
	case min(len(stage.A), len(stage.B)) > 1:
		stage.Method = Repeats
	case max(len(stage.A), len(stage.B)) == 1:
		stage.Method = Blocks
	}
	reasons := slices.ContainsFunc(slices.Concat(stage.A, stage.B), reasonsFirst)
	for _, m := range metrics() {
		asked := slices.ContainsFunc(thresholds, func(t Threshold) bool { return t.Metric == m.name })
		if m.key == meter.FirstAnswer && !reasons && !asked {
			continue // it would only repeat TTFT
		}
		row := newRow(m, p, risk)
		row.Stage, row.Method = stage.Label, stage.Method
		stage.Rows = append(stage.Rows, row)
	}
	return stage
}

// reasonsFirst reports whether some answers began later than the output did.
func reasonsFirst(s meter.Summary) bool {
	ttft, answer := s.Metrics[meter.TTFT], s.Metrics[meter.FirstAnswer]
	return ttft != nil && answer != nil && answer.Mean != ttft.Mean
}

func newRow(m metric, p pair, risk float64) *Row {
	c := change{p.a.estimate(m), p.b.estimate(m), m.name == FailedShare}
	row := &Row{
		Metric: m.name, A: c.from.value, B: c.to.value, Unit: m.unit, Better: "higher",
		SamplesA: c.from.samples, SamplesB: c.to.samples, Key: m.key, change: c,
	}
	if m.lowerIsBetter {
		row.Better = "lower"
	}
	if !c.defined() {
		return row
	}
	row.Change = finite(c.size())
	if c.testable() {
		low, high := c.interval(risk)
		row.Low, row.High, row.Significant = finite(low), finite(high), low > 0 || high < 0
	} else if needed := max(c.from.needed, c.to.needed); needed > 0 {
		row.Needed = &needed
	}
	return row
}

func finite(v float64) *float64 {
	if math.IsInf(v, 0) || math.IsNaN(v) {
		return nil
	}
	return &v
}

// confirm is Holm's procedure: the rows that are still open share the risk, so that it
// is the risk of any false claim in the whole comparison.
func (c *Comparison) confirm() {
	open := slices.DeleteFunc(c.Rows(), func(r *Row) bool { return !r.change.testable() })
	for before := 0; len(open) != before; {
		before = len(open)
		open = slices.DeleteFunc(open, func(r *Row) bool {
			r.Confirmed = r.Significant && r.change.beyondNoise((1-c.Confidence)/float64(before))
			return r.Confirmed
		})
	}
}
