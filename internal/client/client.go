package client

import (
	"context"
	"errors"
	"time"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

// A Client sends measured requests in one protocol. It is safe for concurrent use.
type Client struct {
	*Server
	Protocol wire.Protocol
	Route    *wire.Route // replaces the protocol's own
	Extra    wire.Extra
	Timeout  time.Duration // from a request's start to its end
	// HidesCache says that the engine's count of no cached tokens means nothing.
	HidesCache bool
	// KeepText stores the prompt and the answer in the record.
	KeepText bool
	// ReturnAnswer puts the answer in the Result, for counting.
	ReturnAnswer bool
	// ReturnText puts its text in the Result, for the conversation's next turn.
	ReturnText bool
	// Replica names the server in each record. Behind a gateway, the response's ReplicaHeader does.
	Replica, ReplicaHeader string
	// Follow, if set, is given each output event with the record as it would be if the
	// answer ended there. It runs between reads, so it must not block.
	Follow func(wire.Delta, meter.Record)
}

// A Result is a finished request.
type Result struct {
	// Record is complete but for its place in the run, which the caller knows.
	Record  meter.Record
	Started time.Time
	// Answer is the whole output, reasoning included. It is not masked.
	Answer string
	// Text is the part of it that is neither reasoning nor a tool call.
	Text string
	// Transcript has the text, the calls and the tokens, if the request asked for it. It is not masked.
	Transcript *wire.Transcript
	// Reconnecting is the time lost between the gate and Started to a dead connection.
	Reconnecting time.Duration
}

// Do makes a request ready, with an open connection, and then calls gate, which
// returns when the request should start. If gate reports false, nothing is sent
// and sent is false. Ending ctx cuts the request off.
func (c *Client) Do(ctx context.Context, req *wire.Request, gate func() bool) (result *Result, sent bool) {
	call, err := c.encode(req)
	pool := c.poolFor(call.Route.GRPC)
	first := link{err: err, outcome: meter.ClientError}
	if err == nil {
		first = connect(ctx, pool.Get)
	}
	if !gate() {
		if first.conn != nil {
			pool.PutUnused(first.conn)
		}
		return nil, false
	}
	x := c.newExchange(first, &call, req)
	x.run(ctx, &call, c.Timeout)
	if x.diedStale {
		x = c.resend(ctx, x, &call, req)
	}
	result = x.finish(req)
	x.release()
	return result, true
}

// resend makes up for a connection that the server closed while it was idle. That is
// no failure of the request, which the server never saw.
func (c *Client) resend(ctx context.Context, first *exchange, call *wire.Call, req *wire.Request) *exchange {
	first.pool.NoteLetdown()
	first.settle()
	x := c.newExchange(connect(ctx, first.pool.Open), call, req)
	x.run(ctx, call, c.Timeout-time.Since(first.started))
	x.record.Resent, x.record.Lost, x.reconnecting = true, first.record.End, x.started.Sub(first.started)
	return x
}

// Preconnect opens n fresh connections ahead of need, and returns the longest
// that one took.
func (c *Client) Preconnect(ctx context.Context, n int) time.Duration {
	return c.poolFor(c.Protocol.Traits().Framing == wire.GRPCMessages).Refill(ctx, n)
}

func (c *Client) encode(req *wire.Request) (wire.Call, error) {
	call, err := wire.Build(c.Protocol, *req, c.Extra)
	if c.Route != nil {
		call.Route.Path, call.Route.Versioned = c.Route.Path, c.Route.Versioned
	}
	return call, err
}

// A link is an open connection, or the reason why there is none.
type link struct {
	conn    *transport.Conn
	err     error
	outcome meter.Outcome // of err
	wasted  *meter.Micros // on an opening that failed
}

func connect(ctx context.Context, open func(context.Context) (*transport.Conn, error)) link {
	began := time.Now()
	conn, err := open(ctx)
	if err != nil {
		return link{err: errors.New(explainConnect(err)), outcome: meter.Connect, wasted: new(meter.ToMicros(time.Since(began)))}
	}
	return link{conn: conn}
}

func (c *Client) newExchange(via link, call *wire.Call, req *wire.Request) *exchange {
	x := spareExchanges.Get().(*exchange)
	x.client, x.pool, x.link, x.started = c, c.poolFor(call.Route.GRPC), via, time.Now()
	x.timeline.keepText, x.timeline.keepSaid = c.KeepText || c.ReturnAnswer, c.ReturnText
	x.timeline.expected = min(req.MaxTokens, usualEvents)
	x.record.Replica, x.transcript = c.Replica, wire.NewTranscript(*req)
	x.leaveAfter, x.streamAsked, x.onOutput = req.LeaveAfter, req.Stream, req.OnOutput
	x.partlyTimed = call.PartlyTimed
	if c.Protocol.Traits().MayEcho {
		x.timeline.echo = req.Text()
	}
	return x
}
