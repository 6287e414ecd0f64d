package sim

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"tokenmeter/internal/kserve"
)

// grpcServer serves Triton's gRPC service with grpc-go, so that a client under test
// meets an implementation that this module did not write.
func (s *Server) grpcServer() *grpc.Server {
	const never = 100 * 365 * 24 * time.Hour
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(maxBodyBytes),
		grpc.ConnectionTimeout(never), // a load generator opens connections long before it uses them
		grpc.WaitForHandlers(true),    // they write the log
		grpc.ReadBufferSize(0),        // see startCallClock
		grpc.InTapHandle(startCallClock),
		grpc.UnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := s.admitCall(ctx, info.FullMethod); err != nil {
				return nil, err
			}
			return next(ctx, req)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := s.admitCall(stream.Context(), info.FullMethod); err != nil {
				return err
			}
			return next(service, stream)
		}),
	)
	service := &tritonService{server: s, models: tritonModels(&s.cfg)}

	// A unary handler has returned before its response is written, so it cannot log
	// the time of that. A client cannot tell the two kinds apart.
	const modelInfer = "ModelInfer"
	desc := kserve.GRPCInferenceService_ServiceDesc
	desc.Methods = slices.DeleteFunc(slices.Clone(desc.Methods), func(m grpc.MethodDesc) bool { return m.MethodName == modelInfer })
	desc.Streams = append(slices.Clone(desc.Streams), grpc.StreamDesc{
		StreamName: modelInfer,
		Handler:    func(_ any, stream grpc.ServerStream) error { return service.inferOnce(stream) },
	})
	server.RegisterService(&desc, service)
	return server
}

// admitCall marks the response as sim's, and checks the API key. As over HTTP, the
// server's health needs none.
func (s *Server) admitCall(ctx context.Context, method string) error {
	if err := grpc.SetHeader(ctx, metadata.Pairs("x-tokenmeter-sim", "1")); err != nil {
		return err
	}
	public := method == kserve.GRPCInferenceService_ServerLive_FullMethodName ||
		method == kserve.GRPCInferenceService_ServerReady_FullMethodName
	if public || s.admits(callMetadata(ctx, "authorization")) {
		return nil
	}
	return status.Error(codes.Unauthenticated, "the API key is missing or wrong; send it as a bearer token in the authorization metadata")
}

func callMetadata(ctx context.Context, key string) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, key), ",")
}

// grpcListener accepts the connections of a port that speaks only gRPC.
type grpcListener struct {
	stampingListener
	ctx context.Context
}

func (l grpcListener) Accept() (net.Conn, error) {
	conn, err := l.stampingListener.Accept()
	if err != nil {
		return nil, err
	}
	return newGRPCConn(l.ctx, conn.(*stampedConn), nil), nil
}

// prefaceListener accepts the connections of the main port that turn out to be
// HTTP/2. net/http reads the start of their preface as a request, so telling them
// apart costs other connections nothing.
type prefaceListener struct {
	ctx     context.Context
	cancel  context.CancelFunc
	address net.Addr
	conns   chan net.Conn
}

func newPrefaceListener(ctx context.Context, address net.Addr) *prefaceListener {
	ctx, cancel := context.WithCancel(ctx)
	return &prefaceListener{ctx: ctx, cancel: cancel, address: address, conns: make(chan net.Conn)}
}

// divert takes the prefaces, and leaves real requests to next.
func (l *prefaceListener) divert(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != 2 {
			next.ServeHTTP(w, r)
			return
		}
		hijacked, buffer, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		buffered, _ := buffer.Peek(buffer.Reader.Buffered())
		early := append([]byte(prefaceRequest), buffered...)
		conn := newGRPCConn(l.ctx, hijacked.(*stampedConn), early)
		select {
		case l.conns <- conn:
		case <-l.ctx.Done():
			_ = conn.Close()
		}
	})
}

func (l *prefaceListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *prefaceListener) Close() error {
	l.cancel()
	return nil
}

func (l *prefaceListener) Addr() net.Addr { return l.address }
