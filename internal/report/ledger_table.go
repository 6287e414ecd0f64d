package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/proxy/ledger"
	"tokenmeter/internal/scrub"
)

// NoLabel is how a table of usage shows requests that had no key, or no model.
const NoLabel = "(none)"

const partialMark = "+"

type usageColumn struct {
	title string
	cell  func(*ledger.Totals) string
}

// UsageTable writes a table of tokens and one of latencies, and then the notes.
func UsageTable(w io.Writer, usage ledger.Usage, style Style) error {
	p := NewLedgerPage(style)
	if len(usage.Groups) > 0 {
		p.Range(usage.Total.Requests, usage.First, usage.Last)
		p.page.usage(usage, tokenColumns(usage))
		p.page.usage(usage, outcomeColumns())
	}
	return p.Finish(w, append(usageLegend(usage), UsageNotes(usage)...))
}

func usageLegend(usage ledger.Usage) []string {
	if len(usage.Groups) == 0 {
		return nil
	}
	legend := []string{"Times are in ms, and leave out failures."}
	if usage.Total.Estimated > 0 {
		legend = append(legend, estimateMark+" marks a figure that rests on estimates.")
	}
	if usage.Total.Cost != nil && usage.Total.Unpriced > 0 {
		legend = append(legend, partialMark+" marks a cost that lacks some requests.")
	}
	return legend
}

func tokenColumns(usage ledger.Usage) []usageColumn {
	columns := []usageColumn{
		{"Requests", func(t *ledger.Totals) string { return grouped(int(t.Requests)) }},
		{"Input", func(t *ledger.Totals) string { return sumCell(t.Input) }},
		{"Cached", func(t *ledger.Totals) string { return sumCell(t.Cached) }},
	}
	if usage.Total.CacheWrite.Tokens > 0 {
		columns = append(columns, usageColumn{"Cache writes", func(t *ledger.Totals) string { return sumCell(t.CacheWrite) }})
	}
	columns = append(columns, usageColumn{"Output", func(t *ledger.Totals) string { return sumCell(t.Output) }})
	if usage.Total.Reasoning.Requests > 0 {
		columns = append(columns, usageColumn{"Reasoning", func(t *ledger.Totals) string { return sumCell(t.Reasoning) }})
	}
	if usage.Total.Uncounted > 0 {
		columns = append(columns, usageColumn{"Uncounted", func(t *ledger.Totals) string { return grouped(int(t.Uncounted)) }})
	}
	if usage.Query.Prices != nil {
		columns = append(columns, usageColumn{"Cost", costCell})
	}
	return columns
}

func outcomeColumns() []usageColumn {
	columns := []usageColumn{
		{"Cut off", func(t *ledger.Totals) string { return grouped(int(t.CutOff)) }},
		{"Failed", func(t *ledger.Totals) string { return grouped(int(t.Failed)) }},
	}
	add := func(name string, of func(*ledger.Totals) (d *meter.Distribution, estimated bool)) {
		columns = append(columns,
			usageColumn{name + " p50", func(t *ledger.Totals) string { return p50().cell(of(t)) }},
			usageColumn{"p99", func(t *ledger.Totals) string { return p99().cell(of(t)) }})
	}
	add("TTFT", func(t *ledger.Totals) (*meter.Distribution, bool) { return t.TTFT, false })
	add("TPOT", func(t *ledger.Totals) (*meter.Distribution, bool) { return t.TPOT, t.TPOTEstimated })
	add("E2E", func(t *ledger.Totals) (*meter.Distribution, bool) { return t.E2E, false })
	return columns
}

func sumCell(sum ledger.Sum) string {
	if sum.Requests == 0 {
		return undefined
	}
	return marked(grouped(int(sum.Tokens)), sum.Estimated)
}

// costCell shows cents, and more digits where cents would hide the cost.
func costCell(t *ledger.Totals) string {
	if t.Cost == nil {
		return undefined
	}
	text := fmt.Sprintf("%.2f", *t.Cost)
	switch cost := *t.Cost; {
	case cost > 0 && cost < 0.0001:
		text = "<0.0001"
	case cost > 0 && cost < 1:
		text = fmt.Sprintf("%.4f", cost)
	}
	if t.Unpriced > 0 {
		text += partialMark
	}
	return marked(text, t.CostEstimated)
}

// UsageLabel writes a model or a caller as a table of usage does.
func UsageLabel(label string) string { return cmp.Or(scrub.Line(label), NoLabel) }

// usage never shortens a label, since a key is copied from here into --key.
func (p *textPage) usage(usage ledger.Usage, columns []usageColumn) {
	var header []string
	for _, dimension := range usage.Query.By {
		header = append(header, strings.ToUpper(string(dimension[:1]))+strings.ReplaceAll(string(dimension[1:]), "_", " "))
	}
	labels := len(header)
	for _, column := range columns {
		header = append(header, column.title)
	}
	lines := [][]string{header}
	add := func(cells []string, totals *ledger.Totals) {
		for _, column := range columns {
			cells = append(cells, column.cell(totals))
		}
		lines = append(lines, cells)
	}
	for _, group := range usage.Groups {
		cells := make([]string, labels)
		for i, label := range group.Labels {
			cells[i] = UsageLabel(label)
		}
		add(cells, &group.Totals)
	}
	if len(usage.Groups) > 1 {
		add(slices.Concat([]string{"Total"}, make([]string, labels-1)), &usage.Total)
	}

	for i, line := range aligned(lines, labels) {
		if i == 0 || i > len(usage.Groups) {
			line = p.style.paint(strong, line)
		}
		p.line(line)
	}
	p.line()
}

// aligned joins each line's cells: the labels set to the left, and the rest to the right.
func aligned(lines [][]string, labels int) []string {
	widths := make([]int, len(lines[0]))
	for _, cells := range lines {
		for i, cell := range cells {
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	joined := make([]string, len(lines))
	for n, cells := range lines {
		padded := make([]string, len(cells))
		for i, cell := range cells {
			if padded[i] = padLeft(cell, widths[i]); i < labels {
				padded[i] = padRight(cell, widths[i])
			}
		}
		joined[n] = strings.Join(padded, indent)
	}
	return joined
}
