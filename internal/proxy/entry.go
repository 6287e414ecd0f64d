package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"strings"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/wire"
)

// record hands the exchange to the sink. It does so apart from the handler, which must
// return before the caller sees the response end.
func (x *exchange) record(callerLeft bool) {
	ended := time.Now()
	x.handlers.Go(func() {
		defer x.releaseBody()
		entry := meter.Entry{Outcome: meter.Malformed, Status: x.status}
		x.guard(func() { entry = x.entry(callerLeft, ended) })
		entry.Ended = ended
		x.describe(&entry)
		x.cfg.Sink.Record(&entry, x.listing.engine.Name, x.model.Label)
		if x.cfg.Log.Enabled(context.Background(), slog.LevelDebug) {
			x.cfg.Log.Debug("request", "protocol", entry.Protocol, "model", entry.Model, "caller", entry.Caller, "outcome", entry.Outcome,
				"status", entry.Status, "input_tokens", entry.Input, "output_tokens", entry.Output, "times", entry.Times)
		}
	})
}

// releaseBody waits for any count of the prompt, which keeps the body in memory.
func (x *exchange) releaseBody() {
	body, counted := x.body, x.tally.pendingInput
	if counted == nil {
		body.release()
		return
	}
	x.background.Go(func() {
		<-counted
		body.release()
	})
}

func (x *exchange) entry(callerLeft bool, ended time.Time) meter.Entry {
	r := x.judge(callerLeft, ended)
	// A request that failed before any output has no counts. One that the caller left has
	// cost the engine its prompt, if it got that far.
	if r.Outcome == meter.OK || r.Output.Known() {
		x.settle(&r, ledgerPatience)
	}
	if r.Outcome != meter.OK && r.Output.Known() {
		r.Output.Source = meter.Estimate // the engine may have gone on past what we saw
	}
	if r.UnexplainedTokens > 0 {
		x.faults.note(faultUsage, "the upstream's counts do not add up, and are recorded as it gave them")
	}
	entry := meter.NewEntry(&r)
	entry.SlowCaller = x.tap.slow && x.tap.streamed
	maps.DeleteFunc(entry.Times, func(key meter.Key, _ float64) bool {
		switch key {
		case meter.TTFT:
			return x.tap.untimed
		case meter.FirstAnswer, meter.TPOT, meter.Stall:
			return x.tap.untimed || x.tap.blind || x.tap.slow || x.ask.Several
		case meter.E2E:
			return x.tap.slow && x.tap.mode != whole
		default:
			return false
		}
	})
	return entry
}

// judge says how the exchange ended, with the counts that the upstream gave.
func (x *exchange) judge(callerLeft bool, ended time.Time) (r meter.Record) {
	witness := x.tap.witness
	switch {
	case witness != nil:
		r = witness.Record(x.ask.Stream, x.listing.engine.HidesCache)
	case wire.IsOverload(x.status, string(x.tap.failure)):
		return meter.Record{Outcome: meter.RateLimited, Status: x.status}
	case x.status != 0:
		return meter.Record{Outcome: meter.HTTP, Status: x.status}
	case !callerLeft:
		return meter.Record{Outcome: meter.Connect}
	}
	r.Status = x.status

	switch reply := witness != nil && !x.tap.blind; {
	case witness != nil && x.tap.blind && x.tap.finished:
		// HTTP alone says that it went well.
		r = meter.Record{Outcome: meter.OK, Status: x.status, End: meter.ToMicros(ended.Sub(x.started))}
	case reply && r.Outcome == meter.OK:
		x.habit.givesInput.Store(r.Input.Known())
	case reply && witness.Failed():
		if r.Outcome == meter.Malformed {
			x.faults.note(faultResponse, "it is not a response of the route's protocol")
		}
	// Some clients leave as soon as they see why the answer ended.
	case reply && callerLeft && witness.Reply().Complete && r.FinishReason != "":
		r.Outcome = meter.OK
	case callerLeft:
		r.Outcome = meter.CutOff
		if !r.Output.Known() && !x.started.IsZero() {
			r.Output.Source = meter.Estimate
		}
	default:
		r.Outcome = meter.Truncated
	}
	return r
}

// describe adds what the request says of itself, with no part of the caller's key.
func (x *exchange) describe(e *meter.Entry) {
	key := keyOf(x.request)
	label := func(text string) string {
		const longest, shortestKey = 200, 8
		if len(key) >= shortestKey {
			text = strings.ReplaceAll(text, key, scrub.Mask)
		}
		return scrub.Line(scrub.Clip(text, longest))
	}
	e.Time, e.Protocol, e.Stream = x.arrived, x.protocol.Traits().Name, x.ask.Stream
	if !x.document.Exists() {
		e.Stream = x.tap.streamed
	}
	e.ResponseID, e.FinishReason = label(e.ResponseID), label(e.FinishReason)
	if e.Model = label(x.ask.Model); x.model != x.listing.other && !x.model.Answers(x.ask.Model) {
		e.Model = x.model.Label
	}
	e.Caller = fingerprint(key)
	if name := x.cfg.CallerHeader; name != "" {
		if e.Caller = x.request.Header.Get(name); scrub.NamesSecret(name) {
			e.Caller = fingerprint(e.Caller)
		}
		e.Caller = cmp.Or(label(e.Caller), fingerprint(key))
	}
	if x.cfg.PrefixKey != nil && x.document.Exists() {
		x.guard(func() { e.Prefixes, e.PromptBytes = hashPrefixes(x.cfg.PrefixKey, promptBytes(&x.ask)) })
	}
}
