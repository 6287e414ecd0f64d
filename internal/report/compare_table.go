package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"tokenmeter/internal/compare"
	"tokenmeter/internal/meter"
)

const changeColumns = 5

// A changeTable is one stage of a comparison.
type changeTable struct {
	title, samples string
	header         changeRow
	rows           []changeRow
}

type changeRow struct {
	tone  tone
	cells [changeColumns]string
}

func newChangeTable(c *compare.Comparison, s *compare.Stage) changeTable {
	a, b := s.Requests()
	t := changeTable{
		title:   joined(s.Label),
		samples: "A: " + samplesOf(a, len(s.A)) + ". B: " + samplesOf(b, len(s.B)) + ". Times are in ms.",
		header:  changeRow{quiet, [...]string{"Metric", "A", "B", confidenceOf(c) + " interval", "Change"}},
	}
	if s.Method == compare.Ranges {
		t.samples = "A: " + rangeOf(c.A.Capacity, s.Rows[0].Unit) + ". B: " + rangeOf(c.B.Capacity, s.Rows[0].Unit) + "."
		t.header.cells[3] = "Interval"
	}
	anyEstimate := false
	for _, r := range s.Rows {
		if r.A == nil && r.B == nil || len(c.Stages) > 1 && !isHeadline(r) && !r.Confirmed {
			continue
		}
		tone, words := changeWords(r)
		cellA, cellB := figureCell(r, r.A, s.A), figureCell(r, r.B, s.B)
		anyEstimate = anyEstimate || strings.Contains(cellA+cellB, estimateMark)
		t.rows = append(t.rows, changeRow{tone, [...]string{r.Metric, cellA, cellB, intervalOf(r), words}})
	}
	if anyEstimate {
		t.samples += " " + estimateLegend + "."
	}
	return t
}

func rangeOf(c *meter.Capacity, unit string) string {
	switch {
	case c.Result == meter.LightestFails:
		return "under " + brief(*c.High) + " " + unit
	case c.Low == nil:
		return "unknown"
	case c.Result == meter.Found:
		return brief(*c.Low) + " to " + brief(*c.High) + " " + unit
	}
	return "at least " + brief(*c.Low) + " " + unit
}

func samplesOf(r meter.Requests, repeats int) string {
	text := plural(r.Sent, "request")
	if r.OK < r.Sent {
		text += " (" + grouped(r.OK) + " ok)"
	}
	if repeats > 1 {
		text += " in " + plural(repeats, "repeat")
	}
	return text
}

func isHeadline(r *compare.Row) bool {
	return slices.Contains([]string{
		compare.Capacity, compare.FailedShare, "output_tokens_per_s", "goodput_per_s", "ttft.p50", "ttft.p99", "tpot.p50", "e2e.p50",
	}, r.Metric)
}

func figureCell(r *compare.Row, v *float64, repeats []meter.Summary) string {
	if r.Metric == compare.FailedShare && v != nil {
		return percent(*v)
	}
	isTokenRate := r.Key == "" && (r.Unit == string(meter.TokensPerSecond) || r.Unit == compare.CostUnit)
	return optional(v, slices.ContainsFunc(repeats, func(s meter.Summary) bool {
		return isTokenRate && s.RatesEstimated || estimated(&s, r.Key)
	}))
}

func changeWords(r *compare.Row) (tone, string) {
	switch {
	case r.A == nil:
		return caution, "not in A"
	case r.B == nil:
		return caution, "not in B"
	}
	t, word := plain, string(r.Verdict)
	switch r.Verdict {
	case compare.Worse:
		t = bad
	case compare.Better:
		t = good
	case compare.Bound, compare.Unlike:
		t = caution
	case compare.TooFew:
		t, word = quiet, "too few"
		if r.Needed != nil {
			word = "needs " + grouped(*r.Needed)
		}
	default:
	}
	return t, changeOf(r) + " " + word
}

func changeOf(r *compare.Row) string {
	if r.Change == nil {
		return "from 0"
	}
	return signedPercent(*r.Change) + changeUnit(r)
}

func intervalOf(r *compare.Row) string {
	switch {
	case r.Low == nil:
		return undefined
	case r.High == nil && *r.Low == -1:
		return "any"
	case r.High == nil:
		return "over " + signedPercent(*r.Low) + changeUnit(r)
	}
	return signedPercent(*r.Low) + " to " + signedPercent(*r.High) + changeUnit(r)
}

func changeUnit(r *compare.Row) string {
	if r.Metric == compare.FailedShare {
		return "pt"
	}
	return "%"
}

// signedPercent leaves the unit to the caller.
func signedPercent(fraction float64) string {
	switch size := math.Abs(fraction * 100); {
	case size == 0:
		return "0"
	case size < 0.095:
		return fmt.Sprintf("%+.2f", fraction*100)
	case size < 99.95:
		return fmt.Sprintf("%+.1f", fraction*100)
	case size < 1e6:
		return fmt.Sprintf("%+.0f", fraction*100)
	}
	return fmt.Sprintf("%+.0e", fraction*100)
}
