package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
)

// An htmlLead is the top of the page, for someone who reads no further.
type htmlLead struct {
	Verdicts []Remark
	Headline string
	Details  []string
	// Problems are the findings that spoil the figures, which must not wait for a later section.
	Problems []Remark
	Cards    []LeadCard
	// Stage counts from one. The cards are of it, and it is the one shown first.
	Stage   int
	Caption string
}

func newLead(result runfolder.Result) htmlLead {
	if len(result.Stages) == 0 {
		return htmlLead{Headline: noStages}
	}
	if nothingMeasured(&result.Stages[0]) {
		return htmlLead{Stage: 1, Headline: notMeasured, Verdicts: htmlRemarks(remark{bad, "✗", "Nothing was measured"})}
	}
	at := leadStage(result)
	s := &result.Stages[at]
	lead := htmlLead{Stage: at + 1, Verdicts: htmlRemarks(verdicts(s)...), Cards: cards(s)}
	problems := findings(s.Verdict)
	if result.Sweep != nil {
		lead.Verdicts = htmlRemarks(append(sweepVerdicts(result.Stages), sweepObjectives(result.Stages)...)...)
		problems = stageRemarks(result.Stages, 0)
	}
	lead.Problems = htmlRemarks(slices.DeleteFunc(problems, func(r remark) bool { return r.tone != bad })...)
	switch {
	case result.Capacity != nil:
		lead.Headline, lead.Details = capacityHeadline(result.Capacity, meter.Arrivals(result.Stages)), printable(result.Capacity.Message)
		lead.Cards = append(lead.Cards, costCards(result.Capacity, s.RatesEstimated)...)
	case s.Requests.OK == 0 && !s.Overloaded():
		lead.Headline, lead.Cards = "No request succeeded, so there is no speed to report.", nil
	case result.Sweep != nil:
		lead.Headline, lead.Details = sweepHeadline(result, at)
	default:
		lead.Headline, lead.Details = throughputSentence(s), printable(experience(s), outcomes(result.Stages))
		for _, d := range s.Diagnosis {
			lead.Details = append(lead.Details, printable(d.Message)...)
		}
	}
	lead.Caption = caption(result, at, lead.Cards)
	return lead
}

func caption(result runfolder.Result, at int, cards []LeadCard) string {
	var sentences []string
	if len(result.Stages) > 1 {
		sentences = append(sentences, fmt.Sprintf("These figures are of stage %d of %d: %s.", at+1, len(result.Stages), stageName(result, at)))
	}
	if slices.ContainsFunc(cards, func(c LeadCard) bool { return c.Interval != "" }) {
		sentences = append(sentences, intervalLegend+".")
	}
	if slices.ContainsFunc(cards, func(c LeadCard) bool { return strings.HasPrefix(c.Value, atLeastMark) }) {
		sentences = append(sentences, boundLegend+".")
	}
	return strings.Join(sentences, " ")
}

// leadStage is the stage that answers the run's question, or else the busiest whose latencies can be trusted.
func leadStage(result runfolder.Result) int {
	switch {
	case result.Capacity != nil && result.Capacity.Stage != nil:
		return *result.Capacity.Stage
	case result.Capacity != nil:
		return len(result.Stages) - 1
	case result.Sweep != nil && len(result.Sweep.Knees) > 0:
		return result.Sweep.Knees[0]
	}
	standing := func(s *meter.Summary) int {
		switch {
		case !s.Verdict.Trustworthy:
			return 0
		case s.Overloaded():
			return 1
		}
		return 2
	}
	rate := func(s *meter.Summary) float64 { return *cmp.Or(throughputOf(s).value, new(-1.0)) }
	best := 0
	for i := range result.Stages {
		if s, b := &result.Stages[i], &result.Stages[best]; cmp.Or(cmp.Compare(standing(s), standing(b)), cmp.Compare(rate(s), rate(b))) > 0 {
			best = i
		}
	}
	return best
}

