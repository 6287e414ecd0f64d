package sim

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"
)

// exchange sends the response to one request, and notes when its parts left.
type exchange struct {
	w        http.ResponseWriter
	control  *http.ResponseController
	conn     *stampedConn
	chunked  bool // HTTP/1.0 has no chunks
	protocol protocol
	manners  manners
	arrived  time.Time
	timing   Timing
}

// newExchange must follow the reading of the request's body.
func newExchange(w http.ResponseWriter, r *http.Request, p protocol, id string) *exchange {
	conn := r.Context().Value(connKey{}).(*stampedConn)
	arrival := conn.takeArrival()
	w.Header().Set("X-Request-Id", id)
	w.Header().Set("X-Tokenmeter-Sim", "1")
	return &exchange{
		w:        w,
		control:  http.NewResponseController(w),
		conn:     conn,
		chunked:  r.ProtoAtLeast(1, 1),
		protocol: p,
		arrived:  arrival.at,
		timing:   Timing{ID: id, Route: r.URL.Path, Arrived: arrival.at.UTC(), KernelStamp: arrival.kernel},
	}
}

// generate takes a request through the engine.
func (x *exchange) generate(ctx context.Context, e *engine, body []byte) {
	req, render, err := x.protocol.parse(body, x.timing.ID)
	x.timing.ID = loggedID(cmp.Or(req.id, x.timing.ID))
	req.route = x.timing.Route
	var g *generation
	if err == nil {
		g, err = e.plan(&req, x.arrived)
	}
	if err == nil {
		x.timing.InputTokens, x.timing.Fault = g.inputTokens, g.fault
		err = g.fault.refusal()
	}
	if err == nil {
		if g.approach(ctx) != nil {
			x.timing.Outcome = OutcomeCancelled
			x.hangUp()
			return
		}
		err = g.enqueue()
	}
	if err != nil {
		x.refuse(err, req.stream)
		return
	}
	defer func() { g.release(x.timing.Outcome) }()

	if req.stream {
		x.timing.Outcome = x.stream(ctx, g, render, req.framing)
	} else {
		x.timing.Outcome = x.answerWhole(ctx, g, render)
	}
	if x.timing.Outcome == OutcomeCancelled {
		// Otherwise net/http would give the response a clean end.
		x.hangUp()
	}
	x.timing.CachedTokens = g.cachedTokens
	if !req.embeds {
		x.timing.OutputTokens = g.produced
	}
	x.timing.ReasoningTokens = min(g.reasoning, g.produced)
	x.timing.QueueMS = milliseconds(g.queued)
}

// answerWhole sends a response that is not streamed. Each fault of a stream has
// its nearest equivalent here.
func (x *exchange) answerWhole(ctx context.Context, g *generation, render renderer) Outcome {
	err := g.start(ctx)
	for err == nil && !g.complete() {
		_, err = g.next(ctx)
	}
	if err == nil && g.fault == FaultStall {
		err = g.spend(ctx, g.engine.cfg.Stall)
	}
	if err != nil {
		return OutcomeCancelled
	}

	switch g.fault {
	case FaultHang:
		<-ctx.Done()
		return OutcomeCancelled
	case FaultErrorEvent:
		x.refuse(workerDied(), false)
		return OutcomeFailed
	}
	body := render.whole(x.w.Header(), g)
	contentType := cmp.Or(x.w.Header().Get("Content-Type"), contentTypeJSON)
	switch g.fault {
	case FaultMalformed:
		x.sendWhole(http.StatusOK, contentType, body[:len(body)/2])
		return OutcomeFailed
	case FaultCut:
		x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		x.begin(http.StatusOK, contentType)
		x.send(body[:len(body)/2])
		x.hangUp()
		return OutcomeFailed
	}
	if !x.sendWhole(http.StatusOK, contentType, body) {
		return OutcomeCancelled
	}
	return OutcomeOK
}

func (x *exchange) refuse(err *apiError, stream bool) {
	if err.kind == errRateLimited {
		x.w.Header().Set("Retry-After", "1")
	}
	r := x.protocol.refuse(err, stream)
	x.sendWhole(r.status, r.contentType, r.body)
	x.timing.Outcome = OutcomeRefused
}

// sendWhole sends a complete response, and reports whether the client was there.
func (x *exchange) sendWhole(status int, contentType string, body []byte) bool {
	x.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.begin(status, contentType)
	if !x.send(body) {
		return false
	}
	x.timing.E2EMS = x.elapsed(x.conn.lastWrite)
	return true
}

// begin prepares the headers, which leave with the next send.
func (x *exchange) begin(status int, contentType string) {
	x.w.Header().Set("Content-Type", contentType)
	x.w.WriteHeader(status)
	x.timing.Status = status
}

// send writes data at once, and reports whether the client was there.
func (x *exchange) send(data []byte) bool {
	_, err := x.w.Write(data)
	return err == nil && x.control.Flush() == nil
}

func (x *exchange) hangUp() {
	_ = x.conn.Close() // the client may have closed it first
}

// elapsed is nil for something that never happened.
func (x *exchange) elapsed(at time.Time) *float64 {
	if at.IsZero() {
		return nil
	}
	return new(milliseconds(at.Sub(x.arrived)))
}
