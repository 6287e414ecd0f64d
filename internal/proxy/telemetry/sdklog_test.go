package telemetry

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheSDKsComplaintsGoToTheLog(t *testing.T) {
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "a=%zz")
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization Bearer CANARY")
	var log strings.Builder
	RouteSDKLog(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	defer RouteSDKLog(slog.New(slog.DiscardHandler))
	collector := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(collector.Close)
	start(t, Options{OTLPEndpoint: collector.URL + "/CANARY"})

	for text, want := range map[string]bool{"percent-encoding": true, "OTEL_EXPORTER_OTLP_HEADERS": true, "CANARY": false} {
		if strings.Contains(log.String(), text) != want {
			t.Errorf("holding %q should be %t of the log:\n%s", text, want, &log)
		}
	}
}
