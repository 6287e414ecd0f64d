package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"
)

// A heldBody is as much of a request's body as was read ahead.
type heldBody struct {
	bytes  []byte
	whole  bool
	budget *budget
	taken  int
}

// take makes room for more of the body, in any form.
func (b *heldBody) take(n int) bool {
	if !b.budget.take(n) {
		return false
	}
	b.taken += n
	return true
}

func (b *heldBody) release() { b.budget.give(b.taken) }

// readAhead reads a body before it is forwarded, if it fits the limit, and leaves r ready
// to be sent. Forwarded as it comes, net/http may close it when the response begins, and
// the upstream's connection with it.
func (p *Proxy) readAhead(w http.ResponseWriter, r *http.Request, limit int64) (*heldBody, error) {
	body := &heldBody{budget: &p.held, whole: r.ContentLength == 0}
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
		setBody(r, body.bytes)
		return body, nil
	}
	_ = control.EnableFullDuplex()
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body.bytes), r.Body), r.Body}
	return body, nil
}

// read grows its buffer only as bytes come, since a stated length costs a caller nothing.
func (b *heldBody) read(r *http.Request, limit int64) error {
	const firstSize = 32 << 10
	if r.ContentLength > 0 {
		limit = r.ContentLength
	}
	for {
		if len(b.bytes) == cap(b.bytes) {
			// One byte over the limit shows the end, or that there is more.
			size := int(min(int64(max(2*cap(b.bytes), firstSize)), limit+1))
			if size == cap(b.bytes) || !b.take(size-cap(b.bytes)) {
				return nil
			}
			b.bytes = append(make([]byte, 0, size), b.bytes...)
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

func setBody(r *http.Request, body []byte) {
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	if len(r.Trailer) > 0 {
		r.ContentLength = -1 // only a chunked body can have trailers
	}
}
