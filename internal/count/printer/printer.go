// Package printer writes token counts for people and for scripts.
package printer

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"tokenmeter/internal/count"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/view"
)

// maxNotes bounds the distinct caveats that are printed for one run.
const maxNotes = 20

// Options say what to print beside each count.
type Options struct {
	JSON, IDs, Pieces, Explain bool
}

// A Printer prints counts as they come, and then their total.
type Printer struct {
	out, notes io.Writer
	options    Options
	style      view.Style
	secrets    scrub.Secrets

	inputs          int
	total           meter.Count
	estimated       bool
	lastExplanation string
	noted           map[string]bool
}

// New returns a printer that writes counts to out, and caveats to notes.
func New(out, notes io.Writer, options Options, style view.Style, secrets scrub.Secrets) *Printer {
	return &Printer{out: out, notes: notes, options: options, style: style, secrets: secrets, noted: map[string]bool{}}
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
func (p *Printer) Print(name string, result count.Result) error {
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
		if tried = tried || pass.Tried; pass.Tried && !p.options.Explain {
			p.note("Passed over " + p.secrets.Quote(fmt.Sprintf("%s: %s", pass.Step, pass.Reason)))
		}
	}
	if result.By == nil && !tried && !p.options.Explain {
		p.note("Name a tokenizer with --tokenizer or a server with --url; --explain shows what was tried.")
	}
	if p.options.Pieces && result.Pieces == nil && result.N > 0 {
		p.note("This engine gives ids but not their text: use --tokenizer without --url to see the pieces.")
	}
	if p.options.JSON {
		return view.JSON(p.out, line, "")
	}

	text := countText(result.Count, result.Source == meter.Estimate, name)
	if explanation := explain(line.Steps); explanation != p.lastExplanation {
		text, p.lastExplanation = text+explanation, explanation
	}
	if p.options.IDs {
		text += strings.Trim(fmt.Sprint(result.IDs), "[]") + "\n"
	}
	if p.options.Pieces && len(result.Pieces) > 0 {
		text += showPieces(result.Pieces, p.style)
	}
	_, err := io.WriteString(p.out, text)
	return err
}

func (p *Printer) describe(name string, result count.Result) countLine {
	line := countLine{Tokens: result.N, Source: result.Source, Input: name}
	if result.By != nil {
		line.Counter = p.secrets.Quote(result.By.Name)
	}
	for _, caveat := range result.Caveats {
		line.Caveats = append(line.Caveats, p.secrets.Quote(caveat))
	}
	if p.options.IDs {
		line.IDs = result.IDs
	}
	if p.options.Pieces && p.options.JSON {
		for _, piece := range result.Pieces {
			line.Pieces = append(line.Pieces, view.EscapeBrokenBytes(piece))
		}
	}
	if p.options.Explain {
		line.Steps = []countStep{{Step: "the count in the engine's response", Reason: "count asks for no answer"}}
		for _, pass := range result.PassedOver {
			line.Steps = append(line.Steps, countStep{Step: p.secrets.Quote(pass.Step), Reason: p.secrets.Quote(pass.Reason.Error())})
		}
		line.Steps = append(line.Steps, countStep{Step: cmp.Or(line.Counter, "an estimate from the text's length"), Used: true})
	}
	return line
}

func (p *Printer) note(text string) {
	if !p.noted[text] && len(p.noted) < maxNotes {
		p.noted[text] = true
		fmt.Fprintln(p.notes, text)
	}
}

// Total prints the sum, unless one count or JSON was printed.
func (p *Printer) Total() error {
	if p.inputs == 0 {
		p.note("There was nothing to count.")
	}
	if p.options.JSON || p.inputs < 2 {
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

// showPieces returns a text with its tokens told apart by colour, or else by bars.
func showPieces(pieces []string, style view.Style) string {
	// Black on pale colours reads on dark and light terminals alike.
	backgrounds := [...]ansi.IndexedColor{153, 223, 157, 218, 189}
	var text strings.Builder
	atLineStart := true
	for i, piece := range pieces {
		shown := cmp.Or(view.Visible(piece), "∅")
		switch {
		case style.Color:
			shown = ansi.Style{}.ForegroundColor(ansi.IndexedColor(16)).BackgroundColor(backgrounds[i%len(backgrounds)]).Styled(shown)
		case !atLineStart:
			shown = "│" + shown
		}
		text.WriteString(shown)
		if atLineStart = strings.Contains(piece, "\n") || i == len(pieces)-1; atLineStart {
			text.WriteByte('\n')
		}
	}
	return text.String()
}
