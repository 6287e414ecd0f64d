package client

import (
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

// count takes the server's latest counts, and estimates the input and output
// where it gave none. The length that was asked for is never a count.
func (x *exchange) count(req wire.Request, traits wire.Traits) {
	r, usage := &x.record, x.reply.Usage
	r.Input, r.Cached = serverCount(usage.Input), serverCount(usage.Cached)
	r.Output, r.Reasoning = serverCount(usage.Output), serverCount(usage.Reasoning)
	if x.client.HidesCache && r.Cached.N == 0 {
		r.Cached = meter.Count{}
	}
	if r.FirstEventTokens >= r.Output.N {
		r.FirstEventTokens = 0 // a count that never grew was not a running one
	}
	if r.Outcome != meter.OK && x.timeline.events == 0 {
		return
	}
	if !r.Input.Known() {
		r.Input = meter.Count{N: meter.EstimateTokens(req.Prompt), Source: meter.Estimate}
		for _, text := range req.More {
			r.Input.N += meter.EstimateTokens(text)
		}
	}
	if !r.Output.Known() && !traits.Embeds {
		r.Output = meter.Count{N: estimateOutput(r.Events(), x.timeline.size), Source: meter.Estimate}
	}
}

// outputSoFar is the server's count, or else an estimate.
func (x *exchange) outputSoFar() int {
	if n := x.reply.Usage.Output; n != nil {
		return *n
	}
	return x.timeline.size.Tokens()
}

func serverCount(n *int) meter.Count {
	if n == nil {
		return meter.Count{}
	}
	return meter.Count{N: *n, Source: meter.Server}
}

// estimateOutput trusts the events, which on most engines are a token each,
// unless they hold far too much text for that.
func estimateOutput(events int, size meter.TextSize) int {
	if byText := size.Tokens(); byText > 2*events {
		return byText
	}
	return events
}
