package scrape

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"tokenmeter/internal/enginemetrics"
)

const (
	textFormat = "text/plain; version=0.0.4"
	// startHeader changes when llama.cpp restarts, which its page does not tell.
	startHeader = "Process-Start-Time-Unix"
)

// An attempt is the reading of one path.
type attempt struct {
	enginemetrics.Scrape
	// wrongPage says that the server's metrics may be at another path.
	wrongPage bool
	path      string
	status    int
	format    string // of a page that is not metrics, if that is known
	hint      string // the next step, if the page itself shows it
}

func (a attempt) failed(state enginemetrics.State, format string, args ...any) attempt {
	a.State, a.Problem = state, fmt.Sprintf(format, args...)
	a.wrongPage = a.wrongPage || state == enginemetrics.Off
	return a
}

func (t *Target) read(ctx context.Context, path string) attempt {
	resp, err := t.poller.Get(ctx, path, textFormat)
	result := attempt{Scrape: enginemetrics.Scrape{URL: t.url, State: enginemetrics.Up, At: time.Now()}, path: path}
	switch {
	case ctx.Err() != nil && err != nil:
		return result.failed(enginemetrics.Down, "no answer %s", inTime(ctx))
	case err != nil:
		return result.failed(enginemetrics.Down, "%s", err)
	}
	defer resp.Body.Close()
	if result.status = resp.StatusCode; result.status != http.StatusOK {
		return result.refused(result.status)
	}
	t.noteStart(resp.Header.Get(startHeader))

	page := &boundedPage{source: connection{resp.Body}}
	// Where a page ends only by the connection's closing, a cut shows only in its last line.
	page.needsNewline = t.endsInNewline && resp.Close && resp.ContentLength < 0 && len(resp.TransferEncoding) == 0
	if err = page.decompress(resp.Header.Get("Content-Encoding")); err == nil {
		result.Sample, err = t.reader.Read(page, result.At)
	}
	result.Rest = time.Duration(page.size) * time.Second / bytesPerSecond
	if err != nil {
		return result.unread(ctx, err, page.format())
	}
	t.endsInNewline = page.last == '\n'
	return result
}

func (t *Target) noteStart(started string) {
	if started == "" {
		return
	}
	if t.started != "" && t.started != started {
		t.reader.NoteRestart()
	}
	t.started = started
}

func inTime(ctx context.Context) string {
	if errors.Is(context.Cause(ctx), errTimeout) {
		return "within " + Timeout.String()
	}
	return "when the scrape was stopped"
}

func (a attempt) unread(ctx context.Context, err error, format string) attempt {
	router, isRouters := errors.AsType[*enginemetrics.RouterError](err)
	switch {
	case isRouters:
		a.Engine, a.hint = router.Name, "give each worker's URL"
		return a.failed(enginemetrics.Off, "%s", err)
	case errors.Is(err, errCut) && ctx.Err() != nil:
		return a.failed(enginemetrics.Down, "the page had not ended %s", inTime(ctx))
	case errors.Is(err, errCut):
		return a.failed(enginemetrics.Down, "%s", err)
	case format != "":
		a.wrongPage, a.format = true, format
		return a.failed(enginemetrics.Unreadable, "the page is %s, not Prometheus metrics: check the URL", format)
	case errors.Is(err, enginemetrics.ErrNotMetrics):
		a.wrongPage = true
		return a.failed(enginemetrics.Unreadable, "%s: check the URL", err)
	case errors.Is(err, enginemetrics.ErrNoMetrics), errors.Is(err, enginemetrics.ErrNoEngine):
		return a.failed(enginemetrics.Off, "%s", err)
	}
	return a.failed(enginemetrics.Unreadable, "%s", err)
}

func (a attempt) refused(status int) attempt {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return a.failed(enginemetrics.Denied, "HTTP %d: the server wants a key, or another one", status)
	case status/100 == 3:
		return a.failed(enginemetrics.Off, "HTTP %d, a redirect that is not followed", status)
	case status == http.StatusNotImplemented, status/100 == 2, status/100 == 4 && status != http.StatusTooManyRequests:
		return a.failed(enginemetrics.Off, "no metrics (HTTP %d)", status)
	}
	return a.failed(enginemetrics.Down, "HTTP %d %s", status, cmp.Or(http.StatusText(status), "(unknown)"))
}
