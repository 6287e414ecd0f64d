// Package scrape fetches an engine's metrics. Whatever the server does, a scrape ends in
// bounded time and memory, with a Sample or a short account of why there is none.
package scrape

import (
	"cmp"
	"context"
	"strings"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/engine"
	"tokenmeter/internal/vitals"
)

// Limits on one scrape.
const (
	Timeout     = 5 * time.Second
	MaxPageSize = 16 << 20

	identifyTimeout = 2 * time.Second
	// bytesPerSecond bounds the mean rate at which one target is read.
	bytesPerSecond = 2 << 20

	usualPath = "/metrics"
)

// A Target is a server whose metrics are read again and again. It is not safe for
// concurrent use.
type Target struct {
	server *client.Server
	poller *client.Poller
	reader *vitals.Reader
	url    string

	// given is the page that the URL may have named, under the server's root. It is used
	// for as long as it is not found to be something else.
	given    string
	hasGiven bool
	lastPath string
	info     *engine.Info // nil until it is needed, and again once the server has been down
}

// New returns the target that a URL names: a server, or its page of metrics. The caller
// must Close it.
func New(endpoint client.Endpoint, access client.Access, table *vitals.Table) *Target {
	t := &Target{hasGiven: endpoint.Path() != ""}
	root := endpoint
	if path := endpoint.Path(); strings.HasSuffix(path, "metrics") {
		above := strings.TrimSuffix(path[:strings.LastIndexByte(path, '/')], "/prometheus")
		root, t.given = endpoint.At(above), path[len(above):]
	}
	t.server = client.NewServer(root, access)
	t.poller, t.reader = t.server.NewPoller(), vitals.NewReader(table, t.server.Secrets.Quote)
	t.url = t.server.Secrets.Quote(endpoint.String())
	return t
}

// Know spares the target from finding out what its server is.
func (t *Target) Know(info engine.Info) { t.info = &info }

// URL returns the target's address, fit to print and store.
func (t *Target) URL() string { return t.url }

// Page tells targets apart: two that have read the same page give the same.
func (t *Target) Page() string {
	return t.server.Endpoint.At(t.server.Endpoint.Path() + t.lastPath).String()
}

// Close closes the connection.
func (t *Target) Close() {
	t.poller.Close()
	t.server.Close()
}

// Scrape reads the metrics once.
func (t *Target) Scrape(ctx context.Context) vitals.Scrape {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	result := t.find(ctx)
	switch result.State {
	case vitals.Up:
		t.nameModel(ctx, &result)
	case vitals.Down:
		t.info = nil // what comes back may be another model
	case vitals.Off:
		result.Problem += ": " + cmp.Or(t.identify(ctx).MetricsHint, "check the URL, and that the engine's metrics are turned on")
	default:
	}
	if t.info != nil {
		result.Engine = cmp.Or(result.Engine, t.info.Name)
	}
	return result.Scrape
}

// find reads the page that was given or, if that is no such page, the engine's own.
func (t *Target) find(ctx context.Context) attempt {
	if !t.hasGiven {
		return t.read(ctx, cmp.Or(t.identify(ctx).MetricsPath, usualPath))
	}
	result := t.read(ctx, t.given)
	if !result.wrongPage {
		return result
	}
	path := cmp.Or(t.identify(ctx).MetricsPath, usualPath)
	if path == t.given || t.given != "" && t.given != usualPath {
		return result
	}
	t.hasGiven = false
	return t.read(ctx, path)
}

// identify asks the server what it is, since one engine's /metrics must not be read, and
// some name no model there.
func (t *Target) identify(ctx context.Context) *engine.Info {
	if t.info == nil {
		ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
		defer cancel()
		t.info = new(engine.Identify(ctx, t.server))
	}
	return t.info
}

func (t *Target) nameModel(ctx context.Context, result *attempt) {
	if len(result.Models) == 1 && result.Models[0].Name == "" {
		if listed := t.identify(ctx).Models; len(listed) == 1 {
			result.Models[0].Name = listed[0].Label
		}
	}
}
