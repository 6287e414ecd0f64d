package report

import (
	"encoding/csv"
	"io"
	"time"
)

// A LedgerPage lays out a ledger's reports for a terminal. Each part ends with an empty line.
type LedgerPage struct{ page textPage }

// NewLedgerPage returns an empty page.
func NewLedgerPage(style Style) *LedgerPage { return &LedgerPage{textPage{style: style}} }

// Range says which requests the page is of.
func (p *LedgerPage) Range(requests int64, first, last time.Time) {
	const layout = "2006-01-02 15:04:05 MST"
	p.page.line(p.page.style.paint(strong, plural(int(requests), "request")), " from ", first.Format(layout), " to ", last.Format(layout))
	p.page.line()
}

// Heading has no empty line after it.
func (p *LedgerPage) Heading(text string) { p.page.line(p.page.style.paint(strong, text)) }

// Paragraph wraps text.
func (p *LedgerPage) Paragraph(text string) {
	p.page.hanging("", 0, plain, wrap(text, textWidth))
	p.page.line()
}

// Command keeps to one line, so that it can be copied.
func (p *LedgerPage) Command(text string) {
	p.page.line(indent, p.page.style.paint(accent, text))
	p.page.line()
}

// Table sets so many columns of labels to the left.
func (p *LedgerPage) Table(t Table, labels int) {
	lines := [][]string{t.Columns}
	for _, row := range t.Rows {
		lines = append(lines, row.Cells)
	}
	joined := aligned(lines, labels)
	p.Heading(joined[0])
	p.page.hanging("", 0, plain, joined[1:])
	p.page.hanging("", 0, quiet, wrap(t.Note, textWidth))
	p.page.line()
}

// Finish writes the page, with the notes at its end.
func (p *LedgerPage) Finish(w io.Writer, notes []string) error {
	for _, note := range notes {
		p.page.hanging("", 0, quiet, wrap(note, textWidth))
	}
	return p.page.writeTo(w)
}

// Grouped writes n in full, with its thousands grouped.
func Grouped(n int) string { return grouped(n) }

// LedgerJSON writes a value as JSON that is safe for a terminal.
func LedgerJSON(w io.Writer, value any) error { return writeJSON(w, value, "  ") }

// LedgerRows writes rows in the format json or csv.
func LedgerRows(w io.Writer, format string, names []string, rows [][]any) error {
	objects, lines := make([]object, len(rows)), [][]string{names}
	for i, row := range rows {
		cells := make([]string, len(row))
		for j, value := range row {
			objects[i], cells[j] = append(objects[i], field{names[j], value}), csvCell(value)
		}
		lines = append(lines, cells)
	}
	if format == "json" {
		return LedgerJSON(w, objects)
	}
	return csv.NewWriter(w).WriteAll(lines)
}
