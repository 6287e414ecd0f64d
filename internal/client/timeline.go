package client

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

const (
	// MaxEvents bounds the output events of one answer.
	MaxEvents = 1 << 20
	// Room for more events than this is made only when they come.
	usualEvents = 256
	// A read is late when its oldest bytes may have waited this long.
	lateRead = time.Millisecond
)

// A timeline gathers the events of one response. Every timing of the request
// comes from it.
type timeline struct {
	started            time.Time
	keepText, keepSaid bool
	expected           int // events, to size gaps once
	// echo is the prompt, while the first text may yet open with it.
	echo string
	// arrival is that of the bytes being decoded.
	arrival transport.Arrival

	events           int // those with output
	first, last      transport.Arrival
	firstAnswer      *meter.Micros
	gaps             []meter.Micros
	firstEventTokens int
	reasoning, tool  bool
	size             meter.TextSize
	text, said       strings.Builder

	// The latest event had output, and nothing newer has shared its read.
	lastIsNewest bool
	doubt        meter.Doubt
	userspace    bool
}

// offset returns an arrival's time since the start.
func (t *timeline) offset(a transport.Arrival) meter.Micros {
	return max(0, meter.ToMicros(a.At.Sub(t.started)))
}

// supersede notes that newer bytes than the last output are being decoded. A kernel
// stamp is exact for the newest bytes of its read, and only for those.
func (t *timeline) supersede() {
	if t.arrival.At.Before(t.last.At) {
		t.arrival.At = t.last.At // packets can be reordered, and clocks set
	}
	if t.lastIsNewest && t.arrival.At.Equal(t.last.At) {
		t.doubtLastOutput()
	}
	t.lastIsNewest = false
}

// add returns the delta without any echo of the prompt.
func (t *timeline) add(delta wire.Delta, reply *wire.Reply) wire.Delta {
	t.supersede()
	if t.echo != "" && delta.Text != "" {
		delta.Text, t.echo = strings.TrimPrefix(delta.Text, t.echo), ""
	}
	if !delta.IsOutput() {
		return delta
	}

	now := t.offset(t.arrival)
	if t.events == 0 {
		t.first, t.gaps = t.arrival, slices.Grow(t.gaps, t.expected)
		if reply.Usage.Output != nil {
			t.firstEventTokens = *reply.Usage.Output
			if hidden := reply.Usage.Reasoning; hidden != nil && delta.Reasoning == "" {
				t.firstEventTokens = max(t.firstEventTokens-*hidden, 0) // they came before the event
			}
		}
	} else {
		t.gaps = append(t.gaps, now-t.offset(t.last))
	}
	if t.firstAnswer == nil && delta.IsAnswer() {
		t.firstAnswer = new(now)
	}
	t.events++
	t.last, t.doubt.LastOutput = t.arrival, 0
	if t.arrival.Kernel {
		t.lastIsNewest = true
	} else {
		t.userspace = true
		t.doubtLastOutput()
	}

	if t.keepSaid {
		t.said.WriteString(delta.Text)
	}
	t.reasoning, t.tool = t.reasoning || delta.Reasoning != "", t.tool || delta.ToolCall != ""
	for _, text := range [...]string{delta.Reasoning, delta.Text, delta.ToolCall} {
		t.size.Add(text)
		if t.keepText {
			t.text.WriteString(text)
		}
	}
	return delta
}

func (t *timeline) doubtLastOutput() {
	t.doubt.LastOutput = meter.ToMicros(t.last.Doubt)
	if t.events == 1 {
		t.doubt.FirstOutput = t.doubt.LastOutput
	}
	if t.last.Doubt >= lateRead {
		t.doubt.LateEvents++
	}
}

func (t *timeline) checkLimits() error {
	switch {
	case t.events > MaxEvents:
		return &wire.MalformedError{Problem: fmt.Sprintf("the answer has more than the limit of %d events", MaxEvents)}
	case max(t.text.Len(), t.said.Len()) > wire.MaxBodySize:
		return &wire.MalformedError{Problem: fmt.Sprintf("the answer is larger than the limit of %d MiB", wire.MaxBodySize>>20)}
	}
	return nil
}

// end returns when the last bytes of a finished response came.
func (t *timeline) end() meter.Micros {
	if !t.arrival.Kernel {
		t.userspace = true
		t.doubt.End = meter.ToMicros(t.arrival.Doubt)
	}
	return t.offset(t.arrival)
}

func (t *timeline) writeTo(r *meter.Record) {
	switch {
	case t.events == 0 && r.Outcome != meter.OK:
	case t.userspace:
		r.Timing = meter.UserspaceTiming
	default:
		r.Timing = meter.KernelTiming
	}
	r.Doubt, r.CalledTool = t.doubt, t.tool
	if !r.Streamed || t.events == 0 {
		return
	}
	r.FirstOutput, r.FirstAnswer, r.Gaps = new(t.offset(t.first)), t.firstAnswer, t.gaps
	r.ReasoningStreamed = t.reasoning
	r.FirstEventTokens = t.firstEventTokens
}
