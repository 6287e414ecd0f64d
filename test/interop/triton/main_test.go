//go:build interop

// Package triton tests the built command against a real Triton server, and the
// simulated engine against Triton's official client.
package triton

import (
	"context"
	"log"
	"strconv"
	"strings"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

// server is set once, by TestMain.
var server *testbed.Triton

func TestMain(m *testing.M) {
	if err := serveAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func serveAndRun(m *testing.M) (err error) {
	if server, err = testbed.StartTriton(context.Background()); err != nil {
		return err
	}
	defer server.Stop()
	return harness.BuildAndRun(m)
}

// A port is one way in to the server.
type port struct {
	protocol, url string
}

func onEachPort(t *testing.T, test func(*testing.T, port)) {
	t.Helper()
	for _, p := range []port{{"triton-grpc", "grpc://" + server.GRPCAddress}, {"triton-http", server.URL}} {
		t.Run(p.protocol, func(t *testing.T) { test(t, p) })
	}
}

// bench runs tokenmeter bench. The flags are split at spaces, and more is not.
func (p port) bench(t *testing.T, code int, flags string, more ...string) (stdout, stderr string) {
	t.Helper()
	args := append(strings.Fields("bench "+p.url+" "+flags), more...)
	run := harness.Run(t, []string{"HF_HUB_OFFLINE=1"}, harness.Binary(), args...).WantExit(t, code)
	return run.Stdout, run.Stderr
}

// measure runs a benchmark in which each of n requests must succeed.
func (p port) measure(t *testing.T, n int, flags string, more ...string) harness.Stage {
	t.Helper()
	stdout, _ := p.bench(t, 0, flags, append(more, "--json", harness.Lenient, "--ramp", "0", "-n", strconv.Itoa(n))...)
	s := harness.OnlyStage(t, stdout)
	s.WantAllOK(t, n)
	if s.Protocol != p.protocol {
		t.Fatalf("ran over %s, want %s", s.Protocol, p.protocol)
	}
	return s
}
