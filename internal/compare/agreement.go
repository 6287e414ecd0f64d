package compare

import (
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/agreement"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

// Agreement says how alike two runs' saved answers to the same prompts are. It is no verdict: a
// run seldom asks a prompt twice, so a server's own variation is seldom known.
type Agreement struct {
	agreement.Figures
	// Sampled says that a run had too much text, and the figures are of a random part of the prompts.
	Sampled bool `json:"sampled"`
	// Caveats say why answers may differ although the model is the same, or why none were compared.
	Caveats []string `json:"caveats,omitempty"`
}

// newAgreement returns nil if neither run saved its text.
func newAgreement(a, b *Run) *Agreement {
	switch savedA, savedB := a.answers.byPrompt != nil, b.answers.byPrompt != nil; {
	case !savedA && !savedB:
		return nil
	case !savedA || !savedB:
		return &Agreement{Caveats: []string{"Only one run has saved answers. Make both with --save-text."}}
	}
	var prompts []agreement.Prompt
	for hash, answers := range a.answers.byPrompt {
		if others := b.answers.byPrompt[hash]; others != nil {
			prompts = append(prompts, agreement.Prompt{A: answers, B: others})
		}
	}
	g := &Agreement{Figures: agreement.Measure(prompts), Sampled: a.answers.halvings+b.answers.halvings > 0}
	switch {
	case g.Prompts == 0:
		g.Caveats = []string{"The runs have no prompt in common. Give both the same --salt, with the same --dataset or the same --seed and lengths."}
	case g.Agreed < g.Prompts:
		g.Caveats = agreementCaveats(a, b)
	}
	return g
}

func agreementCaveats(a, b *Run) (caveats []string) {
	if !a.greedy() || !b.greedy() {
		caveats = append(caveats, "A server that samples differs even from itself, so this means nothing unless the temperature was 0. "+
			"Run both with --extra temperature=0, or on Ollama options.temperature=0.")
	}
	if slices.ContainsFunc(slices.Concat(a.stages(), b.stages()), func(s meter.Summary) bool { return s.Asked.ForcedLength }) {
		caveats = append(caveats, "Lengths were forced. Past its own end a model writes at random, so the share is too low. "+
			"Run both with --no-force-length.")
	}
	return caveats
}

// greedy reports whether the run's extra fields set the temperature to 0, at whatever depth its protocol wants it.
func (r *Run) greedy() bool {
	return slices.ContainsFunc(r.plan("extra").Array(), func(text gjson.Result) bool {
		field, err := wire.ParseField(text.Str)
		if err != nil {
			return false
		}
		value := gjson.ParseBytes(field.Value)
		if path.Ext("."+field.Key) != ".temperature" {
			value = value.Get("temperature")
		}
		return value.Type == gjson.Number && value.Num == 0
	})
}

// agreementRow is the name of the row that stands for an Agreement in JSON.
const agreementRow = "agreement"

// AllRows returns Rows and then, if answers were compared, a row whose B is the share that agree with A's.
func (c *Comparison) AllRows() []*Row {
	g := c.Agreement
	if g == nil || g.Prompts == 0 {
		return c.Rows()
	}
	share := float64(g.Agreed) / float64(g.Prompts)
	row := &Row{
		Metric: agreementRow, A: new(1.0), B: &share, Change: new(share - 1), Unit: "share", Better: "higher",
		Method: Texts, SamplesA: g.Prompts, SamplesB: g.Prompts, Verdict: Same, Agreement: g,
	}
	if g.Agreed < g.Prompts {
		row.Verdict = Unjudged
	}
	if len(g.Caveats) > 0 {
		row.Caveat = new(strings.Join(g.Caveats, " "))
	}
	return append(c.Rows(), row)
}
