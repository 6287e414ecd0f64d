package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
)

// explainPreflight gives a failed preflight the server's words and the next step.
func (b *benchmark) explainPreflight(err error) error {
	if errors.Is(err, load.ErrBudget) {
		return usageError(fmt.Errorf("%w: raise --max-total-tokens", err))
	}
	refusal, ok := errors.AsType[*load.RefusalError](err)
	if !ok {
		return err
	}
	r := &refusal.Record
	failed := fmt.Errorf("the preflight request to %s failed: %w", b.url, refusal)
	rejected := r.Status == http.StatusNotFound || r.Status == http.StatusBadRequest || r.Status == http.StatusUnprocessableEntity
	rejected = rejected && !tooLong(r)
	switch {
	case rejected && b.request.model != "" && !listsModel(b.info, b.request.model) && mentions(r, "model", strings.ToLower(b.request.model)):
		return usageError(errors.Join(failed, unknownModel(b.info, b.request.model)))
	case rejected && b.runner.Request.Model == "" && mentions(r, "model"):
		return usageError(fmt.Errorf("%w\nThe server lists no model: name one with -m", failed))
	}
	return fmt.Errorf("%w\n%s", failed, b.nextStep(r))
}

func (b *benchmark) nextStep(r *meter.Record) string {
	traits := b.protocol.Traits()
	forcing := b.runner.Request.ForceLength
	switch {
	case r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden:
		return b.key.advice()
	case r.Outcome == meter.RateLimited:
		return "The server is turning requests away: check its load and your quota, then try again."
	case r.Outcome == meter.Timeout:
		return "Raise --timeout if the server is slow to load its model."
	case forcing && mentions(r, traits.ForceField):
		return "Add --no-force-length to leave that field out."
	case mentions(r, "stream_options"):
		return "Add --extra stream_options=null to stop asking for token counts."
	case tooLong(r):
		return "Lower --input-tokens or --output-tokens, or raise the server's context length."
	case b.server.http2 && r.Status == 0:
		return "The server may not speak HTTP/2: try without --http2."
	case mentions(r, "https port", "https server"), r.Status/100 == 3, r.Outcome == meter.Connect:
		return "Check the URL's scheme and port, and that the server is up."
	case r.Status == http.StatusNotFound && mentions(r, "model"):
		return "Check the name given with -m."
	case r.Status == http.StatusNotFound && b.request.route != "":
		return "Check --route, which is added to the URL's path."
	case r.Status == http.StatusNotFound, r.Status == http.StatusMethodNotAllowed, r.Outcome == meter.Malformed:
		return fmt.Sprintf("Check the URL, and whether the server speaks %s; --protocol takes %s.", traits.Name, protocolNames())
	case len(b.extra) > 0:
		return "Check the --extra fields, and the server's log."
	case forcing:
		return fmt.Sprintf("Check the server's log. If it refuses %s, add --no-force-length.", traits.ForceField)
	}
	return "Check the server's log."
}

// tooLong reports whether a server refused a request's length. A gateway written in
// Go speaks of a context when it means a timeout.
func tooLong(r *meter.Record) bool {
	return mentions(r, "context", "too long", "maximum length", "must be <=") && !mentions(r, "context deadline", "context canceled")
}

func mentions(r *meter.Record, words ...string) bool {
	message := strings.ToLower(r.Error)
	for _, word := range words {
		if strings.Contains(message, word) {
			return true
		}
	}
	return false
}

func (k keySource) advice() string {
	switch k {
	case keyFromFlag:
		return "The server did not accept the key: check --api-key."
	case keyFromHeader:
		return "The server did not accept the Authorization header: check it, or use --api-key instead."
	case keyFromURL:
		return "The server did not accept the URL's user and password: check them, or use --api-key instead."
	case keyFromEnvironment:
		return "The server did not accept the key in " + keyVariable + ": give the right one with --api-key."
	case keyWithheld:
		return keyVariable + " was not sent, because it travels only over HTTPS or loopback: use https://, or pass the key with --api-key."
	default:
		return "The server wants a key: pass --api-key, or set " + keyVariable + "."
	}
}
