package compat

import "tokenmeter/internal/meter"

// A request is what the formats need of a record.
type request struct {
	ok, estimated bool
	start         meter.Micros
	wait          *meter.Micros // from when it was due, if there was a schedule

	// These count from start. Every tool stops the clock at the last output, where ours runs to the clean end.
	firstOutput, firstAnswer, secondOutput *meter.Micros
	latency                                meter.Micros

	askedOutput                      int
	input, cached, output, reasoning meter.Count
}

func newRequest(r *meter.Record) request {
	q := request{
		ok: r.Outcome == meter.OK, estimated: r.Estimated(), start: r.Start,
		firstOutput: r.FirstOutput, firstAnswer: r.FirstAnswer, latency: r.End,
		askedOutput: r.Asked.Output, input: r.Input, cached: r.Cached, output: r.Output, reasoning: r.Reasoning,
	}
	if r.Wait != nil {
		q.wait = new(r.Wait.Total())
	}
	if r.FirstOutput == nil {
		return q
	}
	q.latency = *r.FirstOutput
	for _, gap := range r.Gaps {
		q.latency += gap
	}
	if len(r.Gaps) > 0 {
		q.secondOutput = new(*r.FirstOutput + r.Gaps[0])
	}
	return q
}

// A measure is a figure of one request, or nil where that is undefined. Times are in milliseconds.
type measure func(*request) *float64

func latency(q *request) *float64        { return milliseconds(&q.latency) }
func ttft(q *request) *float64           { return milliseconds(q.firstOutput) }
func firstAnswer(q *request) *float64    { return milliseconds(q.firstAnswer) }
func secondToken(q *request) *float64    { return difference(milliseconds(q.secondOutput), ttft(q)) }
func decodeTime(q *request) *float64     { return difference(latency(q), ttft(q)) }
func latencyFromDue(q *request) *float64 { return sum(latency(q), orZero(milliseconds(q.wait))) }
func inputTokens(q *request) *float64    { return tokens(q.input) }
func outputTokens(q *request) *float64   { return tokens(q.output) }
func answerTokens(q *request) *float64 {
	return difference(tokens(q.output), orZero(tokens(q.reasoning)))
}
func cachedTokens(q *request) *float64 { return tokens(q.cached) }
func decodeSpeed(q *request) *float64  { return perSecond(new(1.0), tokenTime(q)) }
func prefillSpeed(q *request) *float64 { return perSecond(inputTokens(q), ttft(q)) }
func e2eSpeed(q *request) *float64     { return perSecond(outputTokens(q), latency(q)) }
func laterTokens(q *request) *float64  { return difference(outputTokens(q), new(1.0)) }

// tokenTime is vLLM's TPOT and NVIDIA's inter-token latency. Unlike our TPOT, it takes
// the first event for one token, and counts reasoning that was not streamed.
func tokenTime(q *request) *float64 { return quotient(decodeTime(q), laterTokens(q)) }

func reasoningTokens(q *request) *float64 {
	if q.reasoning.N == 0 {
		return nil
	}
	return tokens(q.reasoning)
}

func reportedInput(q *request) *float64  { return reported(q.input) }
func reportedOutput(q *request) *float64 { return reported(q.output) }
func reportedTotal(q *request) *float64  { return sum(reportedInput(q), reportedOutput(q)) }

// lengthError is the percentage by which an answer was longer than asked.
func lengthError(q *request) *float64 {
	asked := new(float64(q.askedOutput))
	return percent(difference(outputTokens(q), asked), asked)
}

func milliseconds(m *meter.Micros) *float64 {
	if m == nil {
		return nil
	}
	return new(m.Milliseconds())
}

func tokens(c meter.Count) *float64 {
	if !c.Known() {
		return nil
	}
	return new(float64(c.N))
}

func reported(c meter.Count) *float64 {
	if c.Source != meter.Server {
		return nil
	}
	return tokens(c)
}
