package printer

import (
	"io"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/proxy/ledger"
	"tokenmeter/internal/view"
)

// ExplainText writes an explanation for a terminal.
func ExplainText(w io.Writer, e ledger.Explanation, paths []string, style view.Style) error {
	outline := Explain(e, paths)
	if e.Requests == 0 {
		return view.Text(w, style, view.Section{Summary: outline.Summary, Notes: OmissionNotes(e.Omissions)})
	}
	page := []view.Section{{Title: span(e.Requests, e.First, e.Last)}, {Summary: outline.Summary}}
	for _, episode := range outline.Episodes {
		page = append(page,
			view.Section{Title: episode.Title, Summary: episode.Finding + " " + episode.Evidence, Tables: []view.Table{episode.Callers}},
			view.Section{Summary: "To replay these minutes, set URL to a server that can take the load, and run:", Command: episode.Replay})
	}
	page = append(page, view.Section{Tables: []view.Table{sizesTable(e)}, Notes: append([]string{outline.Legend}, OmissionNotes(e.Omissions)...)})
	return view.Text(w, style, page...)
}

// Scripts depend on these names, so fields may be added but never changed.
type (
	latenciesJSON struct {
		Requests int64               `json:"requests"`
		Failed   int64               `json:"failed"`
		Delayed  int64               `json:"delayed"`
		TTFT     *meter.Distribution `json:"ttft_ms"`
		TPOT     *meter.Distribution `json:"tpot_ms"`
		E2E      *meter.Distribution `json:"e2e_ms"`
	}
	explanationJSON struct {
		latenciesJSON
		Episodes []episodeJSON `json:"episodes"`
	}
	episodeJSON struct {
		Model   *string       `json:"model"`
		Since   time.Time     `json:"since"`
		Until   time.Time     `json:"until"`
		Cause   *ledger.Cause `json:"cause"`
		Culprit *string       `json:"culprit"`
		Finding string        `json:"finding"`
		Replay  string        `json:"replay"`
		latenciesJSON
		Callers []callerJSON `json:"callers"`
	}
	callerJSON struct {
		Key  *string      `json:"key"`
		Role *ledger.Role `json:"role"`
		latenciesJSON
		Input  *meter.Distribution `json:"input_tokens"`
		Output *meter.Distribution `json:"output_tokens"`
	}
)

// ExplainJSON writes an explanation as one object.
func ExplainJSON(w io.Writer, e ledger.Explanation, paths []string) error {
	all := explanationJSON{latenciesJSON(e.Latencies), []episodeJSON{}}
	for i := range e.Episodes {
		episode := &e.Episodes[i]
		one := episodeJSON{
			Model: unlessEmpty(episode.Model), Since: episode.Since, Until: episode.Until, Cause: unlessEmpty(episode.Cause),
			Finding: finding(episode), Replay: replay(episode, paths), latenciesJSON: latenciesJSON(episode.Latencies),
		}
		if episode.HasCulprit() {
			one.Culprit = new(Label(episode.Culprit))
		}
		for _, c := range episode.Callers {
			one.Callers = append(one.Callers, callerJSON{unlessEmpty(c.Caller), unlessEmpty(c.Role), latenciesJSON(c.Latencies), c.Input, c.Output})
		}
		all.Episodes = append(all.Episodes, one)
	}
	return view.JSON(w, all, view.Indent)
}

func unlessEmpty[T ~string](text T) *T {
	if text == "" {
		return nil
	}
	return &text
}
