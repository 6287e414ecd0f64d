package meter

import (
	"cmp"
	"slices"
	"strconv"
)

// A Search says what a run that looks for a server's capacity varies.
type Search struct {
	Unit        string  `json:"unit"` // rate or concurrency
	CostPerHour float64 `json:"cost_per_hour,omitzero"`
}

// The units of a Search.
const (
	ByRate        = "rate"
	ByConcurrency = "concurrency"
)

// A Probe is how a stage of a Search came out.
type Probe struct {
	Load   float64 `json:"load"`
	Passed bool    `json:"passed"`
	// Limit is what failed it: an objective as it is written, or queue, failures or client.
	Limit string `json:"limit,omitzero"`
	// Pressure is the tightest objective's measure as a share of its limit, at the share of
	// requests that must meet it.
	Pressure *float64 `json:"pressure"`
	// Figure is that measure itself, in the unit of Metric. Where an objective failed the probe,
	// it is the figure that did.
	Figure *float64 `json:"figure"`
	Metric Key      `json:"metric,omitzero"`
}

// A Capacity is the result of a Search.
type Capacity struct {
	Unit string `json:"unit"`
	// Low is the highest load that passed, and High the lowest that failed.
	Low  *float64 `json:"low"`
	High *float64 `json:"high"`
	// Result is found, unconfirmed, lightest_fails, client_limit or not_reached.
	Result string `json:"result"`
	// Binds is the Limit of the probe at High.
	Binds   string `json:"binds,omitzero"`
	Message string `json:"message"`

	// The rest is of the probe at Low, which Stage indexes.
	Stage                 *int     `json:"stage"`
	OutputTokensPerSecond *float64 `json:"output_tokens_per_s"`
	CostPerMillionOutput  *float64 `json:"cost_per_million_output_tokens"`
	CostPerMillionTokens  *float64 `json:"cost_per_million_tokens"`
}

// The results of a Search.
const (
	Found         = "found"
	Unconfirmed   = "unconfirmed"
	LightestFails = "lightest_fails"
	ClientLimit   = "client_limit"
	NotReached    = "not_reached"
)

// NewCapacity says what the probes so far have shown.
func NewCapacity(search Search, stages []Summary) *Capacity {
	c := &Capacity{Unit: search.Unit}
	down, cutShort := WentDown(stages), len(stages) > 0 && stages[len(stages)-1].cutShort()
	for i := range stages {
		if p := stages[i].Probe; p != nil && !p.Passed && (!down || p.Limit != limitFailures) && (c.High == nil || p.Load < *c.High) {
			c.High, c.Binds = &p.Load, p.Limit
		}
	}
	passes := 0
	for i := range stages {
		p := stages[i].Probe
		switch {
		case p == nil, !p.Passed, c.High != nil && p.Load >= *c.High, p.Load < valueOf(c.Low):
			continue
		case p.Load > valueOf(c.Low):
			passes = 0
		}
		c.Low, c.Stage, passes = &p.Load, &i, passes+1
	}
	if c.Stage != nil {
		c.price(&stages[*c.Stage], search.CostPerHour)
	}
	load := describer(search.Unit, stages)
	switch {
	case down:
		c.leaveOpen(load, "The server stopped serving during the search, so its capacity is unknown: see its log.")
	case cutShort && (c.Low == nil) != (c.High == nil):
		c.leaveOpen(load, "The search was cut short, so the capacity is unknown.")
	case c.Low == nil && c.Binds == limitFailures && stages[len(stages)-1].Requests.CutOff > stages[len(stages)-1].Requests.Failed:
		c.leaveOpen(load, "Requests outlast the probes, so the capacity is unknown: raise -d or --grace.")
	default:
		c.conclude(load, passes > 1)
	}
	return c
}

// WentDown reports whether a search's server has stopped serving at any load: it served nothing
// in the last two probes, or in the last at a load that it had passed.
func WentDown(probes []Summary) bool {
	dead := func(s *Summary) bool {
		return s.Probe != nil && s.Requests.OK == 0 && 2*s.Requests.Failed > s.Requests.Sent
	}
	n := len(probes)
	if n < 2 || !dead(&probes[n-1]) {
		return false
	}
	return dead(&probes[n-2]) || slices.ContainsFunc(probes, func(s Summary) bool {
		return s.Probe != nil && s.Probe.Passed && s.Probe.Load >= probes[n-1].Probe.Load
	})
}

// Arrivals names what the stages' rates count: requests, or conversations if any has several turns.
func Arrivals(stages []Summary) string {
	if slices.ContainsFunc(stages, func(s Summary) bool { return s.Turns != nil }) {
		return "conversations"
	}
	return "requests"
}

// leaveOpen ends a search that could not go on.
func (c *Capacity) leaveOpen(load func(*float64) string, reason string) {
	c.Result, c.Message = Unconfirmed, reason
	if c.Low != nil {
		c.Message += " The most that passed was " + load(c.Low) + "."
	}
}

// describer returns a function that puts a load into words.
func describer(unit string, stages []Summary) func(*float64) string {
	return func(load *float64) string {
		if unit == ByConcurrency {
			return "a concurrency of " + strconv.FormatFloat(*load, 'f', 0, 64)
		}
		return strconv.FormatFloat(*load, 'f', -1, 64) + " " + Arrivals(stages) + " a second"
	}
}

func (c *Capacity) price(s *Summary, costPerHour float64) {
	const million, secondsPerHour = 1e6, 3600
	c.OutputTokensPerSecond = s.OutputTokensPerSecond
	if costPerHour == 0 {
		return
	}
	output := valueOf(s.OutputTokensPerSecond)
	c.CostPerMillionOutput = ratio(costPerHour*million, secondsPerHour*output)
	if s.InputTokensPerSecond != nil {
		c.CostPerMillionTokens = ratio(costPerHour*million, secondsPerHour*(output+*s.InputTokensPerSecond))
	}
}

func (c *Capacity) conclude(load func(*float64) string, confirmed bool) {
	failure := map[string]string{limitQueue: "a queue builds up", limitFailures: "requests fail or go unanswered"}[c.Binds]
	failure = cmp.Or(failure, "it misses "+c.Binds)
	switch {
	case c.Low == nil && c.High == nil:
		c.Result, c.Message = Unconfirmed, "The search ended before any probe did."
	case c.Binds == limitClient:
		c.Result, c.Message = ClientLimit, "At "+load(c.High)+" tokenmeter was the limit, and not the server: give it more cores, or an idle machine."
		if c.Low != nil {
			c.Message = "The server takes at least " + load(c.Low) + ". " + c.Message
		}
	case c.Low == nil:
		c.Result, c.Message = LightestFails, "Even at the lightest load tried, "+load(c.High)+", "+failure+
			". Loosen the objectives, or shorten the requests."
	case c.High == nil:
		c.Result, c.Message = NotReached, "The server takes at least "+load(c.Low)+", the most that was tried. Raise --max or --max-probes."
	default:
		c.Result, c.Message = Found, "The server takes "+load(c.Low)+". At "+load(c.High)+", "+failure+"."
		if wide := 1.15; *c.High > wide**c.Low && (c.Unit == ByRate || *c.High > *c.Low+1) {
			c.Message += " More probes (--max-probes) would narrow that range."
		}
		if !confirmed {
			c.Result, c.Message = Unconfirmed, c.Message+" That was not confirmed by a second probe."
		}
	}
}
