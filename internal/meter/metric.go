package meter

import "slices"

// A Key names a metric in JSON, CSV and the docs.
type Key string

// The metrics that have a distribution.
const (
	TTFT            Key = "ttft_ms"
	FirstAnswer     Key = "first_answer_ms"
	TPOT            Key = "tpot_ms"
	ITL             Key = "itl_ms"
	Stall           Key = "stall_ms"
	E2E             Key = "e2e_ms"
	ConnectTime     Key = "connect_ms"
	WaitTime        Key = "wait_ms"
	WaitCap         Key = "wait_cap_ms"
	WaitConnect     Key = "wait_connect_ms"
	WaitLate        Key = "wait_late_ms"
	TTFTFromDue     Key = "ttft_from_due_ms"
	E2EFromDue      Key = "e2e_from_due_ms"
	InputTokens     Key = "input_tokens"
	CachedTokens    Key = "cached_tokens"
	OutputTokens    Key = "output_tokens"
	ReasoningTokens Key = "reasoning_tokens"
	PrefillSpeed    Key = "prefill_tokens_per_s"
	DecodeSpeed     Key = "decode_tokens_per_s"
	E2ESpeed        Key = "e2e_tokens_per_s"
	ServerLoad      Key = "server_load_ms"
	ServerQueue     Key = "server_queue_ms"
	ServerPrefill   Key = "server_prefill_ms"
	ServerDecode    Key = "server_decode_ms"
)

// A Unit is what a metric counts.
type Unit string

// The units. Fewer milliseconds are better, and more tokens a second.
const (
	Milliseconds    Unit = "ms"
	Tokens          Unit = "tokens"
	TokensPerSecond Unit = "tokens/s"
)

// A Metric is one row of the table that feeds reports, objectives and the docs.
type Metric struct {
	Key     Key
	Label   string
	Unit    Unit
	Formula string
	// Of is nil for a metric that is pooled over events, not taken per request.
	Of func(*Sample) Value
}

// HasSource reports whether the metric's values say where they came from.
func (m Metric) HasSource() bool { return m.Unit != Milliseconds }

// A Value is a metric of one request. Its zero value is undefined.
type Value struct {
	Defined bool
	Number  float64
	Source  Source
}

