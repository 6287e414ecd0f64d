package proxy

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/wire"
)

// maxHeldResponse bounds an event, or a response that is not streamed, that is metered.
const maxHeldResponse = 16 << 20

// maxFailure bounds what is kept of an error's body.
const maxFailure = 4 << 10

// A mode is how a tap treats a body.
type mode int

const (
	unread     mode = iota // forward it
	watched                // forward it, then meter a copy
	compressed             // forward it, and meter a copy at its end
	framed                 // meter each event, edit it and forward it
	whole                  // hold it, to edit it at its end
)

// A tap is the ResponseWriter that a metered response is copied to.
type tap struct {
	http.ResponseWriter
	exchange *exchange
	control  *http.ResponseController

	mode    mode
	witness *client.Witness // nil unless the upstream gave a success
	counts  wire.Counter    // bound once, since binding it allocates
	framer  framer
	held    []byte
	// failure is the start of the body of a server's error, which tells overload from an outage.
	failure []byte
	// reserved is the room taken for held, or for what the witness keeps of a whole answer.
	reserved int
	// headerHeld says that the header waits for the length of an edited body.
	headerHeld bool
	// blind says that part of the body could not be read, and untimed that it was read late.
	blind, untimed bool
	streamed       bool
	finished       bool // the upstream's body ended cleanly

	err      error // from the caller's connection
	deadline time.Time
	slow     bool
}

func (t *tap) Unwrap() http.ResponseWriter { return t.ResponseWriter }

func (t *tap) WriteHeader(status int) {
	if x := t.exchange; status/100 == 2 && status == x.status {
		x.guard(t.begin)
	}
	if !t.headerHeld {
		t.ResponseWriter.WriteHeader(status)
	}
}

func (t *tap) begin() {
	x, header := t.exchange, t.Header()
	t.witness, t.counts = client.NewWitness(x.ask.Protocol, header, x.started), x.counts
	kind, sized := strings.ToLower(header.Get("Content-Type")), header.Get("Content-Length") != ""
	isJSON := strings.Contains(kind, "/json")
	t.streamed = strings.Contains(kind, "event-stream") || strings.Contains(kind, "ndjson") || x.ask.Stream && (!isJSON || !sized)
	switch {
	case encodingOf(header) != "":
		t.mode = compressed
	case x.editor == nil:
		t.mode = watched
	case t.streamed:
		t.mode, t.framer = framed, newFramer(x.protocol.Traits().Framing)
		header.Del("Content-Length")
	case isJSON || sized:
		t.mode, t.headerHeld = whole, sized
	default:
		t.mode = watched
	}
}

func (t *tap) Write(p []byte) (int, error) {
	now := time.Now()
	switch t.mode {
	case unread:
		t.send(p)
		if t.exchange.status >= http.StatusInternalServerError {
			t.failure = append(t.failure, p[:min(len(p), maxFailure-len(t.failure))]...)
		}
	case watched:
		t.send(p)
		_ = t.FlushError() // it is kept in t.err
		if !t.streamed && !t.reserve(len(p)) {
			t.giveUp()
		}
		t.push(p, now)
	case compressed:
		t.send(p)
		if !t.hold(p) {
			t.giveUp()
		}
	case framed:
		t.writeFrames(p, now)
	case whole:
		t.writeWhole(p, now)
	}
	return len(p), t.err
}

func (t *tap) push(p []byte, at time.Time) {
	if !t.blind && !t.exchange.guard(func() { t.witness.Push(p, at) }) {
		t.blind = true
	}
}

func (t *tap) reserve(n int) bool {
	if t.reserved+n > maxHeldResponse || !t.exchange.held.take(n) {
		return false
	}
	t.reserved += n
	return true
}

func (t *tap) hold(p []byte) bool {
	if !t.reserve(len(p)) {
		return false
	}
	t.held = append(t.held, p...)
	return true
}

// takeHeld returns what was held, which is valid until the next hold.
func (t *tap) takeHeld() []byte {
	held := t.held
	t.exchange.held.give(t.reserved)
	t.reserved = 0
	if t.held = held[:0]; cap(held) > bufferSize {
		t.held = nil
	}
	return held
}

