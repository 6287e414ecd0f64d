package report

import (
	"cmp"
	"fmt"
	"strings"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/run"
)

// An htmlLead is the top of the page, for someone who reads no further.
type htmlLead struct {
	Verdicts []Remark
	Headline string
	Details  []string
	// Problems are the findings that spoil the figures, which must not wait for a later section.
	Problems []Remark
	Cards    []Card
	// Stage counts from one. The cards are of it, and it is the one shown first.
	Stage   int
	Caption string
}

func newLead(result run.Result) htmlLead {
	if len(result.Stages) == 0 {
		return htmlLead{Headline: noStages}
	}
	at := leadStage(result)
	s := &result.Stages[at]
	lead := htmlLead{Stage: at + 1, Verdicts: htmlRemarks(verdicts(s)...), Cards: cards(s)}
	for _, f := range findings(s.Verdict) {
		if f.tone == bad {
			lead.Problems = append(lead.Problems, htmlRemarks(f)...)
		}
	}
	if len(result.Stages) > 1 {
		lead.Caption = fmt.Sprintf("These figures are of stage %d of %d: %s.", at+1, len(result.Stages), stageName(result, at))
	}
	if result.Sweep != nil {
		lead.Verdicts = htmlRemarks(append([]remark{sweepVerdict(result.Stages)}, sweepObjectives(result.Stages)...)...)
	}
	switch {
	case result.Capacity != nil:
		lead.Headline, lead.Details = capacityHeadline(result.Capacity, meter.Arrivals(result.Stages)), printable(result.Capacity.Message)
		lead.Cards = append(lead.Cards, costCards(result.Capacity, s.RatesEstimated)...)
	case s.Requests.OK == 0:
		lead.Headline, lead.Cards = "No request succeeded, so there is no speed to report.", nil
	case result.Sweep != nil:
		lead.Headline, lead.Details = sweepHeadline(result, at)
	default:
		lead.Headline, lead.Details = throughputSentence(s), printable(experience(s))
		for _, d := range s.Diagnosis {
			lead.Details = append(lead.Details, printable(d.Message)...)
		}
	}
	return lead
}

// leadStage is the stage that answers the run's question, or else the busiest that can be trusted.
func leadStage(result run.Result) int {
	switch {
	case result.Capacity != nil && result.Capacity.Stage != nil:
		return *result.Capacity.Stage
	case result.Capacity != nil:
		return len(result.Stages) - 1
	case result.Sweep != nil && len(result.Sweep.Knees) > 0:
		return result.Sweep.Knees[0]
	}
	best := 0
	for i := range result.Stages {
		s, b := &result.Stages[i], &result.Stages[best]
		rate, bestRate := throughputOf(s).value, throughputOf(b).value
		if s.Verdict.Trustworthy != b.Verdict.Trustworthy {
			if s.Verdict.Trustworthy {
				best = i
			}
		} else if rate != nil && (bestRate == nil || *rate > *bestRate) {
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
}

func throughputOf(s *meter.Summary) throughput {
	if s.BatchSize > 0 {
		return throughput{s.TextsPerSecond, "texts", false}
	}
	return throughput{s.OutputTokensPerSecond, "output tokens", s.RatesEstimated}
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
	return fmt.Sprintf("At %s, the server delivered %s.", loadPhrase(s), delivered)
}

func experience(s *meter.Summary) string {
	ttftKey, e2eKey := waits(s)
	ttft, e2e := s.Metrics[ttftKey], s.Metrics[e2eKey]
	if e2e == nil {
		return ""
	}
	text := "A typical answer "
	if ttft != nil {
		text += "began after " + timeWords(ttft.P50) + " and "
	}
	text += "was complete after " + timeWords(e2e.P50) + ". "
	if s.Requests.OK == s.Requests.Sent {
		return text + "Of " + plural(s.Requests.Sent, "request") + ", none failed."
	}
	return text + fmt.Sprintf("That is of the %s that succeeded, out of %s.", plural(s.Requests.OK, "request"), grouped(s.Requests.Sent))
}

func sweepHeadline(result run.Result, at int) (headline string, details []string) {
	s, sweep := &result.Stages[at], result.Sweep
	headline, details = throughputSentence(s), printable(experience(s))
	switch {
	case len(sweep.Knees) > 0 && throughputOf(s).value != nil:
		headline = fmt.Sprintf("The best balance of throughput and latency is at %s: %s.", loadPhrase(s), throughputOf(s))
		details = append(details, "That load is the knee: beyond it, each percent of throughput costs more than a percent of latency.")
		if len(sweep.Knees) > 1 {
			details = append(details, "Other lengths have knees of their own, which the table marks.")
		}
	case len(sweep.Knees) == 0 && variesLoad(sweep) && endedEarly(result.Stages):
		details = append(details, "The sweep ended early, so the knee is unknown.")
	case len(sweep.Knees) == 0 && variesLoad(sweep):
		details = append(details, "No knee lies between the lightest and the heaviest load that were tried.")
	case len(sweep.Fits) > 0 && sweep.Fits[0].TokensPerSecond != nil && sweep.Fits[0].Alone:
		headline, details = fitSentence(&sweep.Fits[0]), nil
	}
	return headline, details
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

func cards(s *meter.Summary) []Card {
	latency := func(label string, key meter.Key) Card {
		card := Card{Label: label, Value: undefined, Note: "not measured"}
		if d := s.Metrics[key]; d != nil {
			median, unit := scaledTime(d.P50)
			guessed := estimated(s, key)
			card.Value, card.Unit = marked(median, guessed), unit
			card.Note = "median" + separator + "p99\u00a0" + marked(timeWords(d.P99), guessed)
		}
		return card
	}
	rate := throughputOf(s)
	all := []Card{{
		"Throughput", optional(rate.value, rate.estimated), strings.TrimPrefix(rate.unit, "output ") + "/s",
		withUnit(optional(s.RequestsPerSecond, false), "requests/s"),
	}}
	ttft, e2e := waits(s)
	if streamed(s) {
		all = append(all, latency("Time to first token", ttft), latency("Time per token", meter.TPOT))
	}
	all = append(all, latency("Whole answer", e2e))
	if a := s.Objectives; a != nil && a.ShareMet != nil {
		all = append(all, Card{"Met the objectives", percent(*a.ShareMet), "", shareNeeded(a)})
	}
	return all
}

func costCards(c *meter.Capacity, guessed bool) []Card {
	if cmp.Or(c.CostPerMillionOutput, c.CostPerMillionTokens) == nil {
		return nil
	}
	return []Card{{"Cost per million", optional(c.CostPerMillionOutput, guessed), "", "output tokens" + separator + optional(c.CostPerMillionTokens, guessed) + " with input"}}
}