func sweepObjectives(stages []meter.Summary) []remark {
	var met int
	for i := range stages {
		if stages[i].Objectives == nil {
			return nil
		}
		if stages[i].Objectives.Met {
			met++
		}
	}
	text := fmt.Sprintf("Objectives met in %d of %s", met, plural(len(stages), "stage"))
	if met < len(stages) {
		return []remark{{bad, "✗", text}}
	}
	return []remark{{good, "✓", text}}
}

// A throughput is the one rate that best says how much work a stage did.
type throughput struct {
	value     *float64
	unit      string
	estimated bool
	interval  string
}

func throughputOf(s *meter.Summary) throughput {
	if s.BatchSize > 0 {
		return throughput{s.TextsPerSecond, "texts", false, interval(s, "requests_per_s", float64(s.BatchSize))}
	}
	return throughput{s.OutputTokensPerSecond, "output tokens", s.RatesEstimated, interval(s, "output_tokens_per_s", 1)}
}

func (t throughput) figure() string { return optional(t.value, t.estimated) }

func (t throughput) String() string { return t.figure() + " " + t.unit + " a second" }

// loadPhrase is askedLoad for a sentence.
func loadPhrase(s *meter.Summary) string {
	switch asked, arrivals := s.Load.Asked, meter.Arrivals([]meter.Summary{*s}); {
	case asked.Rate != nil:
		return loadWords(meter.ByRate, brief(*asked.Rate), arrivals)
	case asked.Concurrency != nil:
		return loadWords(meter.ByConcurrency, grouped(*asked.Concurrency), arrivals)
	}
	return "the trace's own pace"
}

func loadWords(unit, amount, arrivals string) string {
	noun := " " + arrivals
	if amount == "1" {
		noun = strings.TrimSuffix(noun, "s")
	}
	if unit == meter.ByRate {
		return amount + noun + " a second"
	}
	return amount + noun + " at a time"
}

func throughputSentence(s *meter.Summary) string {
	delivered := throughputOf(s)
	if delivered.value == nil {
		return fmt.Sprintf("At %s, the server answered %s.", loadPhrase(s), plural(s.Requests.OK, "request"))
	}
	if s.Overloaded() {
		return fmt.Sprintf("At %s, the server is overloaded: it delivered %s, and its queue kept growing.", loadPhrase(s), delivered)
	}
	return fmt.Sprintf("At %s, the server delivered %s.", loadPhrase(s), delivered)
}

func experience(s *meter.Summary) string {
	ttftKey, e2eKey := waits(s)
	ttft, e2e := s.Metrics[ttftKey], s.Metrics[e2eKey]
	after := "after "
	if s.Overloaded() {
		after += "at least "
	}
	var parts []string
	if ttft != nil {
		parts = append(parts, "began "+after+timeWords(ttft.P50))
	}
	if e2e != nil {
		parts = append(parts, "was complete "+after+timeWords(e2e.P50))
	}
	if len(parts) == 0 {
		return noneFinished
	}
	return "A typical answer " + strings.Join(parts, " and ") + "."
}

// outcomes counts the requests of every stage, since the one that leads is among the best.
func outcomes(stages []meter.Summary) string {
	var all meter.Requests
	for i := range stages {
		r := &stages[i].Requests
		all.Sent, all.Failed, all.CutOff = all.Sent+r.Sent, all.Failed+r.Failed, all.CutOff+r.CutOff
	}
	text := "Of " + plural(all.Sent, "request")
	if len(stages) > 1 {
		text += " in all " + plural(len(stages), "stage")
	}
	if all.Failed+all.CutOff == 0 {
		return text + ", none failed."
	}
	if all.CutOff > 0 {
		text += ", with " + grouped(all.CutOff) + " cut off"
	}
	return text + ", " + grouped(all.Failed) + " failed. The times of whole answers are of those that succeeded."
}

