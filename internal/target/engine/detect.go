// Package engine finds out what is serving a URL, by harmless requests only.
package engine

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/client"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/wire"
)

const (
	// The first probe has time to connect, so that an unreachable server is told from
	// a slow one.
	firstProbeTimeout = transport.ConnectTimeout + time.Second
	probeTimeout      = 3 * time.Second
	detectTimeout     = 15 * time.Second

	maxModels        = 1000
	maxContextLength = 1 << 30
	maxVersionSize   = 40

	// simulatorHeader comes from tokenmeter sim, whichever engine it poses as.
	simulatorHeader = "X-Tokenmeter-Sim"
)

// metricsLine matches a Prometheus comment or sample.
var metricsLine = regexp.MustCompile(`(?m)^(# (HELP|TYPE) |[a-zA-Z_:][\w:]*(\{.*\})? +[-+]?\d)`)

// Detect probes a server. It fails only if the server cannot be reached: any
// other trouble is left for a real request to meet.
func Detect(ctx context.Context, server *client.Server) (Info, error) {
	bounded, cancel := context.WithTimeout(ctx, detectTimeout)
	defer cancel()
	d := detector{server: server}
	var err error
	if server.Endpoint.GRPC {
		err = d.overGRPC(bounded, firstProbeTimeout)
	} else {
		err = d.overHTTP(bounded)
	}
	if unreachable, ok := errors.AsType[*client.UnreachableError](err); ok {
		return Info{}, unreachable
	}
	d.Simulated = d.Simulated || d.sawSimulator
	d.Stalled = d.stalled
	return d.Info, ctx.Err()
}

// Identify is Detect over HTTP for a caller that will read the metrics itself. It does not
// try them, so MetricsPath is where they would be, and MetricsHint what to do if they are not.
func Identify(ctx context.Context, server *client.Server) Info {
	d := detector{server: server, trustsMetrics: true}
	_ = d.overHTTP(ctx) // the caller's own request will meet the same trouble
	return d.Info
}

// Refresh asks again for what an engine reveals only once its model is loaded.
func (info *Info) Refresh(ctx context.Context, server *client.Server) {
	d := detector{Info: *info, server: server}
	d.readLoadedModels(ctx)
	*info = d.Info
}

// A detector gathers Info, one probe at a time.
type detector struct {
	Info
	server        *client.Server
	stalled       bool // a probe timed out, so the next would too
	sawSimulator  bool
	trustsMetrics bool
}

func (d *detector) overHTTP(ctx context.Context) error {
	page, err := d.fetch(ctx, wire.Call{Route: wire.Route{Path: "/models", Versioned: true}}, firstProbeTimeout)
	// A port that speaks only gRPC hangs up on HTTP/1.1, or refuses its content type.
	if (err != nil || page.Status == http.StatusUnsupportedMediaType) && !d.stalled && d.overGRPC(ctx, probeTimeout) == nil {
		return nil
	}
	if _, unreachable := errors.AsType[*client.UnreachableError](err); unreachable {
		return err
	}

	listing := document(page).Get("data")
	listing.ForEach(func(_, model gjson.Result) bool {
		return d.addModel(model.Get("id").Str, model)
	})
	for _, candidate := range candidates(listing.Get("0"), page.Header.Get("Server")) {
		if d.try(ctx, candidate) {
			break
		}
	}
	d.readLoadedModels(ctx)
	return nil
}

