// Package scrape fetches an engine's metrics. Whatever the server does, a scrape ends in
// bounded time and memory, with a Sample or a short account of why there is none.
package scrape

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/target/engine"
)

// Limits on one scrape.
const (
	Timeout     = 5 * time.Second
	maxPageSize = 16 << 20

	identifyTimeout = 2 * time.Second
	// bytesPerSecond bounds the mean rate at which one target is read.
	bytesPerSecond = 2 << 20

	usualPath = "/metrics"
	// TensorRT-LLM's /metrics is JSON, and loses whatever is read from it.
	tensorRTPath = "/prometheus/metrics"
)

var errTimeout = errors.New("the scrape timed out")

// A Target is a server whose metrics are read again and again. It is not safe for
// concurrent use.
type Target struct {
	server *client.Server
	poller *client.Poller
	reader *enginemetrics.Reader
	url    string

	// given is the page that the URL names, under the server's root. If that is empty and the
	// root has a path, the root may be a page itself.
	given string
	// path is the one that was read last. It is settled from when it gives metrics until it
	// turns out to be the wrong page.
	path    string
	settled bool

	info engine.Info
	// current says that info need not be asked for, and pinned that it never will be.
	current, pinned bool
	stalled         bool // the server was too slow to say what it is

	started       string // the server's startHeader
	endsInNewline bool   // as the last good page did
	turns         turns
}

// New returns the target that a URL names: a server, or its page of metrics. The caller
// must Close it.
func New(endpoint client.Endpoint, access client.Access, table *enginemetrics.Table) *Target {
	t := &Target{}
	root := endpoint
	if path := endpoint.Path(); strings.HasSuffix(path, "metrics") {
		above := strings.TrimSuffix(path[:strings.LastIndexByte(path, '/')], "/prometheus")
		root, t.given = endpoint.At(above), path[len(above):]
	}
	t.server = client.NewServer(root, access)
	t.poller, t.reader = t.server.NewPoller(), enginemetrics.NewReader(table, t.server.Secrets.Quote)
	t.url = t.server.Secrets.Quote(endpoint.String())
	return t
}

// Know spares the target from finding out what its server is.
func (t *Target) Know(info engine.Info) { t.info, t.pinned = info, true }

// URL returns the target's address, fit to print and store.
func (t *Target) URL() string { return t.url }

// Number ends in #2, #3 and so on the URL of each target that would read like an earlier
// one's, as those do that differ only in their masked queries.
func Number(targets []*Target) {
	seen := map[string]int{}
	for _, t := range targets {
		if seen[t.url]++; seen[t.url] > 1 {
			t.url = fmt.Sprintf("%s#%d", t.url, seen[t.url])
		}
	}
}

// Page tells targets apart: two that have read the same page give the same. A query may
// pick a router's model or hold a secret, so it counts by its digest.
func (t *Target) Page() string {
	endpoint := t.server.Endpoint
	root, address := endpoint.Root(), strings.ToLower(endpoint.Address())
	if port, isLocal := strings.CutPrefix(address, "localhost:"); isLocal {
		address = "127.0.0.1:" + port
	}
	page := root.Scheme + "://" + address + root.Path + t.path
	if root.RawQuery == "" {
		return page
	}
	pairs := slices.Sorted(strings.SplitSeq(root.RawQuery, "&"))
	return fmt.Sprintf("%s?%x", page, sha256.Sum256([]byte(strings.Join(pairs, "&"))))
}

// Close closes the connection.
func (t *Target) Close() {
	t.poller.Close()
	t.server.Close()
}

// Scrape reads the metrics once.
func (t *Target) Scrape(ctx context.Context) enginemetrics.Scrape {
	if t.server.Endpoint.GRPC {
		return enginemetrics.Scrape{
			URL: t.url, State: enginemetrics.Off, At: time.Now(),
			Problem: "a gRPC port has no metrics: give the HTTP port that has them, which for Triton is usually 8002",
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, Timeout, errTimeout)
	defer cancel()
	result := t.find(ctx)
	t.path, t.settled = result.path, result.State == enginemetrics.Up || t.settled && !result.wrongPage
	if t.turns.see(&result.Scrape) {
		result.Sample = enginemetrics.Sample{Engine: result.Engine, Restarted: true}
		return result.failed(enginemetrics.Unreadable, "its counters keep beginning again, as when a load balancer takes turns between replicas: give each replica's URL").Scrape
	}
	switch result.State {
	case enginemetrics.Up:
		t.current = t.current && !result.Restarted
		t.nameModel(ctx, &result)
	case enginemetrics.Down:
		// What comes back may be another model, or another engine.
		t.current, t.settled = false, false
	case enginemetrics.Off:
		result.Problem += ": " + t.hint(ctx, result)
	default:
	}
	t.current = t.current && (!t.stalled || !result.wrongPage)
	result.Engine = cmp.Or(result.Engine, t.info.Name)
	return result.Scrape
}

// find reads the page that the URL names or, if it names none, the engine's own.
func (t *Target) find(ctx context.Context) attempt {
	switch {
	case t.settled:
		return t.read(ctx, t.path)
	case t.given != "" && t.given != usualPath:
		return t.read(ctx, t.given)
	case t.given != "" || t.server.Endpoint.Path() == "":
		return t.readOwn(ctx)
	}
	asPage := t.read(ctx, "")
	if !asPage.wrongPage {
		return asPage
	}
	if asPrefix := t.readOwn(ctx); asPrefix.State == enginemetrics.Up || t.info.Name != "" {
		return asPrefix
	}
	return asPage
}

func (t *Target) readOwn(ctx context.Context) attempt {
	info := t.identify(ctx)
	if info.Routes && info.MetricsPath == "" {
		// Its /metrics would be each worker's by turns, and would take a turn from the load.
		refused := attempt{Scrape: enginemetrics.Scrape{URL: t.url, At: time.Now()}, path: usualPath}
		return refused.failed(enginemetrics.Off, "no metrics")
	}
	result := t.read(ctx, cmp.Or(info.MetricsPath, usualPath))
	if result.format == formatJSON && result.path == usualPath {
		// It may be a TensorRT-LLM that did not say so.
		if other := t.read(ctx, tensorRTPath); other.State == enginemetrics.Up {
			return other
		}
	}
	return result
}

// identify asks the server what it is, since one engine's /metrics must not be read, and
// some name no model there.
func (t *Target) identify(ctx context.Context) *engine.Info {
	if !t.current && !t.pinned {
		ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
		defer cancel()
		// A server that is too busy to say, or is down, is still what it was.
		if info := engine.Identify(ctx, t.server); info.Name != "" || len(info.Models) > 0 {
			t.info = info
		}
		t.current, t.stalled = true, ctx.Err() != nil
	}
	return &t.info
}

func (t *Target) hint(ctx context.Context, result attempt) string {
	if result.hint != "" {
		return result.hint
	}
	info := t.identify(ctx)
	switch {
	case result.status/100 == 3:
		return "give the URL that it leads to"
	case result.status == http.StatusBadRequest && info.Name == "llama.cpp":
		return "if llama-server is a router, add ?model=NAME&autoload=false to the URL"
	case result.status == http.StatusOK && info.Name == "TGI":
		return "TGI has none until its first request"
	}
	return cmp.Or(info.MetricsHint, "check the URL, and that the engine's metrics are turned on")
}

func (t *Target) nameModel(ctx context.Context, result *attempt) {
	if len(result.Models) == 1 && result.Models[0].Name == "" {
		if listed := t.identify(ctx).Models; len(listed) == 1 {
			result.Models[0].Name = listed[0].Label
		}
	}
}
