package playground

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/target/engine"
	"tokenmeter/internal/wire"
)

const (
	lookTimeout = 5 * time.Second
	// A provider's list of models is long, and its requests are rationed.
	lookPeriod, providerLookPeriod = 2 * time.Second, time.Minute

	unreachable = "unreachable"
)

// Detect finds out what the server is, and whether it would take a request. It leaves alone
// one whose running answer a probe would cut.
func (e *Endpoint) Detect(ctx context.Context) error {
	if e.mustRest() {
		return nil
	}
	info, err := e.target.Detect(ctx)
	listing := unreachable
	if err == nil {
		listing = e.readListing(ctx)
		err = e.checkAccess(ctx, info)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	e.listing, e.looked = listing, time.Now()
	if info.Stalled && err == nil {
		e.listing = "" // the next look finishes the detection
	}
	if err != nil {
		err = errors.New(e.target.Secrets.Quote(err.Error()))
		e.state, e.problem = Down, sentence(err.Error())
		return err
	}
	e.state, e.problem, e.info, e.counters = Up, "", info, nil
	return nil
}

func (e *Endpoint) mustRest() bool { return e.asking.Load() > 0 && e.Info().CutsStreams }

// checkAccess tries the route that generates, with a body that no engine accepts. A list of
// models proves nothing: some are open to all, and some keys may generate but not list.
func (e *Endpoint) checkAccess(ctx context.Context, info engine.Info) error {
	listed := len(info.Models) > 0
	switch {
	case info.Stalled && !listed:
		return fmt.Errorf("%s takes connections and does not answer: check the server's log", e.URL())
	case listed && info.Version != "":
		return nil // an engine keeps its version behind its key, if not its list
	}
	page := e.tryRoute(ctx, e.target.BestProtocol(info))
	said := fmt.Sprintf("HTTP %d: %.120s", page.Status, e.target.Secrets.Quote(wire.ErrorMessage(page.Body)))
	switch {
	case page.Status == http.StatusUnauthorized, page.Status == http.StatusForbidden:
		return fmt.Errorf("%s denies access (%s): %s", e.URL(), said, e.keyAdvice())
	case listed:
		return nil
	case page.Status >= http.StatusBadGateway:
		return fmt.Errorf("%s is not serving (%s): wait until it is ready, or check its log", e.URL(), said)
	case hasNoRoute(page):
		return fmt.Errorf("%s lists no models and has no route to ask one (HTTP %d): check the port and the path, or give the whole route", e.URL(), page.Status)
	}
	return nil
}

// tryRoute returns an empty page if the protocol has no fixed route, or nothing answered.
func (e *Endpoint) tryRoute(ctx context.Context, name string) (page client.Page) {
	protocol, err := e.protocolNamed(name)
	if err != nil {
		return page
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	for _, route := range protocol.Traits().Routes {
		if route.GRPC || strings.Contains(route.Path, wire.ModelSegment) {
			continue
		}
		page, _ = e.target.Post(ctx, route, []byte(wire.ProbeBody)) // a real request will meet the same trouble
		if !hasNoRoute(page) {
			break
		}
	}
	return page
}

// hasNoRoute also knows a web site, which redirects or sends its page for any path.
func hasNoRoute(page client.Page) bool {
	isPage := page.Status == http.StatusOK && strings.HasPrefix(page.Header.Get("Content-Type"), "text/html")
	redirects := page.Status/100 == 3
	return isPage || redirects || slices.Contains([]int{http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}, page.Status)
}

func (e *Endpoint) keyAdvice() string {
	switch {
	case !e.target.Added:
		return "start tokenmeter ui with the right --api-key"
	case e.target.Access.APIKey == "":
		return "add it with its API key"
	}
	return "check the API key, and add it again"
}

// readListing sums up the server's list of models, which changes if it dies or is replaced.
func (e *Endpoint) readListing(ctx context.Context) string {
	page, failure := e.get(ctx, wire.Route{Path: "/models", Versioned: true})
	if failure != "" {
		return failure
	}
	return fmt.Sprint(page.Status, gjson.Get(page.Body, "data.#.[id,owned_by,max_model_len,meta.n_ctx]").Raw)
}

func (e *Endpoint) get(ctx context.Context, route wire.Route) (page client.Page, failure string) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	page, err := e.target.Fetch(ctx, wire.Call{Route: route})
	_, refused := errors.AsType[*client.UnreachableError](err)
	switch {
	case err == nil:
		return page, ""
	case refused, ctx.Err() != nil:
		return page, unreachable
	}
	return page, "not HTTP" // as from a port that speaks only gRPC
}

// detectIfChanged costs one request while the server stays as it was.
func (e *Endpoint) detectIfChanged(ctx context.Context) {
	if e.mustRest() {
		return
	}
	listing := e.readListing(ctx)
	e.mu.Lock()
	same := listing == e.listing
	e.mu.Unlock()
	if !same && ctx.Err() == nil {
		_ = e.Detect(ctx) // its View says what went wrong
	}
}

// recheck notices a server that died, came back or changed its models.
func (e *Endpoint) recheck(ctx context.Context) {
	if !e.rechecking.CompareAndSwap(false, true) {
		return
	}
	defer e.rechecking.Store(false)
	if !e.claimLook() {
		return
	}
	if e.Info().CutsStreams && e.View().State == Up {
		// Its list would end other people's answers. A path that it does not serve ends none.
		if page, failure := e.get(ctx, wire.Route{Path: "/"}); failure == "" && page.Status < http.StatusBadGateway {
			return
		}
	}
	e.detectIfChanged(ctx)
}

// claimLook reports whether a look is due. None is while an answer is being timed.
func (e *Endpoint) claimLook() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	period := lookPeriod
	if e.info.Name == "" && e.target.Endpoint.Root().Scheme == "https" {
		period = providerLookPeriod
	}
	if e.state == Connecting || e.asking.Load() > 0 || time.Since(e.looked) < period {
		return false
	}
	e.looked = time.Now()
	return true
}

// learnFrom takes a real request as the best evidence of the server's state.
func (e *Endpoint) learnFrom(r *meter.Record, problem string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case r.Outcome == meter.OK:
		e.state, e.problem = Up, ""
	case r.Outcome == meter.Connect:
		e.state, e.problem, e.listing = Down, problem, unreachable
	case r.Status == http.StatusUnauthorized:
		e.state, e.problem = Down, problem
	}
}

// refreshContexts learns the contexts that an engine reveals only of the models in its memory.
func (e *Endpoint) refreshContexts(ctx context.Context) engine.Info {
	e.mu.Lock()
	info, listing := e.info, e.listing
	e.mu.Unlock()
	info.Models = slices.Clone(info.Models)
	info.Refresh(ctx, e.target.Server)

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.listing == listing && ctx.Err() == nil {
		e.info = info
	}
	return e.info
}