// try reports whether the server is of the signature's kind, and if so learns what it can.
func (d *detector) try(ctx context.Context, s signature) bool {
	about := document(d.probe(ctx, s.page, ""))
	if s.proof != "" && !about.Get(s.proof).Exists() {
		return false
	}
	names := about.Get(s.models)
	if s.index.proves || len(d.Models) == 0 && !names.Exists() {
		index := document(d.probe(ctx, s.index.page, s.index.body))
		if names = index.Get(s.index.names); s.index.proves && !index.IsObject() {
			return false
		}
	}
	if len(d.Models) == 0 {
		names.ForEach(func(_, name gjson.Result) bool { return d.addModel(name.Str, gjson.Result{}) })
	}
	d.Engine, d.ContextLength = s.Engine, contextLength(about, s.context)
	d.setVersion(about.Get(s.version).Str)
	if s.Routes {
		s.metricsHint = d.pointToWorkers(about.Get("workers"))
	}
	if d.trustsMetrics {
		d.MetricsPath, d.MetricsHint = s.metrics, s.metricsHint
		return true
	}

	served := about.Get(s.metricsFlag).Bool()
	if s.metricsFlag == "" {
		page := d.probe(ctx, s.metrics, "")
		// TGI's page is blank until its first request.
		served = page.Status == http.StatusOK && (metricsLine.MatchString(page.Body) || s.Name == tgi && strings.TrimSpace(page.Body) == "")
	}
	if served {
		d.MetricsPath = s.metrics
	} else if !d.stalled {
		d.MetricsHint = s.metricsHint
	}
	return true
}

// readLoadedModels learns the context that Ollama has given each model in memory.
func (d *detector) readLoadedModels(ctx context.Context) {
	if d.Name != ollama {
		return
	}
	lengths := map[string]int{}
	document(d.probe(ctx, "/api/ps", "")).Get("models").ForEach(func(_, loaded gjson.Result) bool {
		lengths[loaded.Get("name").Str] = contextLength(loaded, "context_length")
		return len(lengths) < maxModels
	})
	for i := range d.Models {
		d.Models[i].ContextLength = lengths[d.Models[i].ID]
	}
}

func (d *detector) setVersion(version string) {
	d.Version = scrub.Clip(d.server.Secrets.Quote(version), maxVersionSize)
}

// addModel reports whether there is room for more.
func (d *detector) addModel(id string, entry gjson.Result) bool {
	// Triton lists each version of a model.
	if last := len(d.Models) - 1; id == "" || last >= 0 && d.Models[last].ID == id {
		return true
	}
	model := Model{
		ID: id, Label: d.server.Secrets.Quote(id),
		ContextLength: contextLength(entry, "max_model_len", "meta.n_ctx", "context_length", "context_window",
			"metadata.max_request_context_length", "rayllm_metadata.max_request_context_length"),
	}
	entry.Get("aliases").ForEach(func(_, alias gjson.Result) bool {
		if alias.Str != "" {
			model.Aliases = append(model.Aliases, alias.Str)
		}
		return len(model.Aliases) < maxModels
	})
	d.Models = append(d.Models, model)
	return len(d.Models) < maxModels
}

func contextLength(doc gjson.Result, paths ...string) int {
	for _, path := range paths {
		if n := doc.Get(path).Num; n >= 1 && n <= maxContextLength {
			return int(n)
		}
	}
	return 0
}

// probe gets a page, or posts a body to it. A probe that fails gives an empty page.
func (d *detector) probe(ctx context.Context, path, body string) client.Page {
	if path == "" {
		return client.Page{}
	}
	call := wire.Call{Route: wire.Route{Path: path}}
	if body != "" {
		call.Body = []byte(body)
	}
	page, _ := d.fetch(ctx, call, probeTimeout)
	return page
}

func (d *detector) fetch(ctx context.Context, call wire.Call, timeout time.Duration) (client.Page, error) {
	if d.stalled {
		return client.Page{}, context.DeadlineExceeded
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	page, err := d.server.Fetch(ctx, call)
	d.sawSimulator = d.sawSimulator || page.Header.Get(simulatorHeader) != ""
	if err != nil {
		d.stalled = ctx.Err() != nil || time.Since(began) >= transport.ConnectTimeout
		return client.Page{Header: page.Header}, err
	}
	return page, nil
}

// document is empty unless the page is JSON under status 200.
func document(page client.Page) gjson.Result {
	if page.Status != http.StatusOK {
		return gjson.Result{}
	}
	doc, _ := wire.ParseJSON(page.Body) // a page that is not JSON reveals nothing
	return doc
}
