package ui

import (
	"math"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/proxy/ledger"
	"tokenmeter/internal/proxy/ledger/printer"
	"tokenmeter/internal/view"
)

// namedStacks is how many groups have a colour of their own. The next colour, grey, is the rest's.
const namedStacks = view.Grey

// usageCharts lays a ledger's groups out over time.
type usageCharts struct {
	periods int
	// period and stack give a group's place by its labels.
	period, stack map[string]int
	names         []string
}

// newUsageCharts takes the groups that the bars are split by, the busiest first.
func newUsageCharts(q usageQuestion, ranking ledger.Usage) usageCharts {
	c := usageCharts{periods: len(q.starts), period: map[string]int{}, stack: map[string]int{}}
	for i, start := range q.starts {
		c.period[q.step.Period(start)] = i
	}
	for i, group := range ranking.Groups {
		c.stack[group.Labels[0]] = min(i, namedStacks)
		if i < namedStacks {
			c.names = append(c.names, printer.Label(group.Labels[0]))
		}
	}
	if rest := len(ranking.Groups) - namedStacks; rest > 0 {
		c.names = append(c.names, view.Plural(rest, "other"))
	}
	return c
}

func (c usageCharts) all(periods, stacked ledger.Usage) []view.Chart {
	total := periods.Total
	charts := []view.Chart{
		c.bars("Requests", "", stacked, func(t *ledger.Totals) *float64 { return new(float64(t.Requests)) }),
		c.bars("Output", unitOf("tokens", total.Output.Estimated), stacked, func(t *ledger.Totals) *float64 { return tokensOf(t.Output) }),
		c.bars("Input", unitOf("tokens", total.Input.Estimated), stacked, func(t *ledger.Totals) *float64 { return tokensOf(t.Input) }),
		c.quantiles("Time to first token", "ms", periods, func(t *ledger.Totals) *meter.Distribution { return t.TTFT }),
		c.quantiles("Time per token", unitOf("ms", total.TPOTEstimated), periods, func(t *ledger.Totals) *meter.Distribution { return t.TPOT }),
	}
	if periods.Query.Prices == nil {
		return append(charts, c.quantiles("End to end", "ms", periods, func(t *ledger.Totals) *meter.Distribution { return t.E2E }))
	}
	return append(charts, c.bars("Cost", unitOf("as priced", total.CostEstimated), stacked, func(t *ledger.Totals) *float64 { return t.Cost }))
}

func unitOf(unit string, estimated bool) string {
	if estimated {
		return unit + ", partly estimated"
	}
	return unit
}

func tokensOf(sum ledger.Sum) *float64 {
	if sum.Requests == 0 {
		return nil
	}
	return new(float64(sum.Tokens))
}

func (c usageCharts) bars(title, unit string, stacked ledger.Usage, of func(*ledger.Totals) *float64) view.Chart {
	chart := view.Chart{Title: title, Unit: unit, Lines: []view.Line{}}
	for i, name := range c.names {
		chart.Lines = append(chart.Lines, view.Line{Name: name, Color: i, Shape: view.Bars, Values: view.Gaps(c.periods)})
	}
	for _, group := range stacked.Groups {
		// A request from a clock that is ahead of ours has no period.
		at, inRange := c.period[group.Labels[0]]
		if value := of(&group.Totals); inRange && value != nil {
			values := chart.Lines[c.stack[group.Labels[1]]].Values
			if math.IsNaN(values[at]) {
				values[at] = 0
			}
			values[at] += *value
		}
	}
	return chart
}

func (c usageCharts) quantiles(title, unit string, periods ledger.Usage, of func(*ledger.Totals) *meter.Distribution) view.Chart {
	p50, p99 := view.Gaps(c.periods), view.Gaps(c.periods)
	for _, group := range periods.Groups {
		at, inRange := c.period[group.Labels[0]]
		if d := of(&group.Totals); inRange && d != nil {
			p50[at], p99[at] = d.P50, d.P99
		}
	}
	return quantileChart(title, unit, p50, p99)
}

func quantileChart(title, unit string, p50, p99 view.Values) view.Chart {
	return view.Chart{Title: title, Unit: unit, Lines: []view.Line{
		{Name: "p50", Color: view.Teal, Shape: view.Solid, Values: p50},
		{Name: "p99", Color: view.Violet, Shape: view.Dashed, Values: p99},
	}}
}
