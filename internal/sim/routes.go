package sim

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"
)

// maxBodyBytes leaves room for a prompt of a few million tokens.
const maxBodyBytes = 32 << 20

const usualIDPrefix = "req"

// noRoute is the key of the route that words the answer to an unknown one.
const noRoute = ""

// route generates, serves a page, or answers a query.
type route struct {
	protocol protocol      // unless the route generates, it only words errors
	page     func() []byte // JSON, unless the header says otherwise
	header   http.Header   // of the page
	query    func(body []byte) (any, *apiError)
	// choose, if set, gives the protocol of one request.
	choose func(r *http.Request, body []byte) protocol

	idPrefix string
	public   bool // it needs no API key
	keys     keyPlaces
	manners  manners
}

func (r *route) generates() bool { return r.page == nil && r.query == nil }

// keyPlaces says where a route takes the API key, besides as a bearer token.
type keyPlaces struct{ header, basic bool }

// newRoutes returns the routes of the engine that e poses as, by method and path.
func newRoutes(e *engine) map[string]route {
	posing, _ := findPersona(e.cfg.Engine) // Validate has checked the name
	s := &site{cfg: e.cfg, engine: e, persona: posing, started: time.Now()}
	routes := map[string]route{noRoute: {protocol: openAIChat{openAI{s}}}}
	for _, group := range slices.Concat(s.routes, []routeGroup{metricsRoute, dcgmRoute}) {
		maps.Copy(routes, group(s))
	}
	for name, r := range routes {
		if r.protocol == nil {
			r.protocol = routes[noRoute].protocol
		}
		r.idPrefix, r.manners = cmp.Or(r.idPrefix, usualIDPrefix), s.manners
		routes[name] = r
	}
	return routes
}

// handle routes by itself, because a ServeMux answers some requests alone, and the
// arrival stamp of one would pass to the next request on its connection.
func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	name := r.Method + " " + r.URL.Path
	target, found := s.routes[name]
	if !found {
		target = s.routes[noRoute]
	}
	body, err := readBody(w, r)
	if err == nil && !target.public {
		err = s.authorize(r, target.keys)
	}
	if target.choose != nil {
		target.protocol = target.choose(r, body)
	}
	if target.manners.server != "" {
		w.Header().Set("Server", target.manners.server)
	}
	x := newExchange(w, r, target.protocol, s.newID(target.idPrefix))
	x.manners = target.manners

	switch {
	case !found:
		x.refuse(newError(errNoRoute, "there is no route %.200q", name), false)
	case err != nil:
		x.refuse(err, false)
	case target.page != nil:
		maps.Copy(w.Header(), target.header)
		x.sendWhole(http.StatusOK, cmp.Or(target.header.Get("Content-Type"), contentTypeJSON), target.page())
	case target.query != nil:
		if result, err := target.query(body); err != nil {
			x.refuse(err, false)
		} else {
			x.sendWhole(http.StatusOK, contentTypeJSON, encodeJSON(result))
		}
	default:
		x.generate(r.Context(), s.engine, body)
	}
	if found && target.generates() {
		s.log.add(&x.timing)
	}
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, *apiError) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, newError(errTooLarge, "the request body is over the limit of %d MiB", maxBodyBytes>>20)
	}
	if err != nil {
		return nil, newError(errInvalid, "reading the request body: %v", err)
	}
	return body, nil
}

func (s *Server) authorize(r *http.Request, places keyPlaces) *apiError {
	user, _, _ := r.BasicAuth()
	if s.admits(r.Header.Get("Authorization")) || places.header && s.isKey(r.Header.Get("X-Api-Key")) || places.basic && s.isKey(user) {
		return nil
	}
	return newError(errUnauthorized, "the API key is missing or wrong; send it as a bearer token")
}
