package meter

import (
	"cmp"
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
	for i := range stages {
		if p := stages[i].Probe; p != nil && !p.Passed && (c.High == nil || p.Load < *c.High) {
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
	c.conclude(passes > 1)
	return c
}

func (c *Capacity) price(s *Summary, costPerHour float64) {
	const million, secondsPerHour = 1e6, 3600
	if c.OutputTokensPerSecond = s.OutputTokensPerSecond; costPerHour == 0 {
		return
	}
	output := valueOf(s.OutputTokensPerSecond)
	c.CostPerMillionOutput = ratio(costPerHour*million, secondsPerHour*output)
	if s.InputTokensPerSecond != nil {
		c.CostPerMillionTokens = ratio(costPerHour*million, secondsPerHour*(output+*s.InputTokensPerSecond))
	}
}

func (c *Capacity) conclude(confirmed bool) {
	load := func(n *float64) string {
		if c.Unit == ByConcurrency {
			return "a concurrency of " + strconv.FormatFloat(*n, 'f', 0, 64)
		}
		return strconv.FormatFloat(*n, 'f', -1, 64) + " requests a second"
	}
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
