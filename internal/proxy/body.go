package proxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// smallBody is the size up to which a body waits for no turn, and is simply kept.
const smallBody = 32 << 10

var errReleased = errors.New("the request's body is no longer held")

// A heldBody is as much of a request's body as was read ahead. net/http keeps a request for as
// long as its response lasts, so nothing that it is given may keep a large body's bytes.
type heldBody struct {
	room  *room
	whole bool

	mu       sync.Mutex
	bytes    []byte
	taken    int
	endTurn  func()
	released bool
	pinned   bool // releaseEarly leaves it alone
}

// readAhead reads a body before it is forwarded, if it fits the limit. Forwarded as it comes,
// net/http may close it when the response begins, and the upstream's connection with it.
func (p *Proxy) readAhead(w http.ResponseWriter, r *http.Request, limit int64) (*heldBody, error) {
	body := &heldBody{room: p.room, whole: r.ContentLength == 0, endTurn: func() {}}
	if body.whole {
		return body, nil
	}
	control := http.NewResponseController(w)
	if r.ContentLength <= limit && limit > 0 {
		_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // every server of ours supports these
		if err := body.read(r, limit); err != nil {
			return body, err
		}
		_ = control.SetReadDeadline(time.Time{})
	}
	if body.whole {
		r.Header.Del("Expect") // reading has answered it
		return body, nil
	}
	_ = control.EnableFullDuplex()
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body.bytes), r.Body), r.Body}
	return body, nil
}

func (b *heldBody) read(r *http.Request, limit int64) error {
	for {
		if len(b.bytes) == cap(b.bytes) && !b.grow(r, limit) {
			return nil
		}
		n, err := r.Body.Read(b.bytes[len(b.bytes):cap(b.bytes)])
		b.bytes = b.bytes[:len(b.bytes)+n]
		if b.whole = errors.Is(err, io.EOF); b.whole {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// grow enlarges the buffer only as bytes come, since a stated length costs a caller nothing.
func (b *heldBody) grow(r *http.Request, limit int64) bool {
	growth, expected := 2, int64(foreignBody)
	if r.ContentLength > 0 {
		growth, expected, limit = 8, r.ContentLength, r.ContentLength
	}
	// In HTTP/2 a body that waits would use up the window that it shares with those that do not.
	if cap(b.bytes) == smallBody && r.ProtoMajor == 1 {
		b.endTurn = b.room.awaitTurn(r.Context(), expected)
	}
	// One byte over the limit shows the end, or that there is more.
	size := int(min(int64(max(growth*cap(b.bytes), smallBody)), limit+1))
	if size == cap(b.bytes) || !b.take(size-cap(b.bytes)) {
		return false
	}
	b.bytes = append(make([]byte, 0, size), b.bytes...)
	return true
}

// take makes room for more of the body, in any form.
func (b *heldBody) take(n int) bool {
	if !b.room.bodies.take(n) {
		return false
	}
	b.taken += n
	return true
}

// giveRoom is for a body whose bytes are gone, or are accounted for elsewhere.
func (b *heldBody) giveRoom() {
	b.room.bodies.give(b.taken)
	b.taken = 0
	b.endTurn()
}

// crowds reports whether the body holds room that others may need.
func (b *heldBody) crowds() bool {
	return b.whole && b.taken > smallBody && b.room.bodies.used.Load() > crowdedRoom
}

// release lets go of the bytes. A reader that is open keeps them until it is done.
func (b *heldBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drop()
}

func (b *heldBody) drop() {
	b.bytes, b.released = nil, true
	b.giveRoom()
}

// releaseEarly reports whether the body was still held, and not pinned.
func (b *heldBody) releaseEarly() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pinned || b.released {
		return false
	}
	b.drop()
	return true
}

// pin keeps the body for another attempt, unless it is too late.
func (b *heldBody) pin() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pinned = true
	return !b.released
}

// attach returns req with the held body, edited. It is called before any release.
func (b *heldBody) attach(req *http.Request, change edit) *http.Request {
	if !b.whole || req.Body == nil {
		return req
	}
	req = req.WithContext(req.Context())
	req.GetBody = func() (io.ReadCloser, error) { return b.open(change) }
	req.Body, _ = b.open(change) // it is still held
	req.ContentLength, req.TransferEncoding = int64(len(b.bytes)-(change.to-change.from)+len(change.text)), nil
	if len(req.Trailer) > 0 {
		req.ContentLength = -1 // only a chunked body can have trailers
	}
	return req
}

func (b *heldBody) open(change edit) (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.released {
		return nil, errReleased
	}
	pieces := net.Buffers{b.bytes[:change.from], change.text, b.bytes[change.to:]}
	if len(b.bytes) > smallBody {
		return io.NopCloser(&pieces), nil // which forgets each piece once it is read
	}
	body := b.bytes
	if change.text != nil {
		body = slices.Concat(pieces...)
	}
	// Only in this form does net/http send it in one write with the header.
	return io.NopCloser(bytes.NewReader(body)), nil
}
