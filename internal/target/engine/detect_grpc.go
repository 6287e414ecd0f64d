package engine

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	"tokenmeter/internal/client"
	"tokenmeter/internal/kserve"
	"tokenmeter/internal/wire"
)

// overGRPC fails if the server does not speak gRPC. One that does is taken to speak
// Triton's protocol, which is the only one that we know over it.
func (d *detector) overGRPC(ctx context.Context, timeout time.Duration) error {
	var about kserve.ServerMetadataResponse
	err := d.call(ctx, kserve.GRPCInferenceService_ServerMetadata_FullMethodName, &kserve.ServerMetadataRequest{}, &about, timeout)
	if err != nil {
		return err
	}
	d.Protocol = "triton-grpc"
	if about.GetName() == "triton" {
		d.Name, d.HidesCache, d.MetricsHint = triton, true, tritonMetricsHint
		d.setVersion(about.GetVersion())
	}

	var index kserve.RepositoryIndexResponse
	// Without the list, a model can still be named.
	_ = d.call(ctx, kserve.GRPCInferenceService_RepositoryIndex_FullMethodName, &kserve.RepositoryIndexRequest{Ready: true}, &index, probeTimeout)
	for _, model := range index.GetModels() {
		if !d.addModel(model.GetName(), gjson.Result{}) {
			break
		}
	}
	return nil
}

// call leaves the response empty if the server speaks gRPC and refuses the method.
func (d *detector) call(ctx context.Context, method string, request, response proto.Message, timeout time.Duration) error {
	body, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	page, err := d.fetch(ctx, wire.Call{Route: wire.Route{Path: method, GRPC: true}, Body: body}, timeout)
	switch {
	case err != nil:
		return err
	case !strings.HasPrefix(page.Header.Get("Content-Type"), "application/grpc"):
		return client.ErrNotGRPC
	case page.Status != http.StatusOK:
		return nil
	}
	return proto.Unmarshal([]byte(page.Body), response)
}