// Metrics returns the table, in the order of reports.
func Metrics() []Metric {
	return []Metric{
		{TTFT, "TTFT", Milliseconds, "start to first output", (*Sample).ttft},
		{FirstAnswer, "First answer", Milliseconds, "start to first output that is not reasoning",
			func(s *Sample) Value { return milliseconds(s.firstOutput, s.reasoningSpan) }},
		{TPOT, "TPOT", Milliseconds, "time from the first output to the last token / tokens made in it", (*Sample).tpot},
		{ITL, "ITL", Milliseconds, "every gap between output events, pooled", nil},
		{Stall, "Stall", Milliseconds, "a request's longest gap between output events",
			func(s *Sample) Value { return milliseconds(s.longestGap) }},
		{E2E, "End to end", Milliseconds, "start to the clean end", (*Sample).e2e},
		{ConnectTime, "Connect", Milliseconds, "opening a new connection, TLS included",
			func(s *Sample) Value { return milliseconds(s.connect) }},
		{WaitTime, "Wait", Milliseconds, "from when a request was due to its start",
			func(s *Sample) Value { return s.ifOK(milliseconds(s.waitCap, s.waitConnect, s.waitLate)) }},
		{WaitCap, "Wait: cap", Milliseconds, "the part of the wait behind the cap on concurrency",
			func(s *Sample) Value { return s.ifOK(milliseconds(s.waitCap)) }},
		{WaitConnect, "Wait: connect", Milliseconds, "the part of the wait for a connection",
			func(s *Sample) Value { return s.ifOK(milliseconds(s.waitConnect)) }},
		{WaitLate, "Wait: late", Milliseconds, "the part of the wait that is our own lateness",
			func(s *Sample) Value { return s.ifOK(milliseconds(s.waitLate)) }},
		{TTFTFromDue, "TTFT from due", Milliseconds, "wait + TTFT",
			func(s *Sample) Value { return milliseconds(s.waitCap, s.waitConnect, s.waitLate, s.firstOutput) }},
		{E2EFromDue, "E2E from due", Milliseconds, "wait + end to end",
			func(s *Sample) Value { return milliseconds(s.waitCap, s.waitConnect, s.waitLate, s.end) }},
		{InputTokens, "Input", Tokens, "the prompt, with its cached part and the chat template",
			func(s *Sample) Value { return tokens(s.input, countSources()[max(s.inputSource, 0)]) }},
		{CachedTokens, "Cached", Tokens, "the part of the input found in the prefix cache",
			func(s *Sample) Value { return tokens(s.cached, Server) }},
		{OutputTokens, "Output", Tokens, "everything generated, with reasoning",
			func(s *Sample) Value { return tokens(s.output, countSources()[max(s.outputSource, 0)]) }},
		{ReasoningTokens, "Reasoning", Tokens, "the part of the output that is reasoning",
			func(s *Sample) Value { return tokens(s.reasoning, Server) }},
		{PrefillSpeed, "Prefill", TokensPerSecond, "uncached input / the server's prefill time, or else TTFT", (*Sample).prefillSpeed},
		{DecodeSpeed, "Decode", TokensPerSecond, "(output - 1) / the server's decode time, or else 1000 / TPOT", (*Sample).decodeSpeed},
		{E2ESpeed, "End to end", TokensPerSecond, "output / end to end",
			func(s *Sample) Value { return speed(s.output, s.end, Client) }},
		{ServerLoad, "Engine: load", Milliseconds, "the engine's own time to get the model ready",
			func(s *Sample) Value { return milliseconds(s.serverLoad) }},
		{ServerQueue, "Engine: queue", Milliseconds, "the engine's own time from arrival to the start of work",
			func(s *Sample) Value { return milliseconds(s.serverQueue) }},
		{ServerPrefill, "Engine: prefill", Milliseconds, "the engine's own time to compute the uncached input",
			func(s *Sample) Value { return milliseconds(s.serverPrefill) }},
		{ServerDecode, "Engine: decode", Milliseconds, "the engine's own time from the first token to the last",
			func(s *Sample) Value { return milliseconds(s.serverDecode) }},
	}
}

// Lookup returns the metric with the given key, or the zero Metric.
func Lookup(key Key) Metric {
	for _, m := range Metrics() {
		if m.Key == key {
			return m
		}
	}
	return Metric{}
}

func (s *Sample) ttft() Value { return milliseconds(s.firstOutput) }
func (s *Sample) e2e() Value  { return milliseconds(s.end) }

func (s *Sample) tpot() Value {
	if s.tokenGaps == absent {
		return Value{}
	}
	return Value{Defined: true, Number: Micros(s.decodeSpan).Milliseconds() / float64(s.tokenGaps)}
}

func (s *Sample) prefillSpeed() Value {
	uncached := s.input - max(s.cached, 0)
	switch {
	case uncached <= 0, s.cacheHidden == 1:
		return Value{}
	case s.serverPrefill != absent:
		return speed(uncached, s.serverPrefill, Server)
	}
	return speed(uncached, s.firstOutput, Client)
}

func (s *Sample) decodeSpeed() Value {
	// The engine's time starts at the first token, so it spans one gap fewer.
	if s.serverDecode != absent && s.output > 1 {
		return speed(s.output-1, s.serverDecode, Server)
	}
	return speed(s.tokenGaps, s.decodeSpan, Client)
}

func (s *Sample) ifOK(v Value) Value {
	if s.end == absent {
		return Value{}
	}
	return v
}

// milliseconds adds times, and is undefined if any is.
func milliseconds(parts ...int64) Value {
	if slices.Contains(parts, absent) {
		return Value{}
	}
	var total int64
	for _, part := range parts {
		total += part
	}
	return Value{Defined: true, Number: Micros(total).Milliseconds()}
}

func tokens(count int64, source Source) Value {
	if count == absent {
		return Value{}
	}
	return Value{true, float64(count), source}
}

func speed(count, micros int64, source Source) Value {
	if count == absent || micros <= 0 {
		return Value{}
	}
	return Value{true, float64(count) / Micros(micros).Seconds(), source}
}
