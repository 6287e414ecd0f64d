package sim

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

const (
	malformedEvent  = "data: {oops\n\n"
	commentEvent    = ": still working\n\n"
	commentInterval = time.Second
)

// eventStream is a streamed response in progress.
type eventStream struct {
	*exchange
	g *generation

	unsent       []byte // reused from event to event
	unsentEvents int    // how many in it hold output
	chunk        []byte // likewise reused
	headersSent  bool
	firstOutput  time.Time
	lastOutput   time.Time
}

func (x *exchange) stream(ctx context.Context, g *generation, render renderer) Outcome {
	header := x.w.Header()
	header.Set("Cache-Control", "no-cache")
	if g.fault == FaultClose {
		header.Set("Keep-Alive", "timeout=5, max=100")
		x.conn.closeWhenIdle = true
	}
	s := eventStream{exchange: x, g: g, unsent: render.open(header)}
	x.begin(http.StatusOK, contentTypeEvents)

	outcome := s.run(ctx, render)
	x.timing.TTFTMS = x.elapsed(s.firstOutput)
	x.timing.LastOutputMS = x.elapsed(s.lastOutput)
	return outcome
}

func (s *eventStream) run(ctx context.Context, render renderer) Outcome {
	g := s.g
	if !s.flush() || g.start(ctx) != nil {
		return OutcomeCancelled
	}
	faultAt := g.fault.strikesAfter(g.answer)
	for !g.complete() {
		tokens, err := g.next(ctx)
		if err != nil {
			return OutcomeCancelled
		}
		if tokens.from <= faultAt && faultAt < tokens.to {
			if outcome, ended := s.strike(ctx); ended {
				g.produced = tokens.from // these tokens are lost
				return outcome
			}
		}
		s.unsent = render.appendStep(s.unsent, g, tokens)
		s.unsentEvents++
		if !s.flush() {
			return OutcomeCancelled
		}
	}
	// The clean end left with the last token.
	s.timing.E2EMS = s.elapsed(s.lastOutput)
	if g.fault == FaultMalformed {
		return OutcomeFailed
	}
	return OutcomeOK
}

// flush sends what has been rendered, and reports whether the client was there.
func (s *eventStream) flush() bool {
	if s.g.fault == FaultBuffered && !s.g.complete() {
		return true
	}
	if !s.sendEvents(s.unsent) {
		return false
	}
	if s.unsentEvents > 0 {
		s.lastOutput = s.conn.lastWrite
		if s.firstOutput.IsZero() {
			s.firstOutput = s.lastOutput
		}
	}
	s.timing.Events += s.unsentEvents
	s.unsent, s.unsentEvents = s.unsent[:0], 0
	return true
}

// sendEvents leaves the headers and the closing chunk to net/http, but frames the
// chunks between them itself. That spares every event two buffers, and keeps it to
// one system call and no allocation whatever its size.
func (s *eventStream) sendEvents(events []byte) bool {
	if !s.headersSent || !s.chunked {
		s.headersSent = true
		return s.send(events)
	}
	s.chunk = strconv.AppendInt(s.chunk[:0], int64(len(events)), 16)
	s.chunk = append(s.chunk, "\r\n"...)
	s.chunk = append(s.chunk, events...)
	s.chunk = append(s.chunk, "\r\n"...)
	_, err := s.conn.Write(s.chunk)
	return err == nil
}

// strike injects the request's fault, if it has one for the middle of a stream.
func (s *eventStream) strike(ctx context.Context) (_ Outcome, ended bool) {
	switch s.g.fault {
	case FaultErrorEvent:
		if s.sendEvents(s.protocol.appendError(nil, workerDied())) {
			s.timing.E2EMS = s.elapsed(s.conn.lastWrite)
		}
		return OutcomeFailed, true
	case FaultCut:
		s.hangUp()
		return OutcomeFailed, true
	case FaultHang:
		s.hang(ctx)
		return OutcomeCancelled, true
	case FaultMalformed:
		s.unsent = append(s.unsent, malformedEvent...)
	case FaultStall:
		if s.g.spend(ctx, s.g.engine.cfg.Stall) != nil {
			return OutcomeCancelled, true
		}
	}
	return "", false
}

// hang sends comments until the client leaves.
func (s *eventStream) hang(ctx context.Context) {
	for s.sendEvents([]byte(commentEvent)) {
		if s.g.spend(ctx, commentInterval) != nil {
			return
		}
	}
}
