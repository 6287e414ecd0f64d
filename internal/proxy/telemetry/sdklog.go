package telemetry

import (
	"log/slog"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"

	"tokenmeter/internal/scrub"
)

// RouteSDKLog sends to log the complaints that OpenTelemetry would print as bare lines on
// standard error. It holds for the whole process, so it is for a command to call, before New.
func RouteSDKLog(log *slog.Logger) {
	log = log.With("from", "OpenTelemetry")
	otel.SetLogger(logr.FromSlogHandler(log.Handler()).V(chatter))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		log.Warn("metrics may be incomplete; check the OTEL_ variables", "error", scrub.Line(err.Error()))
	}))
}

// chatter puts all but the SDK's errors below the debug level. The rest describes its
// exporters, and would show the collector's URL unmasked.
const chatter = 5
