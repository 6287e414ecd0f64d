package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

const (
	// StaleWithin allows for the round trip in which a closed connection answers. One that
	// dies later than this died at work on the request, and that is a failure.
	StaleWithin = 2 * time.Second
	// After a stream's last event its next request waits this long for the end of
	// the body, to use the same connection; the connection itself is given longer.
	drainWait, drainTimeout = time.Millisecond, 250 * time.Millisecond
	maxErrorBody            = 64 << 10
	maxLabel                = 128
	// maxIdleBytes ends a flood of events with no output, which would otherwise take a core from
	// the other streams until the timeout. It has room for closing events that repeat the answer.
	maxIdleBytes = 4 * wire.MaxBodySize
)

// An exchange is one attempt at a request, on one connection.
type exchange struct {
	link
	client       *Client
	pool         *transport.Pool
	started      time.Time
	deadline     *time.Timer // set if there is a connection
	expired      atomic.Bool
	timeline     timeline
	reply        wire.Reply
	transcript   *wire.Transcript
	record       meter.Record
	problem      string // as it came, with any text or secret that the server put in it
	leaveAfter   int    // tokens
	streamAsked  bool
	partlyTimed  bool
	onOutput     func()
	diedStale    bool
	reconnecting time.Duration
	reusable     bool
	rest         io.Reader // of a body that goes on after its last event
	buffer       [1 << 10]byte
}

// spareExchanges saves a request a fifth of its garbage.
var spareExchanges = sync.Pool{New: func() any { return new(exchange) }}

// run sends call, unless there was an error in getting that far.
func (x *exchange) run(ctx context.Context, call *wire.Call, timeout time.Duration) {
	if x.err != nil {
		// Unrecorded, the wait for a dead server would pass for our own lateness.
		x.record.Connect = x.wasted
		x.fail(ctx, x.outcome, x.err.Error())
		return
	}
	x.deadline = time.AfterFunc(timeout, x.expire) // far cheaper than a context's
	if took, fresh := x.conn.Opening(); fresh {
		x.record.Connect = new(meter.ToMicros(took))
	}
	resp := x.send(ctx, call) //nolint:bodyclose // release reads it to its end, or closes its connection
	if resp == nil {
		return
	}
	call.Body = nil // it will not be sent again, and the answer may be long in coming
	x.record.Status = resp.StatusCode
	if x.client.ReplicaHeader != "" {
		x.record.Replica = x.client.replicaIn(resp.Header)
	}
	x.record.FirstByte = new(x.timeline.offset(x.conn.Arrival()))
	if resp.StatusCode/100 != 2 {
		x.reusable = x.readRefusal(resp)
	} else {
		x.reusable = x.readAnswer(ctx, resp)
	}
}

// replicaIn takes the last of a list, since a gateway that tries again names each replica that it tried.
func (c *Client) replicaIn(header http.Header) string {
	tried := c.Secrets.Hide(strings.Join(header.Values(c.ReplicaHeader), ","))
	return scrub.Clip(c.Secrets.Quote(tried[strings.LastIndexByte(tried, ',')+1:]), maxLabel)
}

// send returns the response, or nil once it has recorded a failure.
func (x *exchange) send(ctx context.Context, call *wire.Call) *http.Response {
	req, err := x.client.newRequest(call)
	if err != nil {
		x.fail(ctx, meter.Connect, err.Error())
		return nil
	}
	mayBeStale := x.conn.MayBeStale()
	resp, err := x.conn.RoundTrip(ctx, req)
	x.started = x.conn.Started()
	x.timeline.started = x.started
	switch {
	case err == nil:
		return resp
	case !x.conn.Answered() && wasReset(err):
		x.fail(ctx, meter.Truncated, "the server reset the request before any response: "+err.Error())
	case !x.conn.Answered():
		x.diedStale = mayBeStale && ctx.Err() == nil && !x.expired.Load() && time.Since(x.started) < StaleWithin
		x.fail(ctx, meter.Connect, "the connection closed before any response: "+err.Error())
	case errors.Is(err, io.ErrUnexpectedEOF), is[*net.OpError](err):
		x.fail(ctx, meter.Truncated, "the connection closed inside the response's header")
	default:
		x.fail(ctx, meter.Malformed, "the response is not HTTP: "+err.Error())
	}
	return nil
}

