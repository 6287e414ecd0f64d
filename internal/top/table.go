package top

import (
	"slices"
	"time"

	"github.com/charmbracelet/x/ansi"
)

// gutter is the width of the cursor and the badge, before the first column.
const gutter = 2

// A table draws rows in columns that have been sized.
type table struct {
	columns []column
	order   order
	width   int
	step    time.Duration
	now     time.Time
}

func (t table) head() line {
	head := inverse.of(blank(gutter).String())
	for _, c := range t.columns {
		c.width++ // the space before it takes the arrow
		switch {
		case c.title != t.order.title:
			head = join(head, c.align(plain.of(" "+c.title)).in(inverse))
		case t.order.descends(c):
			head = join(head, c.align(strong.of("▼"+c.title)))
		default:
			head = join(head, c.align(strong.of("▲"+c.title)))
		}
	}
	return join(head, blank(t.width-head.width()).in(inverse))
}

func (t table) row(r *Row, isSelected bool) line {
	mark := badge(stateOf(r, t.now))
	text := join(blank(1), mark)
	if isSelected {
		text = join(strong.of("▸"), mark)
	}
	status, cause := trouble(r, t.now)
	for i, c := range t.columns {
		// A row with no figures gives their room to the cause, and that of a name it lacks too.
		if status != "" && i > 0 && (c.title != modelTitle || !c.has(r)) {
			room := t.width - text.width() - 1 - ansi.StringWidth(status)
			return join(text, mark[0].tone.of(" "+status+gist(r.State, cause, room)))
		}
		if r.onlyGPUs && c.name == nil {
			return join(text, blank(1), gpuSummary(r))
		}
		cell := c.cell(r, t.step)
		if isSelected && c.name != nil {
			cell = cell.in(strong)
		}
		text = join(text, blank(1), cell)
	}
	return text
}

// gpuSummary stands in for the figures of a row that has only GPUs.
func gpuSummary(r *Row) (text line) {
	gpus := r.gpus()
	if gpus.Count == 0 {
		return caution.of("--gpus names none of its GPUs")
	}
	if gpus.Utilization != nil {
		text = plain.of(percent(*gpus.Utilization, anyWidth) + " busy  ")
	}
	if gpus.Power != nil {
		text = join(text, plain.of(watts(*gpus.Power, anyWidth)+"  "))
	}
	if gpus.MemoryUsed != nil {
		text = join(text, memory(gpus.MemoryUsed, gpus.MemoryTotal))
	}
	return text
}

func memory(used, total *float64) line {
	switch {
	case used == nil:
		return quiet.of(notExposed)
	case total == nil:
		return plain.of(gibibytes(*used, anyWidth))
	}
	return plain.of(gibibytes(*used, anyWidth) + " of " + gibibytes(*total, anyWidth))
}

// nextOrder returns the order some columns away, among those shown and the targets' own.
func (t table) nextOrder(by int) order {
	titles := []string{""}
	for _, c := range t.columns {
		if c.name != nil || c.figure != nil {
			titles = append(titles, c.title)
		}
	}
	i := max(0, slices.Index(titles, t.order.title))
	return order{title: titles[(i+by+len(titles))%len(titles)]}
}
