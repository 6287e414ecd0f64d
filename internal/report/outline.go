package report

import (
	"slices"
	"strings"

	"tokenmeter/internal/compare"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/proxy/ledger"
	"tokenmeter/internal/runfolder"
)

// An outline is a report's words and figures with no layout, for a page that draws its own.
// Every figure is already written, with its marks, so the page reads as the commands do.

// A Remark is a sentence with a Tone: good, caution, bad, or none.
type Remark struct {
	Tone string `json:"tone"`
	Sign string `json:"sign"`
	Text string `json:"text"`
}

// A Card is a headline figure.
type Card struct {
	Label string `json:"label"`
	Value string `json:"value"`
	Unit  string `json:"unit"`
	Note  string `json:"note"`
}

// A LeadCard is a Card of a finished run. Its Interval is the 95% one, in its Unit, or empty.
type LeadCard struct {
	Card
	Interval string `json:"interval"`
}

// A Table has a name in the first cell of each row, and figures in the rest.
type Table struct {
	Title   string     `json:"title"`
	Note    string     `json:"note"`
	Columns []string   `json:"columns"`
	Rows    []TableRow `json:"rows"`
}

// A TableRow is one of a Table's.
type TableRow struct {
	Tone  string   `json:"tone"`
	Cells []string `json:"cells"`
}

// orEmpty keeps a list from being null in JSON.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

func medianCard(label string, d *meter.Distribution, estimated bool) Card {
	return Card{label, p50().cell(d, estimated), "ms", "median" + separator + "p99 " + withUnit(p99().cell(d, estimated), "ms")}
}

// A RunOutline is what leads a run's HTML report.
type RunOutline struct {
	Model    string     `json:"model"`
	Server   string     `json:"server"`
	Load     string     `json:"load"`
	Headline string     `json:"headline"`
	Verdicts []Remark   `json:"verdicts"`
	Problems []Remark   `json:"problems"`
	Cards    []LeadCard `json:"cards"`
	Caption  string     `json:"caption"`
}

// OutlineRun takes a result with at least one stage.
func OutlineRun(result runfolder.Result) RunOutline {
	lead, target := newLead(result), result.Target
	outline := RunOutline{
		Model: joined(result.Stages[0].Model), Server: joined(target.Engine+" "+target.EngineVersion, target.URL),
		Load: stageName(result, lead.Stage-1), Headline: lead.Headline, Caption: lead.Caption,
		Verdicts: orEmpty(lead.Verdicts), Problems: orEmpty(lead.Problems), Cards: orEmpty(lead.Cards),
	}
	if len(result.Stages) > 1 {
		outline.Load += ", one of " + plural(len(result.Stages), "stage")
	}
	return outline
}

// Cards returns the figures of a run under way.
func (s Status) Cards() []Card {
	counts := grouped(s.Failed) + " failed" + separator + grouped(s.InFlight) + " in flight"
	if s.CutOff > 0 {
		counts += separator + grouped(s.CutOff) + " cut off"
	}
	return []Card{
		{"Throughput", optional(s.OutputRate(), s.Estimated), "tokens/s", "of the requests that have ended"},
		medianCard("Time to first token", s.TTFT, false),
		medianCard("Time per token", s.TPOT, s.Estimated),
		{"Requests", grouped(s.OK), "ok", counts},
	}
}

// A ComparisonOutline is all that CompareText and CompareWarnings say.
type ComparisonOutline struct {
	// Runs describes A and B.
	Runs     []string `json:"runs"`
	Verdicts []Remark `json:"verdicts"`
	Warnings []Remark `json:"warnings"`
	Tables   []Table  `json:"tables"`
	Notes    []string `json:"notes"`
}

// OutlineComparison has the same words and figures as the text.
func OutlineComparison(c *compare.Comparison) ComparisonOutline {
	sheet := newCompareSheet(c)
	outline := ComparisonOutline{
		Verdicts: orEmpty(htmlRemarks(sheet.verdicts...)), Warnings: orEmpty(htmlRemarks(compareWarnings(c)...)),
		Notes: orEmpty(sheet.notes),
	}
	for _, f := range sheet.runs {
		outline.Runs = append(outline.Runs, strings.Join(f.parts, separator))
	}
	for _, t := range sheet.tables {
		table := Table{Title: t.title, Note: t.samples, Columns: t.header.cells[:], Rows: []TableRow{}}
		for _, r := range t.rows {
			table.Rows = append(table.Rows, TableRow{r.tone.class(), r.cells[:]})
		}
		outline.Tables = append(outline.Tables, table)
	}
	return outline
}

// A UsageOutline is what UsageTable says of all the requests together.
type UsageOutline struct {
	Cards []Card   `json:"cards"`
	Notes []string `json:"notes"`
}

// OutlineUsage leaves out the groups, which OutlineGroups has.
func OutlineUsage(usage ledger.Usage) UsageOutline {
	t := &usage.Total
	cards := []Card{
		{"Requests", grouped(int(t.Requests)), "", grouped(int(t.Failed)) + " failed" + separator + grouped(int(t.CutOff)) + " cut off"},
		{"Input tokens", sumCell(t.Input), "", partOf(t.Cached, "cached")},
		{"Output tokens", sumCell(t.Output), "", partOf(t.Reasoning, "reasoning")},
		medianCard("Time to first token", t.TTFT, false),
		medianCard("Time per token", t.TPOT, t.TPOTEstimated),
	}
	if usage.Query.Prices != nil {
		cards = append(cards, Card{"Cost", costCell(t), "", "in the prices' currency"})
	}
	return UsageOutline{cards, append(usageLegend(usage), UsageNotes(usage)...)}
}

func partOf(sum ledger.Sum, kind string) string {
	if sum.Requests == 0 {
		return ""
	}
	return sumCell(sum) + " " + kind
}

// OutlineGroups tabulates usage that is grouped by one dimension, which is headed name.
func OutlineGroups(usage ledger.Usage, name string) Table {
	table, columns := Table{Columns: []string{name}, Rows: []TableRow{}}, slices.Concat(tokenColumns(usage), outcomeColumns())
	for _, column := range columns {
		table.Columns = append(table.Columns, column.title)
	}
	for i := range usage.Groups {
		cells := []string{UsageLabel(usage.Groups[i].Labels[0])}
		for _, column := range columns {
			cells = append(cells, column.cell(&usage.Groups[i].Totals))
		}
		table.Rows = append(table.Rows, TableRow{Cells: cells})
	}
	return table
}
