package report

import (
	"io"
	"regexp"
	"slices"
	"strings"

	"tokenmeter/internal/runfolder"
)

// Markdown writes what Text does, as tables fit for a pull request.
func Markdown(w io.Writer, result runfolder.Result) error {
	var blocks []string
	if len(result.Stages) == 0 {
		blocks = append(blocks, noStages)
	}
	for _, s := range newSheets(result) {
		blocks = append(blocks, markdownBlocks(s)...)
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n\n")+"\n")
	return err
}

func markdownBlocks(s sheet) []string {
	title := phrases(s.title)
	if s.simulated {
		title = "(" + simulatedLabel + ") " + title
	}
	// Foreign text never opens a line, where it could start a list or a rule.
	blocks := []string{"### " + title, "Server: " + phrases(slices.Concat(s.subtitle, s.request))}
	for _, verdict := range s.verdicts {
		blocks = append(blocks, verdict.sign+" **"+inert(verdict.text)+"**")
	}
	if len(s.headlines) > 0 {
		blocks = append(blocks, markdownHeadlines(s.headlines))
	}
	for _, legend := range s.legends {
		blocks = append(blocks, inert(legend.text)+".")
	}
	if s.requests.label != "" {
		blocks = append(blocks, "**"+s.requests.label+":** "+phrases(s.requests.parts))
	}
	for _, t := range s.tables {
		if len(t.rows) > 0 {
			blocks = append(blocks, markdownMetrics(t))
		}
		for _, r := range t.footer {
			blocks = append(blocks, inert(r.text))
		}
	}
	if facts := slices.Concat(s.facts, s.engine); len(facts) > 0 {
		blocks = append(blocks, markdownFacts(facts))
	}
	if len(s.findings) > 0 {
		blocks = append(blocks, markdownFindings(s.findings))
	}
	return blocks
}

func markdownHeadlines(headlines []headline) string {
	var labels, values, intervals []string
	for _, h := range headlines {
		labels, values, intervals = append(labels, h.label), append(values, h.value), append(intervals, h.interval)
	}
	if hasIntervals(headlines) {
		return markdownTable(0, labels, [][]string{values, intervals})
	}
	return markdownTable(0, labels, [][]string{values})
}

func markdownMetrics(t table) string {
	cells := func(r row) []string {
		blanks := make([]string, len(t.header.cells)-len(r.cells))
		return slices.Concat([]string{r.name, strings.Join(printable(r.note, r.instead), ", ")}, r.cells, blanks)
	}
	var rows [][]string
	for _, r := range t.rows {
		rows = append(rows, cells(r))
	}
	return markdownTable(2, cells(t.header), rows)
}

func markdownFacts(facts []fact) string {
	var rows [][]string
	for _, f := range facts {
		rows = append(rows, []string{f.label, strings.Join(f.parts, separator)})
	}
	return markdownTable(2, []string{"Run", ""}, rows)
}

func markdownFindings(findings []remark) string {
	items := make([]string, len(findings))
	for i, f := range findings {
		items[i] = "- **" + f.sign + "** " + inert(f.text)
	}
	return strings.Join(items, "\n")
}

// markdownTable aligns the first wordColumns to the left, and the rest to the right.
func markdownTable(wordColumns int, header []string, rows [][]string) string {
	line := func(cells []string) string {
		text := "|"
		for _, cell := range cells {
			text += " " + inert(cell) + " |"
		}
		return text
	}
	lines := []string{line(header), "|" + strings.Repeat(" :-- |", wordColumns) + strings.Repeat(" --: |", len(header)-wordColumns)}
	for _, cells := range rows {
		lines = append(lines, line(cells))
	}
	return strings.Join(lines, "\n")
}

func phrases(parts []string) string { return inert(strings.Join(parts, separator)) }

// active matches a word that a forge might turn into something else: one with any
// but the mildest punctuation, or an address, an emoji's name, a reference or a hash.
var active = regexp.MustCompile(`[^\pL\pN,.;:()%/'"+=?!·…≥≤-]|://|:.+:|(?i:www\.|gh-\d|\b[0-9a-f]{7,}\b)`)

// inert makes a line of text stay text. It uses code spans because backslashes are
// not enough: GitHub finds mentions and links after it has removed them.
func inert(text string) string {
	words := strings.Fields(text)
	for i, word := range words {
		number, isEstimate := strings.CutPrefix(strings.TrimLeft(word, atLeastMark+atMostMark), estimateMark)
		switch {
		case active.MatchString(number):
			words[i] = codeSpan(word)
		case isEstimate:
			words[i] = strings.Replace(word, estimateMark, `\`+estimateMark, 1) // two bare tildes would strike out what lies between
		}
	}
	return strings.Join(words, " ")
}

// codeSpan swaps the two characters that could end the span or its table cell for
// their look-alikes, since parsers disagree on how to escape them there.
func codeSpan(word string) string {
	return "`" + strings.NewReplacer("`", "'", "|", "¦").Replace(word) + "`"
}
