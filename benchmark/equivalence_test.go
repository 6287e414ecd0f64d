package benchmark

import (
	"context"
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/sim"
	"tokenmeter/internal/target"
	"tokenmeter/internal/target/engine"
	"tokenmeter/internal/wire"
)

// pipes is a listener in memory, which works under a fake clock.
type pipes struct {
	conns  chan net.Conn
	closed <-chan struct{}
	close  func()
}

func (p pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
func (p pipes) Close() error   { p.close(); return nil }

func (p pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p.conns <- far
	return near, nil
}

// serveInMemory runs an engine for as long as the test, and returns the way to it.
func serveInMemory(t *testing.T, cfg sim.Config) (dial func(context.Context, string, string) (net.Conn, error)) {
	t.Helper()
	engine, err := sim.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	open, closeListener := context.WithCancel(context.Background())
	listener, served := pipes{make(chan net.Conn), open.Done(), closeListener}, make(chan error)
	go func() { served <- engine.Serve(t.Context(), listener) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return listener.dial
}

func simulated(t *testing.T, cfg sim.Config, protocol wire.Protocol) *client.Client {
	t.Helper()
	server, err := target.New(target.Config{URL: "http://sim.test", Protocol: protocol.Traits().Name, Direct: true, Dial: serveInMemory(t, cfg)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	if protocol, _, err = server.Configure(t.Context(), protocol, engine.Info{}, cfg.Model); err != nil {
		t.Fatal(err)
	}
	return &client.Client{Server: server.Server, Protocol: protocol, Timeout: time.Minute, ReturnAnswer: true}
}

func TestOneAnswerGivesTheSameFiguresThroughEveryProtocol(t *testing.T) {
	cfg := sim.DefaultConfig()
	cfg.TTFT, cfg.ITL = 200*time.Millisecond, 10*time.Millisecond
	const templateTokens = 8
	texts := map[string]bool{}
	for _, protocol := range target.Protocols() {
		traits := protocol.Traits()
		if traits.Embeds {
			continue
		}
		for _, stream := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s streamed=%t", traits.Name, stream), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					req := wire.Request{Model: cfg.Model, Prompt: "one two three four five", MaxTokens: 21, Stream: stream}
					result, _ := simulated(t, cfg, protocol).Do(t.Context(), &req, func() bool { return true })
					if r := result.Record; r.Outcome != meter.OK || r.Streamed != stream {
						t.Fatalf("outcome %s, streamed %t: %s", r.Outcome, r.Streamed, r.Error)
					}
					texts[result.Answer] = true

					want := map[meter.Key]float64{meter.E2E: 400, meter.InputTokens: 5, meter.OutputTokens: 21}
					if traits.Chat {
						want[meter.InputTokens] += templateTokens
					}
					if stream {
						want[meter.TTFT], want[meter.TPOT], want[meter.Stall], want[meter.DecodeSpeed] = 200, 10, 10, 100
					}
					got, sample := map[meter.Key]float64{}, meter.NewSample(&result.Record)
					for key := range want {
						got[key] = meter.Lookup(key).Of(&sample).Number
					}
					if diff := cmp.Diff(want, got); diff != "" || result.Record.Estimated() {
						t.Errorf("guessed %t (-want +got):\n%s", result.Record.Estimated(), diff)
					}
					// Where the engine gives its own times, they mean the same too.
					for key, want := range map[meter.Key]float64{meter.ServerQueue: 0, meter.ServerPrefill: 200, meter.ServerDecode: 200} {
						if got := meter.Lookup(key).Of(&sample); got.Defined && got.Number != want {
							t.Errorf("%s is %v, want %v", key, got.Number, want)
						}
					}
				})
			})
		}
	}
	if len(texts) != 1 {
		t.Errorf("the answers differ: %v", texts)
	}
}
