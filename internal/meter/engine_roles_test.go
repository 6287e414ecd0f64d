package meter

import (
	"testing"

	"tokenmeter/internal/enginemetrics"
)

func TestARequestIsCountedAtOneOfTheServersThatItPasses(t *testing.T) {
	request := counting(enginemetrics.Requests, 1)
	for name, test := range map[string]struct {
		set   func(*run)
		roles []string
	}{
		"a front end and a worker": {func(r *run) {
			r.scrape(func(r *enginemetrics.Reading, _ int) { r.Role = enginemetrics.Front }).scrape()
		}, []string{"front", ""}},
		"a server that only prefills, and does not say so": {func(r *run) {
			r.scrape(request, counting(enginemetrics.OutputTokens, 1)).scrape(request)
		}, []string{"prefill", "decode"}},
		"replicas": {func(r *run) {
			half := []trait{request, counting(enginemetrics.OutputTokens, 50), counting(enginemetrics.InputTokens, 100)}
			r.scrape(half...).scrape(half...)
		}, []string{"", ""}},
	} {
		r := steadyRun()
		test.set(r)
		view := r.summary().Engine
		same(t, name, []string{view.Models[0].Role, view.Models[1].Role}, test.roles)
		same(t, name, []float64{*view.Tokens.EngineInput, *view.Tokens.EngineOutput}, []float64{view.Tokens.OurInput, view.Tokens.OurOutput})
	}
}

func TestFiguresAreWithheldOnceCountersBeginAgain(t *testing.T) {
	for name, spoil := range map[string]func([]Observation){
		"in the window":               func(o []Observation) { o[7].Restarted = true },
		"at the baseline":             func(o []Observation) { o[0].Restarted = true },
		"on a page that was not read": func(o []Observation) { o[7].State, o[7].Restarted = enginemetrics.Unreadable, true },
	} {
		r := steadyRun().scrape()
		spoil(r.scrapes)
		if view := r.summary().Engine; len(view.Models) > 0 || view.Tokens != nil || !view.Sources[0].Restarted {
			t.Errorf("%s: got %+v", name, view)
		}
	}
}

func TestAPageThatLagsIsNotHeldToOurCount(t *testing.T) {
	r := steadyRun().scrape(counting(enginemetrics.OutputTokens, 200))
	for i := range r.scrapes {
		r.scrapes[i].Delayed = true
	}
	same(t, "the token check", r.summary().Engine.Tokens, nil)
}
