package telemetry

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// An export is one request that a receiver got.
type export struct {
	*otlp.ExportMetricsServiceRequest
	path, authorization string
}

// A receiver is a collector on loopback. An error from its function refuses the export.
type receiver struct {
	otlp.UnimplementedMetricsServiceServer
	receive func(context.Context, export) error
}

// startReceiver returns the URL of a receiver, and sets the variable for its protocol.
func startReceiver(t *testing.T, protocol string, receive func(context.Context, export) error) string {
	t.Helper()
	r := &receiver{receive: receive}
	if protocol == httpProtocol { // the default
		server := httptest.NewServer(r)
		t.Cleanup(server.Close)
		return server.URL
	}
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	otlp.RegisterMetricsServiceServer(server, r)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

func (r *receiver) Export(ctx context.Context, request *otlp.ExportMetricsServiceRequest) (*otlp.ExportMetricsServiceResponse, error) {
	authorization := strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")
	if err := r.receive(ctx, export{request, "", authorization}); err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	return &otlp.ExportMetricsServiceResponse{}, nil
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	request := &otlp.ExportMetricsServiceRequest{}
	body, err := io.ReadAll(req.Body)
	if err == nil {
		err = proto.Unmarshal(body, request)
	}
	if err == nil {
		err = r.receive(req.Context(), export{request, req.URL.Path, req.Header.Get("Authorization")})
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
	}
}
