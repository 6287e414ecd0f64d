package check

import "time"

// A Verdict is how one check came out.
type Verdict string

// The verdicts.
const (
	Passed  Verdict = "passed"
	Failed  Verdict = "failed"
	Skipped Verdict = "skipped"
)

// A Check is the result of one check.
type Check struct {
	Name   string  `json:"name"`
	Result Verdict `json:"result"`
	// Evidence is full sentences, which quote no answer.
	Evidence string `json:"evidence"`
	// Detectable is the share of answers above which a check that passed rules a fault out, with 95% confidence.
	Detectable *float64 `json:"detectable_share,omitzero"`
	// Blocked says that it was skipped, and that the run is no pass without it.
	Blocked bool `json:"blocked,omitzero"`
	// Figures holds the numbers behind the evidence.
	Figures map[string]float64 `json:"figures,omitzero"`
	// Examples are dropped, unless the user asked to save text. Run masks them.
	Examples []Example `json:"examples,omitzero"`
}

// An Example is an answer that shows a fault.
type Example struct {
	Expected string `json:"expected"`
	Got      string `json:"got"`
}

// A Result is all that a run found.
type Result struct {
	// Passed says that a check passed, and that none failed or was blocked.
	Passed      bool    `json:"passed"`
	Checks      []Check `json:"checks"`
	Interrupted bool    `json:"interrupted,omitzero"`
	// Lenient says that the user accepts a run that settles nothing.
	Lenient bool `json:"lenient,omitzero"`

	Target      Deployment  `json:"target"`
	Against     *Deployment `json:"against,omitzero"`
	Concurrency int         `json:"concurrency"`
	Spent       Spent       `json:"spent"`
	Started     time.Time   `json:"started"`
	Seconds     float64     `json:"duration_s"`
	Version     string      `json:"version"`
}

// A Deployment is a server and its model, fit to show and to store.
type Deployment struct {
	URL       string `json:"url"`
	Engine    string `json:"engine"`
	Model     string `json:"model"`
	Protocol  string `json:"protocol"`
	Greedy    bool   `json:"temperature_0"`
	Simulated bool   `json:"simulated"`
}

func (s *Server) describe() Deployment {
	return Deployment{
		URL: s.Target.URL(), Engine: s.Info.Title(), Model: s.Target.Secrets.Quote(s.Model),
		Protocol: s.Traits().Name, Greedy: s.Greedy, Simulated: s.Info.Simulated,
	}
}

// Named returns the names of the checks with a verdict.
func (r *Result) Named(verdict Verdict) (names []string) {
	for _, c := range r.Checks {
		if c.Result == verdict {
			names = append(names, c.Name)
		}
	}
	return names
}