// readRefusal records a status other than success.
func (x *exchange) readRefusal(resp *http.Response) (reusable bool) {
	// The status says enough; a body that is slow to come must not turn it into a timeout.
	patience := time.AfterFunc(time.Second, x.conn.Close)
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	inTime := patience.Stop()

	outcome := meter.HTTP
	if wire.IsOverload(resp.StatusCode, string(body)) {
		outcome = meter.RateLimited
	}
	x.record.RetryAfter = meter.ToMicros(retryAfter(resp.Header))
	x.end(outcome, explainStatus(resp, string(body)))
	return inTime && err == nil && len(body) < maxErrorBody
}

// readAnswer reads a successful response to its end.
func (x *exchange) readAnswer(ctx context.Context, resp *http.Response) (reusable bool) {
	var decoder *wire.Decoder
	decoder = wire.NewDecoder(x.client.Protocol, resp.Header, func(delta wire.Delta) {
		output := x.timeline.add(delta, decoder.Reply())
		x.transcript.Add(output)
		// Before any output, an empty text may be a gateway's sign of life.
		if x.onOutput != nil && (output.IsOutput() || output.Silent && x.timeline.events > 0) {
			x.onOutput()
		}
		if x.client.Follow != nil && output.IsOutput() {
			x.report(output, decoder)
		}
	})
	decoder.Reply().Transcript = x.transcript

	var readErr, err error
	var idle idleBytes
	buffer := x.buffer[:]
	for readErr == nil && err == nil && !decoder.Reply().Ended {
		var n int
		n, readErr = resp.Body.Read(buffer)
		if n > 0 {
			err = x.timeline.push(decoder, buffer[:n], x.conn.Arrival())
		}
		if err == nil {
			err = cmp.Or(x.timeline.checkLimits(), idle.add(n, x.timeline.events, decoder.Reply()))
		}
		if err == nil && readErr == nil && x.shouldLeave(decoder.Reply()) {
			x.reply, x.record.Streamed = *decoder.Reply(), decoder.Streamed()
			x.record.Outcome, x.record.Cancelled, x.record.End = meter.CutOff, true, x.timeline.end()
			return false
		}
	}
	atEOF := errors.Is(readErr, io.EOF)
	if err == nil && (atEOF || decoder.Reply().Ended) {
		err = closingError(resp, decoder)
	} else if err == nil {
		err = fmt.Errorf("the connection broke in mid-answer: %w", readErr)
	}
	x.reply, x.record.Streamed = *decoder.Reply(), decoder.Streamed()
	if err != nil {
		x.fail(ctx, classify(err), err.Error())
		return false
	}
	x.record.Outcome = meter.OK
	x.record.End = x.timeline.end()
	if readErr == nil && !resp.Close {
		x.rest = resp.Body
	}
	return atEOF && !resp.Close
}

// idleBytes counts what has been read since an answer last moved on.
type idleBytes struct{ bytes, progress int }

func (i *idleBytes) add(bytes, events int, reply *wire.Reply) error {
	progress := events
	if reply.Usage.Output != nil {
		progress += *reply.Usage.Output // a special token has no text, but is counted
	}
	if i.bytes += bytes; progress > i.progress {
		*i = idleBytes{progress: progress}
	}
	if i.bytes > maxIdleBytes {
		return &wire.MalformedError{Problem: fmt.Sprintf("the server sent more than the limit of %d MiB with no output in it", maxIdleBytes>>20)}
	}
	return nil
}

// report is a function of its own to keep a record off the stack of every other stream.
//
//go:noinline
func (x *exchange) report(output wire.Delta, decoder *wire.Decoder) {
	soFar := meter.Record{Outcome: meter.OK, End: x.timeline.offset(x.timeline.arrival), Streamed: decoder.Streamed()}
	x.timeline.complete(&soFar, decoder.Reply(), x.expected())
	x.client.Follow(output, soFar)
}

func (x *exchange) expected() expectation {
	return expectation{x.client.Protocol.Traits(), x.streamAsked, x.client.HidesCache, x.partlyTimed}
}

