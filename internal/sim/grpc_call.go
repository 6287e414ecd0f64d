package sim

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"tokenmeter/internal/kserve"
)

const (
	// maxRequestsPerCall is how many run at once on one stream. More wait unread.
	maxRequestsPerCall = 1 << 14

	finalParameter      = "triton_final_response"
	emptyFinalParameter = "triton_enable_empty_final_response"
)

// grpcCall is a call of ModelInfer or ModelStreamInfer.
type grpcCall struct {
	*tritonService
	stream grpc.ServerStream
	clock  *callClock
	unary  bool
	// statusErrors is whether a failure ends the call, or is only a message in it.
	statusErrors bool
	end          context.CancelCauseFunc // the cause is the call's status
	turn         chan struct{}           // held by the request that is sending
}

func (t *tritonService) newCall(stream grpc.ServerStream, unary bool) (context.Context, *grpcCall) {
	ctx, end := context.WithCancelCause(stream.Context())
	return ctx, &grpcCall{
		tritonService: t,
		stream:        stream,
		clock:         ctx.Value(callClockKey{}).(*callClock),
		unary:         unary,
		statusErrors:  unary || strings.EqualFold(callMetadata(ctx, "triton_grpc_error"), "true"),
		end:           end,
		turn:          make(chan struct{}, 1),
	}
}

// inferOnce serves ModelInfer.
func (t *tritonService) inferOnce(stream grpc.ServerStream) error {
	ctx, call := t.newCall(stream, true)
	defer call.end(nil)
	req, err := call.receive()
	if err != nil {
		return err
	}
	call.admit(req).finish(ctx)
	return context.Cause(ctx)
}

// ModelStreamInfer runs a stream's requests side by side. It ends when the client has
// closed its half and all are answered.
func (t *tritonService) ModelStreamInfer(stream kserve.GRPCInferenceService_ModelStreamInferServer) error {
	ctx, call := t.newCall(stream, false)
	defer call.end(nil)

	// Nothing interrupts a receive but the handler's return, so it cannot wait for one.
	requests := make(chan grpcRequest)
	go call.receiveAll(ctx, requests)

	var running errgroup.Group
	running.SetLimit(maxRequestsPerCall)
	for open := true; open; {
		var req grpcRequest
		select {
		case req, open = <-requests:
		case <-ctx.Done():
			open = false
		}
		if open {
			x := call.admit(req) // here, so that they queue in the order sent
			running.Go(func() error {
				x.finish(ctx)
				return nil
			})
		}
	}
	_ = running.Wait() // none returns an error
	return context.Cause(ctx)
}

type grpcRequest struct {
	*kserve.ModelInferRequest
	arrival stamp
}

func (c *grpcCall) receive() (grpcRequest, error) {
	req := new(kserve.ModelInferRequest)
	err := c.stream.RecvMsg(req)
	return grpcRequest{req, c.clock.takeArrival()}, err
}

func (c *grpcCall) receiveAll(ctx context.Context, requests chan<- grpcRequest) {
	defer close(requests)
	for {
		req, err := c.receive()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				c.end(err)
			}
			return
		}
		select {
		case requests <- req:
		case <-ctx.Done():
			return
		}
	}
}

// send returns the time just before the message was written, or zero if it never was.
func (c *grpcCall) send(ctx context.Context, message any) time.Time {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return time.Time{}
	}
	return c.clock.timeSend(ctx, func() error { return c.stream.SendMsg(message) })
}

// respond sends a response in the form that the method has.
func (c *grpcCall) respond(ctx context.Context, response *kserve.ModelInferResponse, final bool) time.Time {
	if c.unary {
		return c.send(ctx, response)
	}
	response.Parameters = map[string]*kserve.InferParameter{
		finalParameter: {ParameterChoice: &kserve.InferParameter_BoolParam{BoolParam: final}},
	}
	return c.send(ctx, &kserve.ModelStreamInferResponse{InferResponse: response})
}

// fail reports a request's failure. As a message, it has no final flag.
func (c *grpcCall) fail(ctx context.Context, id string, err *apiError) time.Time {
	if c.statusErrors {
		c.end(grpcStatus(err))
		return time.Now()
	}
	return c.send(ctx, &kserve.ModelStreamInferResponse{
		ErrorMessage:  tritonMessage(err),
		InferResponse: &kserve.ModelInferResponse{Id: id},
	})
}