// giveUp forwards the rest of a body that is too large to meter.
func (t *tap) giveUp() {
	t.exchange.faults.note(faultResponseSize, "an event or a whole answer is past the limit, or the room for all bodies")
	if held := t.takeHeld(); t.mode != compressed {
		t.send(held)
	}
	t.mode, t.blind = unread, true
}

func (t *tap) writeWhole(p []byte, now time.Time) {
	// Some servers send white space before a slow answer, to keep its connection alive.
	if len(t.held) == 0 && !t.headerHeld && len(bytes.TrimSpace(p)) == 0 {
		t.send(p)
		return
	}
	if !t.hold(p) {
		t.giveUp()
		t.send(p)
		return
	}
	t.push(p, now)
}

func (t *tap) writeFrames(p []byte, now time.Time) {
	newest, resumed := p, len(t.held) > 0
	if resumed {
		if !t.hold(p) {
			t.giveUp()
			t.send(p)
			return
		}
		p = t.held
	}
	all := len(p)
	for n := t.framer.cut(p); n > 0; n = t.framer.cut(p) {
		t.push(p[:n], now)
		t.sendFrame(p[:n])
		p = p[n:]
	}
	waits := len(p) == 0 || t.framer.mayHold(p, newest)
	if waits && resumed && len(p) == all {
		return
	}
	t.takeHeld()
	if !waits || !t.hold(p) {
		t.mode = watched
		t.send(p)
		t.push(p, now)
	}
}

// sendFrame sends an event, or what the editor would have in its place.
func (t *tap) sendFrame(frame []byte) {
	from, to, ok := t.framer.data(frame)
	if !ok || !t.sendEdited(frame[:from], frame[from:to], frame[to:]) {
		t.send(frame)
	}
}

func (t *tap) sendEdited(before, data, after []byte) (changed bool) {
	var events [][]byte
	x := t.exchange
	x.guard(func() { events, changed = x.editor.Event(data, t.witness.Reply(), t.counts) })
	for i, event := range events {
		t.send(before)
		t.send(event)
		if i < len(events)-1 || after == nil {
			t.send([]byte(t.framer.ending))
		} else {
			t.send(after)
		}
	}
	return changed
}

// finish deals with the clean end of the upstream's body.
func (t *tap) finish() {
	x, held := t.exchange, t.takeHeld()
	t.finished = true
	switch t.mode {
	case unread:
	case watched:
		t.close()
	case compressed:
		t.readCompressed(held)
		t.close()
	case framed:
		t.push(held, time.Now())
		t.close()
		t.sendFrame(held)
		if len(held) == 0 && !t.witness.Reply().Ended {
			t.sendEdited(t.framer.bare(), nil, nil)
		}
	case whole:
		t.close()
		x.guard(func() {
			if edited := x.editor.Whole(held, t.counts); edited != nil {
				held = edited
			}
		})
		if t.headerHeld {
			t.Header().Set("Content-Length", strconv.Itoa(len(held)))
		}
		t.send(held)
	}
}

func (t *tap) close() {
	if !t.blind && !t.exchange.guard(t.witness.Close) {
		t.blind = true
	}
}

func (t *tap) readCompressed(body []byte) {
	plain, err := decompress(t.Header(), body, t.reserve)
	t.untimed = true
	// A body that broke off is bound to be damaged, and is read as far as it goes.
	if t.push(plain, time.Now()); err != nil && t.finished {
		t.blind = true
		t.exchange.faults.note(faultResponse, err.Error())
	}
}

// leave deals with what the upstream sent before the exchange broke off, if it did.
func (t *tap) leave() {
	defer t.takeHeld() // for the room that decompressing takes
	switch held := t.takeHeld(); {
	case t.finished:
		// The server has yet to write the body's end, however long ago the last write was.
		_ = t.control.SetWriteDeadline(time.Now().Add(writeTimeout))
	case t.mode == compressed:
		t.readCompressed(held)
	case t.mode == framed, t.mode == whole:
		t.send(held)
		_ = t.FlushError() // the connection is about to be dropped
	}
}
