package proxy

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/wire"
)

// An exchange is one metered request.
type exchange struct {
	*Proxy
	request *http.Request
	arrived time.Time
	body    *heldBody

	route    wire.Match
	protocol wire.Protocol
	relayer  wire.Relayer
	document gjson.Result // the body; empty if it could not be read
	ask      wire.Ask
	editor   wire.Editor // nil if nothing may be changed

	listing *listing
	model   *model
	habit   *habit

	started time.Time // at the upstream
	status  int       // the upstream's
	tap     tap
	tally   tally
}

// newExchange returns nil for a request that is not to be metered.
func (p *Proxy) newExchange(r *http.Request, route wire.Match, body *heldBody, arrived time.Time) *exchange {
	x := &exchange{Proxy: p, request: r, arrived: arrived, body: body, route: route, listing: p.catalog.current.Load()}
	var relayers []wire.Protocol
	for _, protocol := range route.Protocols {
		if _, ok := protocol.(wire.Relayer); ok {
			relayers = append(relayers, protocol)
		}
	}
	if len(relayers) == 0 {
		return nil
	}
	var understood bool
	problem, detail := x.readDocument()
	for _, protocol := range relayers {
		if understood = problem == "" && x.relay(protocol); understood {
			break
		}
	}
	if !understood {
		if route.Route.Path == rootPath {
			return nil
		}
		if problem == "" {
			problem, detail = faultRequest, "it is not a request of the route's protocol"
		}
		// Of the protocols that share the route, the engine's own is the likeliest.
		native := slices.IndexFunc(relayers, func(p wire.Protocol) bool { return p.Traits().Name == x.listing.engine.Native })
		x.protocol, x.document = relayers[max(native, 0)], gjson.Result{}
		x.relayer, _ = x.protocol.(wire.Relayer)
		x.ask = wire.Ask{Protocol: x.protocol}
		p.faults.note(problem, detail)
	}
	if x.ask.Model == "" {
		x.ask.Model = route.Model + r.URL.Query().Get("model_endpoint_name")
	}
	x.model = x.listing.find(x.ask.Model)
	x.habit = x.model.habit(requestKind{x.protocol.Traits().Name, x.ask.Stream})
	return x
}

func (x *exchange) readDocument() (problem fault, detail string) {
	if !x.body.whole {
		return faultRequestSize, "its body broke off, or is past --max-body or the room for all bodies"
	}
	text, err := decompress(x.request.Header, x.body.bytes, func(n int) bool {
		return int64(x.body.taken) < x.cfg.MaxBody && x.body.take(n)
	})
	if err != nil {
		return faultRequest, err.Error()
	}
	if x.document, err = wire.ParseObject(string(text)); err != nil {
		return faultRequest, "its body is not a JSON object"
	}
	return "", ""
}

func (x *exchange) relay(protocol wire.Protocol) (ok bool) {
	x.guard(func() {
		x.protocol = protocol
		x.relayer, _ = protocol.(wire.Relayer)
		x.ask, x.editor, ok = x.relayer.Relay(x.route.Route, x.document)
	})
	if x.cfg.Passthrough || !ok {
		x.editor = nil
	}
	return ok
}

// guard keeps a bug in metering from the response. It reports whether f returned.
func (p *Proxy) guard(f func()) (returned bool) {
	defer func() {
		if cause := recover(); cause != nil {
			p.faults.note(faultPanic, explain(fmt.Errorf("%v", cause)))
		}
	}()
	f()
	return true
}

// serve forwards the request, and has it recorded however that ends.
func (x *exchange) serve(w http.ResponseWriter, bodyErr error) {
	x.tap = tap{ResponseWriter: w, exchange: x, control: http.NewResponseController(w)}
	defer func() {
		callerLeft := bodyErr != nil || !x.tap.finished && (x.request.Context().Err() != nil || x.tap.err != nil)
		x.tap.leave()
		x.record(callerLeft)
	}()
	if bodyErr != nil {
		refuseBody(w, x.relayer, bodyErr)
		return
	}
	if !x.habit.givesInput.Load() {
		x.startInputCount()
	}
	x.forward(&x.tap, x.request, x, x.relayer)
	x.tap.finish()
}

// RoundTrip implements http.RoundTripper. It asks the engine for its counts where it may,
// and sends the caller's own request if the engine takes that badly.
func (x *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	if x.editor != nil && req.Header.Get("Accept-Encoding") != "" {
		req.Header.Set("Accept-Encoding", "identity") // counts cannot be put into a compressed body
	}
	amended := x.amend()
	if amended == nil {
		return x.send(req)
	}
	asking := req.WithContext(req.Context())
	setBody(asking, amended)
	resp, err := x.send(asking)
	if err != nil || resp.StatusCode != http.StatusBadRequest && resp.StatusCode != http.StatusUnprocessableEntity {
		return resp, err
	}
	_, _ = io.CopyN(io.Discard, resp.Body, max(resp.ContentLength, 0)) // so that the connection can be used again
	_ = resp.Body.Close()
	x.relay(x.protocol) // for an editor that has nothing to hide
	if resp, err = x.send(req); err == nil && resp.StatusCode == http.StatusOK {
		x.habit.refusesAsking.Store(true)
	}
	return resp, err
}

func (x *exchange) amend() (body []byte) {
	if x.editor != nil && !x.habit.refusesAsking.Load() && !x.listing.engine.CountsUnasked && encodingOf(x.request.Header) == "" {
		x.guard(func() { body = x.editor.Request(x.body.bytes) })
	}
	return body
}

func (x *exchange) send(req *http.Request) (resp *http.Response, err error) {
	x.status = 0
	if resp, x.started, err = x.upstream.send(req); err == nil {
		x.status = resp.StatusCode
	}
	return resp, err
}
