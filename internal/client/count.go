package client

import (
	"unicode/utf8"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

// A textSize is enough to estimate the tokens of a text that is not kept.
type textSize struct {
	narrow int // bytes of alphabetic scripts
	wide   int // characters of scripts that take about a token each
}

func (s *textSize) add(text string) {
	const firstWideRune = 0x2E80
	for _, r := range text {
		if r >= firstWideRune {
			s.wide++
		} else {
			s.narrow += utf8.RuneLen(r)
		}
	}
}

func (s textSize) tokens() int {
	const bytesPerToken = 4
	return s.wide + (s.narrow+bytesPerToken-1)/bytesPerToken
}

// count takes the server's latest counts, and estimates the input and output
// where it gave none. The length that was asked for is never a count.
func (x *exchange) count(req wire.Request) {
	r, usage := &x.record, x.reply.Usage
	r.Input, r.Cached = serverCount(usage.Input), serverCount(usage.Cached)
	r.Output, r.Reasoning = serverCount(usage.Output), serverCount(usage.Reasoning)
	if r.FirstEventTokens >= r.Output.N {
		r.FirstEventTokens = 0 // a count that never grew was not a running one
	}
	if r.Outcome != meter.OK && x.timeline.events == 0 {
		return
	}
	if !r.Input.Known() {
		var prompt textSize
		prompt.add(req.Prompt)
		r.Input = meter.Count{N: prompt.tokens(), Source: meter.Estimate}
	}
	if !r.Output.Known() {
		r.Output = meter.Count{N: estimateOutput(r.Events(), x.timeline.size), Source: meter.Estimate}
	}
}

func serverCount(n *int) meter.Count {
	if n == nil {
		return meter.Count{}
	}
	return meter.Count{N: *n, Source: meter.Server}
}

// estimateOutput trusts the events, which on most engines are a token each,
// unless they hold far too much text for that.
func estimateOutput(events int, size textSize) int {
	if byText := size.tokens(); byText > 2*events {
		return byText
	}
	return events
}
