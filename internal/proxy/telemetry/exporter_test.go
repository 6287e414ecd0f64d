package telemetry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

const secret = "s3cr3t-t0ken"

func eachProtocol(t *testing.T, test func(t *testing.T, protocol string)) {
	for _, protocol := range []string{httpProtocol, grpcProtocol} {
		t.Run(protocol, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20"+secret)
			test(t, protocol)
		})
	}
}

// await fails well before the default interval of a minute could bring an export.
func await[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(30 * time.Second):
		t.Fatal("no export came")
	}
	return value
}

func TestShutdownExportsEverything(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		exports := make(chan export, 1)
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", startReceiver(t, protocol, func(_ context.Context, e export) error {
			exports <- e
			return nil
		}))
		t.Setenv("OTEL_SERVICE_NAME", "front")
		t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "team=search,service.instance.id=pod-0")
		m := start(t, withGauges())
		m.Record(success(), "vllm", "m")
		m.Fault("body")
		if err := m.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}

		got := await(t, exports)
		expect(t, "authorization", got.authorization, "Bearer "+secret)
		expect(t, "path", got.path, map[string]string{httpProtocol: "/v1/metrics"}[protocol])
		metrics := got.GetResourceMetrics()[0]
		identity := map[string]string{}
		for _, pair := range metrics.GetResource().GetAttributes() {
			identity[pair.GetKey()] = pair.GetValue().GetStringValue()
		}
		expect(t, "resource", identity,
			map[string]string{"service.name": "front", "service.version": "1.2.3", "service.instance.id": "pod-0", "team": "search"})
		sums := totals{}
		for _, metric := range metrics.GetScopeMetrics()[0].GetMetrics() {
			name := metric.GetName() + " " + metric.GetUnit()
			for _, point := range metric.GetHistogram().GetDataPoints() {
				sums[name] += point.GetSum()
			}
			for _, point := range metric.GetSum().GetDataPoints() {
				sums[name] += float64(point.GetAsInt())
			}
		}
		expect(t, "sums", sums, totals{
			"gen_ai.client.token.usage {token}": 120, "gen_ai.server.request.duration s": 2.625,
			"gen_ai.server.time_to_first_token s": .25, "gen_ai.server.time_per_output_token s": .125,
			"tokenmeter.requests {request}": 1, "tokenmeter.tokens {token}": 189, "tokenmeter.unmetered_requests {request}": 0, "tokenmeter.slow_callers {request}": 0,
			"tokenmeter.metering.faults {fault}": 1, "tokenmeter.requests_in_flight {request}": 3,
			"tokenmeter.ledger.rows_written {row}": 70, "tokenmeter.ledger.rows_dropped {row}": 2, "tokenmeter.ledger.rows_queued {row}": 5,
		})
	})
}

// startFailing exports often, to a receiver that fails in the way given.
func startFailing(t *testing.T, protocol string, fail func(context.Context, export) error) (*Metrics, *bytes.Buffer, <-chan struct{}) {
	t.Helper()
	t.Setenv("OTEL_METRIC_EXPORT_INTERVAL", "5")
	log, arrivals := &bytes.Buffer{}, make(chan struct{}, 1)
	opts := withGauges()
	opts.Log = slog.New(slog.NewTextHandler(log, nil))
	opts.OTLPEndpoint = startReceiver(t, protocol, func(ctx context.Context, e export) error {
		select {
		case arrivals <- struct{}{}:
		default:
		}
		return fail(ctx, e)
	}) + "/private-path"
	return start(t, opts), log, arrivals
}

func TestRefusalIsLoggedOnceWithNoSecret(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		m, log, arrivals := startFailing(t, protocol, func(_ context.Context, e export) error {
			return fmt.Errorf("bad key %s", strings.TrimPrefix(e.authorization, "Bearer "))
		})
		for range 4 {
			await(t, arrivals)
		}
		text := fmt.Sprint(m.Shutdown(t.Context()), "\n", log)
		if strings.Count(text, "bad key ***") != 2 || strings.Contains(text, secret) || strings.Contains(text, "private-path") {
			t.Errorf("want the masked cause once in the error and once in the log, got:\n%s", text)
		}
	})
}

func TestHungCollectorHoldsNothingUp(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		m, _, arrivals := startFailing(t, protocol, func(ctx context.Context, _ export) error {
			<-ctx.Done()
			return ctx.Err()
		})
		await(t, arrivals)
		m.Record(success(), "vllm", "m")
		expect(t, "requests", scrape(t, m).totals(requestsName), totals{"": 1})

		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if err := m.Shutdown(ctx); err == nil {
			t.Error("Shutdown hid the loss of the last export")
		}
	})
}

// fakeExporter stands in for the network where a test needs a fake clock.
type fakeExporter struct {
	sdk.Exporter
	export func(context.Context) error
}

func (f fakeExporter) Export(ctx context.Context, _ *metricdata.ResourceMetrics) error {
	return f.export(ctx)
}

func (fakeExporter) Shutdown(context.Context) error { return nil }

func TestShutdownHasItsOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := fakeExporter{export: func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		}}
		reader := sdk.NewPeriodicReader(&quietExporter{Exporter: hung, log: slog.New(slog.DiscardHandler)})
		m := &Metrics{provider: sdk.NewMeterProvider(sdk.WithReader(reader))}
		began := time.Now()
		if err := m.Shutdown(t.Context()); err == nil || time.Since(began) != shutdownLimit {
			t.Errorf("Shutdown returned %v after %v", err, time.Since(began))
		}
	})
}

func TestWarningsAreSpacedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		var result error
		e := &quietExporter{
			Exporter: fakeExporter{export: func(context.Context) error { return result }},
			log:      slog.New(slog.NewTextHandler(&log, nil)),
		}
		var levels []string
		for _, state := range "xxxxxx..x." { // a minute each; x fails
			result = map[rune]error{'x': errors.New("down")}[state]
			log.Reset()
			expect(t, "error", e.Export(t.Context(), nil), nil)
			_, level, _ := strings.Cut(log.String(), "level=")
			level, _, _ = strings.Cut(level, " ")
			levels = append(levels, level)
			time.Sleep(time.Minute)
		}
		expect(t, "log", levels, []string{"WARN", "", "", "", "", "WARN", "INFO", "", "", ""})
	})
}
