package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"tokenmeter/internal/count"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
)

// maxNotes bounds the distinct caveats that are printed for one run.
const maxNotes = 20

// A CountView says what to print beside each count.
type CountView struct {
	JSON, IDs, Pieces, Explain bool
}

// A CountPrinter prints counts as they come, and then their total.
type CountPrinter struct {
	out, notes io.Writer
	view       CountView
	style      Style
	secrets    scrub.Secrets

	inputs          int
	total           meter.Count
	estimated       bool
	lastExplanation string
	noted           map[string]bool
}

// NewCountPrinter returns a printer that writes counts to out, and caveats to notes.
func NewCountPrinter(out, notes io.Writer, view CountView, style Style, secrets scrub.Secrets) *CountPrinter {
	return &CountPrinter{out: out, notes: notes, view: view, style: style, secrets: secrets, noted: map[string]bool{}}
}

// countLine is a count in JSON. Keys may be added, never changed.
type countLine struct {
	Tokens  int          `json:"tokens"`
	Source  meter.Source `json:"source"`
	Input   string       `json:"input"`
	Counter string       `json:"counter,omitzero"`
	Caveats []string     `json:"caveats,omitzero"`
	IDs     []int32      `json:"ids,omitzero"`
	Pieces  []string     `json:"pieces,omitzero"`
	Steps   []countStep  `json:"steps,omitzero"`
}

type countStep struct {
	Step   string `json:"step"`
	Used   bool   `json:"used"`
	Reason string `json:"reason,omitzero"`
}

// Print prints the count of one input.
func (p *CountPrinter) Print(name string, result count.Result) error {
	if p.inputs++; p.inputs > 1 && p.total.Source != result.Source {
		p.total.Source = meter.Mixed
	} else {
		p.total.Source = result.Source
	}
	p.total.N += result.N
	p.estimated = p.estimated || result.Source == meter.Estimate

	line := p.describe(name, result)
	for _, caveat := range line.Caveats {
		p.note("An estimate: " + caveat + ".")
	}
	tried := false
	for _, pass := range result.PassedOver {
		if tried = tried || pass.Tried; pass.Tried && !p.view.Explain {
			p.note("Passed over " + p.secrets.Quote(fmt.Sprintf("%s: %s", pass.Step, pass.Reason)))
		}
	}
	if result.By == nil && !tried && !p.view.Explain {
		p.note("Name a tokenizer with --tokenizer or a server with --url; --explain shows what was tried.")
	}
	if p.view.Pieces && result.Pieces == nil && result.N > 0 {
		p.note("This engine gives ids but not their text: use --tokenizer without --url to see the pieces.")
	}
	if p.view.JSON {
		return writeJSON(p.out, line, "")
	}

	text := countText(result.Count, result.Source == meter.Estimate, name)
	if explanation := explain(line.Steps); explanation != p.lastExplanation {
		text, p.lastExplanation = text+explanation, explanation
	}
	if p.view.IDs {
		text += strings.Trim(fmt.Sprint(result.IDs), "[]") + "\n"
	}
	if p.view.Pieces && len(result.Pieces) > 0 {
		text += showPieces(result.Pieces, p.style)
	}
	_, err := io.WriteString(p.out, text)
	return err
}

func (p *CountPrinter) describe(name string, result count.Result) countLine {
	line := countLine{Tokens: result.N, Source: result.Source, Input: name}
	if result.By != nil {
		line.Counter = p.secrets.Quote(result.By.Name)
	}
	for _, caveat := range result.Caveats {
		line.Caveats = append(line.Caveats, p.secrets.Quote(caveat))
	}
	if p.view.IDs {
		line.IDs = result.IDs
	}
	if p.view.Pieces && p.view.JSON {
		for _, piece := range result.Pieces {
			line.Pieces = append(line.Pieces, escapeBrokenBytes(piece))
		}
	}
	if p.view.Explain {
		line.Steps = []countStep{{Step: "the count in the engine's response", Reason: "count asks for no answer"}}
		for _, pass := range result.PassedOver {
			line.Steps = append(line.Steps, countStep{Step: p.secrets.Quote(pass.Step), Reason: p.secrets.Quote(pass.Reason.Error())})
		}
		line.Steps = append(line.Steps, countStep{Step: cmp.Or(line.Counter, "an estimate from the text's length"), Used: true})
	}
	return line
}

func (p *CountPrinter) note(text string) {
	if !p.noted[text] && len(p.noted) < maxNotes {
		p.noted[text] = true
		fmt.Fprintln(p.notes, text)
	}
}

// Total prints the sum, unless one count or JSON was printed.
func (p *CountPrinter) Total() error {
	if p.inputs == 0 {
		p.note("There was nothing to count.")
	}
	if p.view.JSON || p.inputs < 2 {
		return nil
	}
	_, err := io.WriteString(p.out, countText(p.total, p.estimated, "total"))
	return err
}

func countText(c meter.Count, estimated bool, name string) string {
	number, noun := strconv.Itoa(c.N), "tokens"
	if estimated {
		number = "~" + number
	}
	if c.N == 1 {
		noun = "token"
	}
	return fmt.Sprintf("%8s %-6s  %-11s  %s\n", number, noun, "("+string(c.Source)+")", name)
}

func explain(steps []countStep) string {
	var text strings.Builder
	for i, step := range steps {
		outcome := "used"
		if !step.Used {
			outcome = "passed over: " + step.Reason
		}
		fmt.Fprintf(&text, "%8d. %s: %s\n", i+1, step.Step, outcome)
	}
	return text.String()
}
