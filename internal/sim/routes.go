package sim

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"
)

// maxBodyBytes leaves room for a prompt of a few million tokens.
const maxBodyBytes = 32 << 20

// route either generates, or serves a page.
type route struct {
	protocol protocol      // for a page, it only words errors
	page     func() []byte // JSON; nil on a route that generates
	idPrefix string
	public   bool // it needs no API key
}

func newRoutes(cfg *Config) map[string]route {
	chat, completions := openAIChat{openAI{cfg}}, openAICompletions{openAI{cfg}}
	started := time.Now()
	models := func() []byte { return chat.models(started) }
	health := func() []byte { return []byte(`{"status":"ok"}`) }
	routes := map[string]route{
		"GET /health":               {protocol: chat, idPrefix: "req", page: health, public: true},
		"GET /v1/models":            {protocol: chat, idPrefix: "req", page: models},
		"POST /v1/chat/completions": {protocol: chat, idPrefix: "chatcmpl"},
		"POST /v1/completions":      {protocol: completions, idPrefix: "cmpl"},
		"POST /generate":            {protocol: tgiGenerate, idPrefix: "req"},
		"POST /generate_stream":     {protocol: tgiGenerateStream, idPrefix: "req"},
		"POST /":                    {protocol: tgiRoot, idPrefix: "req"},
	}
	maps.Copy(routes, tritonRoutes(cfg))
	return routes
}

// handle routes by itself, because a ServeMux answers some requests alone, and the
// arrival stamp of one would pass to the next request on its connection.
func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	name := r.Method + " " + r.URL.Path
	target, found := s.routes[name]
	if !found {
		target = route{protocol: openAIChat{}, idPrefix: "req"}
	}
	body, err := readBody(w, r)
	if err == nil && !target.public {
		err = s.authorize(r)
	}
	id := fmt.Sprintf("%s-%016x%016x", target.idPrefix, s.instance, s.responses.Add(1))
	x := newExchange(w, r, target.protocol, id)

	switch {
	case !found:
		x.refuse(newError(errNoRoute, "there is no route %.200q", name), false)
	case err != nil:
		x.refuse(err, false)
	case target.page != nil:
		x.sendWhole(http.StatusOK, contentTypeJSON, target.page())
	default:
		x.generate(r.Context(), s.engine, body)
	}
	if found && target.page == nil {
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

func (s *Server) authorize(r *http.Request) *apiError {
	given, want := r.Header.Get("Authorization"), "Bearer "+s.cfg.APIKey
	if s.cfg.APIKey == "" || subtle.ConstantTimeCompare([]byte(given), []byte(want)) == 1 {
		return nil
	}
	return newError(errUnauthorized, "the API key is missing or wrong; send it as a bearer token")
}
