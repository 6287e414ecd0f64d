package benchmark

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/target"
	"tokenmeter/internal/wire/triton"
)

// explainPreflight gives a failed preflight the server's words and the next step.
func (b *bench) explainPreflight(err error) error {
	if errors.Is(err, load.ErrBudget) {
		return refuse("max-total-tokens", "%w: raise --max-total-tokens", err)
	}
	refusal, ok := errors.AsType[*load.RefusalError](err)
	if !ok {
		return err
	}
	r := &refusal.Record
	failed := fmt.Errorf("the preflight request to %s failed: %w", b.target.URL(), refusal)
	rejected := r.Status == http.StatusNotFound || r.Status == http.StatusBadRequest || r.Status == http.StatusUnprocessableEntity
	rejected = rejected && !tooLong(r)
	switch {
	case rejected && b.target.Model != "" && !target.ListsModel(b.info, b.target.Model) && r.Mentions("model", strings.ToLower(b.target.Model)):
		return errors.Join(failed, target.UnknownModel(b.info, b.target.Model))
	case rejected && b.runner.Request.Model == "" && r.Mentions("model"):
		return refuse("model", "%w\nThe server lists no model: name one with -m", failed)
	}
	return fmt.Errorf("%w\n%s", failed, b.nextStep(r))
}

func (b *bench) nextStep(r *meter.Record) string {
	traits := b.client.Protocol.Traits()
	forcing := b.runner.Request.ForceLength && !b.extra.Get(traits.ForceField).Exists()
	switch {
	case target.KeyRefused(r):
		return b.target.Key.Advice()
	case b.info.Protocol == target.GRPCProtocol && !target.IsGRPC(b.client.Protocol):
		return "This port speaks gRPC: use --protocol " + target.GRPCProtocol + "."
	case b.runner.Request.Stream && r.Mentions("decoupled"):
		return "The model gives only whole answers: add --no-stream."
	case !traits.Embeds && r.Mentions("embedding", "does not support chat"):
		return "If the model only embeds, add --protocol openai-embeddings."
	case r.Mentions("disaggregated request", "without a bootstrap"):
		return "This server only prefills or only decodes: measure the router in front of it, and give this one with --metrics-url."
	case r.Outcome == meter.RateLimited:
		return "The server is turning requests away: check its load and your quota, then try again."
	case r.Outcome == meter.Timeout:
		return "Raise --timeout if the server is slow to load its model."
	case forcing && r.Mentions(traits.ForceField):
		return "Add --no-force-length to leave that field out."
	case r.Mentions("stream_options"):
		return "Add --extra stream_options=null to stop asking for token counts."
	case tooLong(r):
		return "Lower --input-tokens or --output-tokens, or raise the server's context length."
	case b.spec.HTTP2 && r.Status == 0:
		return "The server may not speak HTTP/2: try without --http2."
	case r.Mentions("https port", "https server"), r.Status/100 == 3, r.Outcome == meter.Connect:
		return "Check the URL's scheme and port, and that the server is up."
	case r.Status == http.StatusNotFound && r.Mentions("model"):
		return "Check the name given with -m."
	case r.Status == http.StatusNotFound && b.spec.Route != "":
		return "Check --route, which is added to the URL's path."
	case r.Outcome == meter.Malformed && target.IsGRPC(b.client.Protocol):
		return "Check the model's outputs against its config, and that the server does not compress responses."
	case r.Status == http.StatusServiceUnavailable && r.Mentions("loading"):
		return "Try again once the server has loaded its model."
	case r.Status == http.StatusNotFound, r.Status == http.StatusMethodNotAllowed, r.Outcome == meter.Malformed:
		return fmt.Sprintf("Check the URL, and whether the server speaks %s; --protocol takes %s.", traits.Name, target.ProtocolNames())
	case r.Outcome == meter.Truncated && target.IsGRPC(b.client.Protocol):
		return "Check the server's log. A server that never sends triton_final_response cannot be measured over gRPC: try its HTTP port."
	case len(b.extra) > 0:
		return "Check the --extra fields, and the server's log."
	case forcing:
		return fmt.Sprintf("Check the server's log. If it refuses %s, add --no-force-length.", traits.ForceField)
	}
	return "Check the server's log."
}

// explainEncoding words the failure to build a request, which may quote the model's config.
func (b *bench) explainEncoding(err error) error {
	if errors.Is(err, triton.ErrCannotStream) {
		err = fmt.Errorf("%w; add --no-stream", err)
	}
	return errors.New(b.target.Secrets.Hide(scrub.Line(err.Error())))
}

// tooLong reports whether a server refused a request's length. A gateway written in
// Go speaks of a context when it means a timeout.
func tooLong(r *meter.Record) bool {
	return r.Mentions("context", "too long", "maximum length", "must be <=") && !r.Mentions("context deadline", "context canceled")
}
