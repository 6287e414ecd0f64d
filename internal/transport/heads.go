package transport

import (
	"bufio"
	"bytes"
	"maps"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"
)

// heads keeps what net/http made of the latest heads to and from a server. One request is much
// like the last, as is its response, and their heads are a tenth of a short request's cost.
type heads struct {
	sent     atomic.Pointer[requestHead]
	received atomic.Pointer[responseHead]
}

// A requestHead is the text of a head, cut where the body's size goes.
type requestHead struct {
	head          *http.Request
	before, after []byte // after is empty if the method takes no body
}

// encode writes a head for the server, or else for a proxy that is handed requests.
func (h *heads) encode(head *http.Request, proxy *url.URL) (*requestHead, error) {
	if last := h.sent.Load(); last != nil && last.head == head {
		return last, nil
	}
	write := head.Write
	if proxy != nil {
		handed := head.Clone(head.Context())
		authorizeProxy(handed.Header, proxy)
		write = handed.WriteProxy
	}
	var text bytes.Buffer
	if err := write(&text); err != nil {
		return nil, err
	}
	before, after, _ := bytes.Cut(text.Bytes(), []byte(lengthField+"0"))
	encoded := &requestHead{head, before, after}
	h.sent.Store(encoded)
	return encoded, nil
}

const lineEnd, lengthField = "\r\n", "\r\nContent-Length: "

// writeWith writes the head, and then the body of req.
func (h *requestHead) writeWith(buffer *bytes.Buffer, req Request) error {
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

// A responseHead is the head of a chunked response, with its lines.
type responseHead struct {
	lines  []string
	parsed http.Response
}

// read is http.ReadResponse, but that the body of a chunked response is left to the caller.
func (h *heads) read(r *bufio.Reader, head *http.Request) (*http.Response, error) {
	buffered, _ := r.Peek(r.Buffered())
	end := bytes.Index(buffered, []byte("\n"+lineEnd))
	if end < 0 {
		return http.ReadResponse(r, head)
	}
	text := string(buffered[:end+1])
	if last := h.received.Load(); last != nil && last.parsed.Request == head {
		if resp := last.amend(text); resp != nil {
			_, _ = r.Discard(len(text) + len(lineEnd))
			return resp, nil
		}
	}
	resp, err := http.ReadResponse(r, head)
	// With a bare line feed or a folded line, a line may be no field.
	plain := strings.Count(text, "\n") == strings.Count(text, lineEnd) && !strings.Contains(text, "\n ") && !strings.Contains(text, "\n\t")
	if err == nil && plain && isChunked(resp) {
		h.received.Store(&responseHead{slices.Collect(strings.Lines(text)), *resp})
	}
	return resp, err
}

// amend returns the response whose head is text, unless that differs from this one in more than the values
// of its date and its extension fields, such as an id.
func (h *responseHead) amend(text string) *http.Response {
	resp, shared := new(h.parsed), true
	for _, known := range h.lines {
		line := text[:strings.IndexByte(text, '\n')+1]
		if text = text[len(line):]; line == known {
			continue
		}
		name, _, _ := strings.Cut(known, ":")
		key := http.CanonicalHeaderKey(name)
		value, named := strings.CutPrefix(line, name+":")
		value, ended := strings.CutSuffix(value, lineEnd)
		inert := key == "Date" || strings.HasPrefix(key, "X-") // net/http acts on neither
		if !named || !ended || !inert || len(resp.Header[key]) != 1 || !httpguts.ValidHeaderFieldValue(value) {
			return nil
		}
		if shared {
			resp.Header, shared = maps.Clone(resp.Header), false
		}
		resp.Header[key] = []string{textproto.TrimString(value)}
	}
	if text != "" {
		return nil
	}
	return resp
}
