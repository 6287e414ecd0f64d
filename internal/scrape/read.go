package scrape

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"tokenmeter/internal/vitals"
)

const textFormat = "text/plain; version=0.0.4"

var (
	errTooLarge = fmt.Errorf("the page is larger than the limit of %d MiB", MaxPageSize>>20)
	errCut      = errors.New("the connection broke in the middle of the page")
)

// An attempt is the reading of one path.
type attempt struct {
	vitals.Scrape
	// wrongPage says that the server's metrics may be at another path.
	wrongPage bool
}

func (a attempt) failed(state vitals.State, format string, args ...any) attempt {
	a.State, a.Problem = state, fmt.Sprintf(format, args...)
	a.wrongPage = a.wrongPage || state == vitals.Off
	return a
}

func (t *Target) read(ctx context.Context, path string) attempt {
	t.lastPath = path
	resp, err := t.poller.Get(ctx, path, textFormat)
	result := attempt{Scrape: vitals.Scrape{URL: t.url, State: vitals.Up, At: time.Now()}}
	switch {
	case ctx.Err() != nil && err != nil:
		return result.failed(vitals.Down, "no answer within %s", Timeout)
	case err != nil:
		return result.failed(vitals.Down, "%s", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return result.refused(resp.StatusCode)
	}

	page := &boundedPage{source: resp.Body}
	if resp.Header.Get("Content-Encoding") == "gzip" {
		if page.source, err = gzip.NewReader(resp.Body); err != nil {
			return result.failed(vitals.Unreadable, "the page is not the gzip that it claims to be")
		}
	}
	buffered := bufio.NewReader(page)
	if format := otherFormat(buffered); format != "" {
		result.wrongPage = true
		return result.failed(vitals.Unreadable, "the page is %s, not Prometheus metrics: check the URL", format)
	}
	result.Sample, err = t.reader.Read(buffered, result.At)
	result.Rest = time.Duration(page.size) * time.Second / bytesPerSecond
	switch {
	case err == nil:
		return result
	case errors.Is(err, vitals.ErrNoMetrics), errors.Is(err, vitals.ErrNoEngine):
		return result.failed(vitals.Off, "%s", err)
	case errors.Is(err, errCut) && ctx.Err() != nil:
		return result.failed(vitals.Down, "the page had not ended within %s", Timeout)
	case errors.Is(err, errCut):
		return result.failed(vitals.Down, "%s", err)
	}
	return result.failed(vitals.Unreadable, "%s", err)
}

func (a attempt) refused(status int) attempt {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return a.failed(vitals.Denied, "HTTP %d: the server wants a key, or another one", status)
	case status/100 == 3:
		return a.failed(vitals.Off, "HTTP %d, a redirect that is not followed", status)
	case status == http.StatusNotImplemented, status/100 == 2, status/100 == 4 && status != http.StatusTooManyRequests:
		return a.failed(vitals.Off, "no metrics (HTTP %d)", status)
	}
	return a.failed(vitals.Down, "HTTP %d %s", status, http.StatusText(status))
}

// otherFormat goes by how a page opens, since content types are often wrong.
func otherFormat(page *bufio.Reader) string {
	const enough = 16
	start, _ := page.Peek(enough) // an error comes again at the next read
	switch start = bytes.TrimLeft(start, " \t\r\n\ufeff"); {
	case len(start) == 0:
		return ""
	case start[0] == '<':
		return "HTML"
	case start[0] == '{', start[0] == '[':
		return "JSON"
	}
	return ""
}

// A boundedPage fails at the limit, so that part of a page never passes for the whole.
type boundedPage struct {
	source io.Reader
	size   int
	err    error
}

func (p *boundedPage) Read(buffer []byte) (n int, err error) {
	if p.err != nil {
		return 0, p.err
	}
	n, p.err = p.source.Read(buffer)
	if p.size += n; p.size > MaxPageSize {
		p.err = errTooLarge
	} else if p.err != nil && !errors.Is(p.err, io.EOF) {
		p.err = errCut
	}
	return n, p.err
}
