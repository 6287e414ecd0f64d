package transport

import (
	"bufio"
	"bytes"
	"net/http"
	"net/url"
	"strconv"
)

// One request on a connection is much like the last, and so is its response. These keep what
// net/http made of the last head, since writing and parsing it are a tenth of a short request's cost.

// A requestHead is the text of a head, cut where the body's size goes.
type requestHead struct {
	head          *http.Request
	before, after []byte // after is empty if the method takes no body
}

// encodeHead writes a head for the server, or else for a proxy that is handed requests.
func encodeHead(head *http.Request, proxy *url.URL) (requestHead, error) {
	write := head.Write
	if proxy != nil {
		handed := head.Clone(head.Context())
		authorizeProxy(handed.Header, proxy)
		write = handed.WriteProxy
	}
	var text bytes.Buffer
	if err := write(&text); err != nil {
		return requestHead{}, err
	}
	before, after, _ := bytes.Cut(bytes.Clone(text.Bytes()), []byte(lengthField+"0"))
	return requestHead{head, before, after}, nil
}

const lengthField = "\r\nContent-Length: "

// writeWith writes the head, and then the body of req.
func (h requestHead) writeWith(buffer *bytes.Buffer, req Request) error {
	const mostDigits = 20
	buffer.Grow(len(h.before) + len(lengthField) + mostDigits + len(h.after) + req.Size + bytes.MinRead)
	buffer.Write(h.before)
	if len(h.after) == 0 {
		return nil
	}
	buffer.Write(strconv.AppendInt(append(buffer.AvailableBuffer(), lengthField...), int64(req.Size), 10))
	buffer.Write(h.after)
	_, err := buffer.ReadFrom(req.Body)
	return err
}

// A responseHead is the latest head of a chunked response, with its text.
type responseHead struct {
	text   []byte
	parsed *http.Response
}

// read is http.ReadResponse, but that the body of a chunked response is left to the caller.
func (h *responseHead) read(r *bufio.Reader, head *http.Request) (*http.Response, error) {
	buffered, _ := r.Peek(r.Buffered())
	if h.parsed != nil && h.parsed.Request == head && bytes.HasPrefix(buffered, h.text) {
		_, _ = r.Discard(len(h.text))
		return new(*h.parsed), nil
	}
	// A bare line feed could end the head sooner.
	const lineEnd = "\r\n"
	lines, _, whole := bytes.Cut(buffered, []byte(lineEnd+lineEnd))
	whole = whole && bytes.Count(lines, []byte("\n")) == bytes.Count(lines, []byte(lineEnd))
	h.text, h.parsed = append(append(h.text[:0], lines...), lineEnd+lineEnd...), nil

	resp, err := http.ReadResponse(r, head)
	if err == nil && whole && isChunked(resp) {
		h.parsed = new(*resp)
	}
	return resp, err
}
