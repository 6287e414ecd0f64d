package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

const (
	// A closed connection answers within a round trip. One that dies later than
	// this died at work on the request, and that is a failure.
	staleWithin = 2 * time.Second
	// drainTimeout bounds the wait for the end of a body after its last event.
	drainTimeout = 50 * time.Millisecond
	maxErrorBody = 64 << 10
)

// An exchange is one attempt at a request, on one connection.
type exchange struct {
	client    *Client
	conn      *transport.Conn
	started   time.Time
	timeline  timeline
	reply     wire.Reply
	record    meter.Record
	diedStale bool
}

func (x *exchange) run(ctx context.Context, call wire.Call) {
	if took, fresh := x.conn.Opening(); fresh {
		x.record.Connect = new(meter.ToMicros(took))
	}
	reusable := false
	defer func() {
		if reusable {
			x.client.pool.Put(x.conn)
		} else {
			x.conn.Close()
		}
	}()

	resp := x.send(ctx, call)
	if resp == nil {
		return
	}
	defer resp.Body.Close()
	x.record.Status = resp.StatusCode
	x.record.FirstByte = new(x.timeline.offset(x.conn.Arrival()))
	if resp.StatusCode/100 != 2 {
		reusable = x.readRefusal(ctx, resp)
	} else {
		reusable = x.readAnswer(ctx, resp)
	}
}

// send returns the response, or nil once it has recorded a failure.
func (x *exchange) send(ctx context.Context, call wire.Call) *http.Response {
	var answered atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotFirstResponseByte: func() { answered.Store(true) }})
	req, err := x.client.newRequest(traced, http.MethodPost, call.Route, call.Body)
	if err != nil {
		x.fail(ctx, meter.Connect, err.Error())
		return nil
	}
	mayBeStale := x.conn.MayBeStale()
	resp, err := x.conn.RoundTrip(req)
	x.started = x.conn.Started()
	x.timeline.started = x.started
	switch {
	case err == nil:
		return resp
	case !answered.Load():
		x.diedStale = mayBeStale && ctx.Err() == nil && time.Since(x.started) < staleWithin
		x.fail(ctx, meter.Connect, "the connection closed before any response: "+err.Error())
	case errors.Is(err, io.ErrUnexpectedEOF), is[*net.OpError](err):
		x.fail(ctx, meter.Truncated, "the connection closed inside the response's header")
	default:
		x.fail(ctx, meter.Malformed, "the response is not HTTP: "+err.Error())
	}
	return nil
}

// readRefusal records a status other than success.
func (x *exchange) readRefusal(ctx context.Context, resp *http.Response) (reusable bool) {
	// The status says enough; a body that is slow to come must not turn it into a timeout.
	patience := time.AfterFunc(time.Second, x.conn.Close)
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))
	inTime := patience.Stop()

	outcome := meter.HTTP
	if resp.StatusCode == http.StatusTooManyRequests {
		outcome = meter.RateLimited
	}
	x.fail(context.WithoutCancel(ctx), outcome, explainStatus(resp, string(body)))
	return inTime && err == nil && len(body) < maxErrorBody
}

// readAnswer reads a successful response to its end.
func (x *exchange) readAnswer(ctx context.Context, resp *http.Response) (reusable bool) {
	var decoder *wire.Decoder
	decoder = wire.NewDecoder(x.client.Protocol, resp.Header, func(delta wire.Delta) {
		x.timeline.add(delta, decoder.Reply())
	})

	var readErr, err error
	buffer := make([]byte, 1<<10)
	for readErr == nil && err == nil && !decoder.Reply().Ended {
		var n int
		n, readErr = resp.Body.Read(buffer)
		if n > 0 {
			x.timeline.arrival = x.conn.Arrival()
			err = decoder.Push(buffer[:n])
		}
		if err == nil {
			err = x.timeline.checkLimits()
		}
	}
	atEOF := errors.Is(readErr, io.EOF)
	if err == nil && (atEOF || decoder.Reply().Ended) {
		err = decoder.Close()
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
	return atEOF || (readErr == nil && !resp.Close && x.drain(resp.Body, buffer))
}

// drain reads the little that follows a stream's last event, so that the
// connection can be used again.
func (x *exchange) drain(body io.Reader, buffer []byte) bool {
	if !x.client.pool.Reusing() {
		return false
	}
	patience := time.AfterFunc(drainTimeout, x.conn.Close)
	var err error
	for err == nil {
		_, err = body.Read(buffer)
	}
	if !patience.Stop() {
		x.client.pool.NoteLetdown()
		return false
	}
	return errors.Is(err, io.EOF)
}

// fail records how the request ended. If we ended it, that is the outcome,
// whatever error it caused.
func (x *exchange) fail(ctx context.Context, outcome meter.Outcome, message string) {
	switch {
	case errors.Is(context.Cause(ctx), errTimeout):
		outcome, message = meter.Timeout, explainTimeout(x.client.Timeout, x.timeline.events)
	case ctx.Err() != nil:
		outcome, message = meter.CutOff, ""
	}
	x.record.Outcome, x.record.Error = outcome, x.client.Secrets.Quote(message)
	x.record.End = meter.ToMicros(time.Since(x.started))
}

// finish completes the record from all that was seen.
func (x *exchange) finish(req wire.Request) {
	const maxLabel = 128
	r, secrets := &x.record, x.client.Secrets
	r.ResponseID = scrub.Clip(secrets.Quote(x.reply.ID), maxLabel)
	r.FinishReason = scrub.Clip(secrets.Quote(x.reply.FinishReason), maxLabel)
	r.Server = meter.ServerTimes{
		Queue: micros(x.reply.Timings.Queue), Prefill: micros(x.reply.Timings.Prefill), Decode: micros(x.reply.Timings.Decode),
	}
	x.timeline.writeTo(r)
	x.count(req)
	if x.client.KeepText {
		r.Prompt, r.Answer = secrets.Hide(req.Prompt), secrets.Hide(x.timeline.text.String())
	}
}

func micros(d *time.Duration) *meter.Micros {
	if d == nil {
		return nil
	}
	return new(meter.ToMicros(*d))
}
