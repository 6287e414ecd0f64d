package report

import (
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"tokenmeter/internal/compare"
)

// CompareJSON writes the rows of every stage as one array.
func CompareJSON(w io.Writer, c *compare.Comparison) error { return writeJSON(w, c.Rows(), "  ") }

// CompareText writes a comparison for a terminal of 80 columns, without its warnings.
func CompareText(w io.Writer, c *compare.Comparison, style Style) error {
	sheet, page := newCompareSheet(c), textPage{style: style}
	for _, f := range sheet.runs {
		page.hanging(style.paint(strong, f.label), len(indent)+1, plain, flow(f.parts, textWidth-len(indent)-1))
	}
	page.line(style.paint(quiet, strings.Repeat("─", textWidth)))
	page.remarks(sheet.verdicts)
	for _, t := range sheet.tables {
		page.line()
		page.hanging("", 0, strong, wrap(t.title, textWidth))
		page.hanging("", 0, quiet, wrap(t.samples, textWidth))
		page.changes(t)
	}
	page.line()
	for _, note := range sheet.notes {
		page.hanging("", 0, quiet, wrap(note, textWidth))
	}
	if len(sheet.checks) > 0 {
		page.line()
		page.remarks(sheet.checks)
	}
	return page.writeTo(w)
}

// CompareWarnings writes a comparison's warnings for a terminal.
func CompareWarnings(w io.Writer, c *compare.Comparison, style Style) error {
	page := textPage{style: style}
	for _, r := range compareWarnings(c) {
		page.hanging(style.paint(r.tone, r.sign), len(r.sign)+1, plain, wrap(r.text, textWidth-len(r.sign)-1))
	}
	return page.writeTo(w)
}

// CompareChecks writes what came of the thresholds, for a terminal.
func CompareChecks(w io.Writer, c *compare.Comparison, style Style) error {
	page := textPage{style: style}
	page.remarks(checkRemarks(c))
	return page.writeTo(w)
}

func (p *textPage) changes(t changeTable) {
	rows := append([]changeRow{t.header}, t.rows...)
	var widths [changeColumns]int
	for _, r := range rows {
		for i, cell := range r.cells {
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	for _, r := range rows {
		line := padRight(r.cells[0], widths[0])
		for i := 1; i < changeColumns-1; i++ {
			line += " " + padLeft(r.cells[i], widths[i]+1)
		}
		p.line(p.style.paint(r.tone, line+indent+r.cells[changeColumns-1]))
	}
}

// CompareMarkdown writes a comparison with its warnings, fit for a pull request.
func CompareMarkdown(w io.Writer, c *compare.Comparison) error {
	sheet := newCompareSheet(c)
	blocks := []string{"### tokenmeter: from A to B"}
	for _, r := range append(sheet.verdicts, sheet.checks...) {
		blocks = append(blocks, r.sign+" **"+inert(r.text)+"**")
	}
	if warnings := compareWarnings(c); len(warnings) > 0 {
		blocks = append(blocks, markdownFindings(warnings))
	}
	blocks = append(blocks, markdownFacts(sheet.runs))
	for _, t := range sheet.tables {
		rows := make([][]string, len(t.rows))
		for i := range t.rows {
			rows[i] = t.rows[i].cells[:]
		}
		blocks = append(blocks, "#### "+inert(t.title), inert(t.samples), markdownTable(1, t.header.cells[:], rows))
	}
	for _, note := range sheet.notes {
		blocks = append(blocks, inert(note))
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n\n")+"\n")
	return err
}