func sweepHeadline(result runfolder.Result, at int) (headline string, details []string) {
	s, sweep := &result.Stages[at], result.Sweep
	headline, details = throughputSentence(s), printable(experience(s))
	switch {
	case len(sweep.Knees) > 0 && throughputOf(s).value != nil:
		headline = fmt.Sprintf("The best balance of throughput and latency is at %s: %s.", loadPhrase(s), throughputOf(s))
		details = append(details, "That load is the knee: beyond it, each percent of throughput costs more than a percent of latency.")
		if len(sweep.Knees) > 1 {
			details = append(details, "Other lengths have knees of their own, which the table marks.")
		}
	case !variesLoad(sweep) && len(sweep.Fits) > 0 && sweep.Fits[0].TokensPerSecond != nil && sweep.Fits[0].Alone:
		headline, details = fitSentence(&sweep.Fits[0]), nil
	}
	for _, reason := range whyNoKnee(result) {
		details = append(details, "No knee was found: "+reason+".")
	}
	return headline, append(details, outcomes(result.Stages))
}

func fitSentence(fit *meter.PrefillFit) string {
	if fit.TokensPerSecond == nil || fit.Overhead == nil {
		return "TTFT does not rise with the input along a line, so it gives no prefill speed."
	}
	return fmt.Sprintf("The server reads prompts at %s tokens a second, with a fixed overhead of %s.", figure(*fit.TokensPerSecond), timeWords(*fit.Overhead))
}

func capacityHeadline(c *meter.Capacity, arrivals string) string {
	switch {
	case c.Low == nil && c.Result == meter.LightestFails:
		return "The server misses its objectives even at the lightest load that was tried."
	case c.Low == nil:
		return "The search ended before it found a load that meets the objectives."
	case c.High == nil || c.Result == meter.ClientLimit:
		return "The server meets its objectives at " + loadWords(c.Unit, brief(*c.Low), arrivals) + ". Its limit was not found."
	}
	text := "The server's capacity is between " + brief(*c.Low) + " and " + loadWords(c.Unit, brief(*c.High), arrivals)
	if c.Result != meter.Found {
		text += ", unconfirmed"
	}
	return text + "."
}

func cards(s *meter.Summary) []LeadCard {
	latency := func(label string, key meter.Key) LeadCard {
		d := s.Metrics[key]
		if d == nil {
			return LeadCard{Card: Card{Label: label, Value: undefined, Note: "not measured"}}
		}
		mark := func(number string) string { return bounded(s, key, marked(number, estimated(s, key))) }
		median, unit := scaledTime(d.P50)
		scale := 1.0
		if unit == "s" {
			scale = 1e-3
		}
		return LeadCard{Card{label, mark(median), unit, "median" + separator + "p99\u00a0" + mark(timeWords(d.P99))}, latencyInterval(s, key, p50(), scale)}
	}
	rate, requests := throughputOf(s), withUnit(optional(s.RequestsPerSecond, false), "requests/s")
	if span := interval(s, "requests_per_s", 1); span != "" {
		requests += " (" + strings.ReplaceAll(span, " ", "\u00a0") + ")"
	}
	all := []LeadCard{{Card{"Throughput", rate.figure(), strings.TrimPrefix(rate.unit, "output ") + "/s", requests}, rate.interval}}
	ttft, e2e := waits(s)
	if streamed(s) {
		all = append(all, latency("Time to first token", ttft), latency("Time per token", meter.TPOT))
	}
	all = append(all, latency("Whole answer", e2e))
	if a := s.Objectives; a != nil && a.ShareMet != nil {
		all = append(all, LeadCard{Card: Card{"Met the objectives", percent(*a.ShareMet), "", shareNeeded(a)}})
	}
	return all
}

func costCards(c *meter.Capacity, guessed bool) []LeadCard {
	if cmp.Or(c.CostPerMillionOutput, c.CostPerMillionTokens) == nil {
		return nil
	}
	note := "output tokens" + separator + optional(c.CostPerMillionTokens, guessed) + " with input"
	return []LeadCard{{Card: Card{"Cost per million", optional(c.CostPerMillionOutput, guessed), "", note}}}
}
