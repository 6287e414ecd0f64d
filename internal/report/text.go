package report

import (
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"tokenmeter/internal/runfolder"
)

const (
	// One short of 80, because some terminals wrap on filling the last column.
	textWidth     = 79
	labelWidth    = 12
	headlineWidth = 20
	minCellWidth  = 8
	indent        = "  "
)

// Text writes a summary of each stage, for a terminal of 80 columns.
func Text(w io.Writer, result runfolder.Result, style Style) error {
	page := textPage{style: style}
	if len(result.Stages) == 0 {
		page.line(noStages)
	}
	for i, s := range newSheets(result) {
		if i > 0 {
			page.line()
			page.line()
		}
		page.sheet(s)
	}
	return page.writeTo(w)
}

type textPage struct {
	style Style
	text  strings.Builder
}

func (p *textPage) line(pieces ...string) {
	p.text.WriteString(strings.TrimRight(strings.Join(pieces, ""), " ") + "\n")
}

func (p *textPage) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, p.text.String())
	return err
}

func (p *textPage) sheet(s sheet) {
	p.heading(s.heading)
	p.remarks(s.verdicts)
	p.headlines(s)
	if s.requests.label != "" {
		p.line()
		p.fact(s.requests)
	}
	for _, t := range s.tables {
		p.line()
		p.table(t, cellWidth(s.tables))
	}
	for _, facts := range [][]fact{s.facts, s.engine} {
		if len(facts) > 0 {
			p.line()
		}
		for _, f := range facts {
			p.fact(f)
		}
	}
	if len(s.findings) > 0 {
		p.line()
	}
	for _, f := range s.findings {
		p.hanging(p.style.paint(f.tone, f.sign), labelWidth, plain, wrap(f.text, textWidth-labelWidth))
	}
}

func (p *textPage) heading(s heading) {
	var label string
	if s.simulated {
		label = p.style.paint(caution, "["+simulatedLabel+"]") + " "
	}
	p.line(label, p.style.paint(strong, squeeze(s.title, textWidth-ansi.StringWidth(label))))
	p.line(p.style.paint(quiet, squeeze(s.subtitle, textWidth)))
	p.line(p.style.paint(quiet, squeeze(s.request, textWidth)))
	p.line(p.style.paint(quiet, strings.Repeat("─", textWidth)))
}

func (p *textPage) headlines(s sheet) {
	labels, values, intervals := indent, indent, indent
	for _, h := range s.headlines {
		labels += padRight(p.style.paint(quiet, h.label), headlineWidth)
		values += padRight(p.style.paint(strong, p.style.paint(accent, h.value)), headlineWidth)
		intervals += padRight(p.style.paint(quiet, h.interval), headlineWidth)
	}
	if len(s.headlines) > 0 {
		p.line()
		p.line(labels)
		p.line(values)
	}
	if hasIntervals(s.headlines) {
		p.line(intervals)
	}
	for _, legend := range s.legends {
		p.hanging("", len(indent), legend.tone, wrap(legend.text, textWidth-len(indent)))
	}
}

func (p *textPage) remarks(remarks []remark) {
	for _, r := range remarks {
		p.hanging(p.style.paint(r.tone, r.sign), len(indent), r.tone, wrap(r.text, textWidth-len(indent)))
	}
}

func (p *textPage) fact(f fact) {
	p.hanging(p.style.paint(strong, f.label), labelWidth, f.tone, flow(f.parts, textWidth-labelWidth))
}

// hanging writes lines in a column of their own, with a label beside the first.
func (p *textPage) hanging(label string, width int, t tone, lines []string) {
	for _, line := range lines {
		p.line(padRight(label, width), p.style.paint(t, line))
		label = ""
	}
}

// cellWidth is shared by a sheet's tables, so that their columns line up.
func cellWidth(tables []table) int {
	width := minCellWidth
	for _, t := range tables {
		for _, r := range t.rows {
			for _, cell := range r.cells {
				width = max(width, ansi.StringWidth(cell)+1)
			}
		}
	}
	return width
}

func (p *textPage) table(t table, cellWidth int) {
	stubWidth := textWidth - cellWidth*len(t.header.cells)
	cells := func(r row) (text string) {
		for _, cell := range r.cells {
			text += padLeft(cell, cellWidth)
		}
		if r.instead != "" {
			text += padLeft(" "+r.instead, cellWidth*(len(t.header.cells)-len(r.cells)))
		}
		return text
	}
	notesAt := 0
	for _, r := range t.rows {
		if r.note != "" {
			notesAt = max(notesAt, ansi.StringWidth(indent+r.name+indent))
		}
	}

	margin := ""
	if len(t.rows) > 0 {
		margin = indent
		p.line(padRight(p.style.paint(strong, t.header.name), stubWidth), p.style.paint(quiet, cells(t.header)))
	}
	for _, r := range t.rows {
		name, note := padRight(indent+r.name, notesAt), r.note
		if notesAt+ansi.StringWidth(note) > stubWidth {
			note = strings.NewReplacer(" - ", "-", " / ", "/").Replace(note) // a formula is no use in part
		}
		p.line(padRight(name+p.style.paint(quiet, clip(note, stubWidth-notesAt)), stubWidth), cells(r))
	}
	for _, r := range t.footer {
		p.hanging("", len(margin), r.tone, wrap(r.text, textWidth-len(margin)))
	}
}
