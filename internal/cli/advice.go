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
	failed := fmt.Errorf("the preflight request to %s failed: %w", b.endpoint, refusal)
	rejected := r.Status == http.StatusNotFound || r.Status == http.StatusBadRequest || r.Status == http.StatusUnprocessableEntity
	switch {
	case rejected && b.request.model != "" && !b.listsModel(b.request.model):
		return usageError(errors.Join(failed, b.unknownModel()))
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
	case mentions(r, "context", "too long", "maximum length", "must be <="):
		return "Lower --input-tokens or --output-tokens, or raise the server's context length."
	case mentions(r, "https"), r.Outcome == meter.Connect:
		return "Check the URL's scheme and port, and that the server is up."
	case r.Status == http.StatusNotFound && mentions(r, "model"):
		return "Check the name given with -m."
	case r.Status == http.StatusNotFound, r.Status == http.StatusMethodNotAllowed, r.Outcome == meter.Malformed:
		return fmt.Sprintf("Check the URL, and whether the server speaks %s; --protocol takes %s.", traits.Name, protocolNames())
	case len(b.extra) > 0:
		return "Check the --extra fields, and the server's log."
	case forcing:
		return fmt.Sprintf("Check the server's log. If it refuses %s, add --no-force-length.", traits.ForceField)
	}
	return "Check the server's log."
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
	case keyFromUser:
		return "The server did not accept the key: check --api-key."
	case keyFromEnvironment:
		return "The server did not accept the key in " + keyVariable + ": give the right one with --api-key."
	case keyWithheld:
		return keyVariable + " was not sent, because it travels only over HTTPS or loopback: use https://, or pass the key with --api-key."
	default:
		return "The server wants a key: pass --api-key, or set " + keyVariable + "."
	}
}