// shouldLeave reports whether a request that is meant to be abandoned has had enough.
func (x *exchange) shouldLeave(reply *wire.Reply) bool {
	t := &x.timeline
	return x.leaveAfter > 0 && !reply.Ended && reply.FinishReason == "" && estimateOutput(t.events, t.size) >= x.leaveAfter && t.events > 0
}

// closingError judges a response that has ended. A gRPC status outranks what the
// body lacks, since it says why.
func closingError(resp *http.Response, decoder *wire.Decoder) error {
	if status, _ := wire.ReadGRPCStatus(resp.Header, resp.Trailer); status.Err() != nil && !decoder.Reply().Ended {
		return status.Err()
	}
	return decoder.Close()
}

// release frees the exchange and its connection. If the end of the body is still
// to come after the last event, the stream does not wait long for it.
func (x *exchange) release() {
	if x.rest == nil || !x.pool.Reusing() {
		if x.settle() {
			*x = exchange{}
			spareExchanges.Put(x)
		}
		return
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		patience := time.AfterFunc(drainTimeout, x.conn.Close)
		_, err := io.Copy(io.Discard, x.rest)
		inTime := patience.Stop()
		if !inTime {
			x.pool.NoteLetdown()
		}
		x.reusable = inTime && err == nil
		x.settle()
	}()
	wait := time.NewTimer(drainWait)
	defer wait.Stop()
	select {
	case <-drained:
	case <-wait.C:
	}
}

// settle keeps or closes the connection. It reports false if the deadline has passed, and may yet touch x.
func (x *exchange) settle() (inTime bool) {
	if x.conn == nil {
		return true
	}
	if inTime = x.deadline.Stop(); inTime && x.reusable {
		x.pool.Put(x.conn)
	} else {
		x.conn.Close()
	}
	return inTime
}

func (x *exchange) expire() {
	x.expired.Store(true)
	x.conn.Close()
}

// fail records how the request ended. If we ended it, that is the outcome,
// whatever error it caused.
func (x *exchange) fail(ctx context.Context, outcome meter.Outcome, message string) {
	switch {
	case x.expired.Load():
		outcome, message = meter.Timeout, explainTimeout(x.client.Timeout, x.timeline.events)
	case ctx.Err() != nil:
		outcome, message = meter.CutOff, ""
	}
	x.end(outcome, message)
}

func (x *exchange) end(outcome meter.Outcome, message string) {
	x.record.Outcome, x.problem = outcome, message
	x.record.End = meter.ToMicros(time.Since(x.started))
}

// finish completes the record from all that was seen.
func (x *exchange) finish(req *wire.Request) *Result {
	r, secrets := &x.record, x.client.Secrets
	if x.problem != "" && r.Status != 0 && !x.client.KeepText {
		if x.problem = withoutPrompt(secrets.Hide(x.problem), req.Text()); r.Status/100 != 4 {
			x.problem = withoutAnswer(x.problem)
		}
	}
	r.Error = secrets.Quote(x.problem)
	r.ResponseID = scrub.Clip(secrets.Quote(x.reply.ID), maxLabel)
	r.FinishReason = scrub.Clip(secrets.Quote(x.reply.FinishReason), maxLabel)
	r.Unread, r.UnreadEvents = scrub.Clip(secrets.Quote(x.reply.Unread.Name), maxLabel), x.reply.Unread.Events
	traits := x.client.Protocol.Traits()
	if texts := 1 + len(req.More); traits.Embeds && r.Outcome == meter.OK && x.reply.Vectors != texts {
		r.Outcome, r.Error = meter.Malformed, fmt.Sprintf("the server gave %d vectors for %d texts", x.reply.Vectors, texts)
	}
	x.timeline.complete(r, &x.reply, x.expected())
	if !r.Input.Known() && x.timeline.didWork(r) {
		r.Input = meter.Count{N: meter.EstimateTokens(req.Text()), Source: meter.Estimate}
		for _, text := range req.More {
			r.Input.N += meter.EstimateTokens(text)
		}
	}
	if x.client.KeepText {
		r.Prompt, r.Answer = secrets.Hide(req.Text()), secrets.HideInAnswer(x.timeline.text.String())
	}
	return &Result{
		Record: *r, Started: x.started, Reconnecting: x.reconnecting,
		Answer: x.timeline.text.String(), Text: x.timeline.said.String(), Transcript: x.transcript,
	}
}
