//go:build interop

package triton

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

// The official client vouches for sim, so that sim and our decoders cannot agree
// on a mistake. The script has a unittest class for each case.
func TestOfficialClientUnderstandsSim(t *testing.T) {
	python, err := testbed.TritonClientPython(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	script, err := filepath.Abs("triton_client.py")
	if err != nil {
		t.Fatal(err)
	}
	healthy, ownPort := startSim(t)
	failing, _ := startSim(t, "--fault", "error-event")
	for _, c := range []struct{ name, class, address string }{
		{"HTTP", "HTTP", healthy},
		{"gRPC on the shared port", "GRPC", healthy},
		{"gRPC on its own port", "GRPC", ownPort},
		{"failure in mid-stream", "FailsMidStream", failing},
	} {
		t.Run(c.name, func(t *testing.T) { harness.Run(t, nil, python, "-I", script, c.address, c.class).WantExit(t, 0) })
	}
}

func startSim(t *testing.T, flags ...string) (address, grpcAddress string) {
	t.Helper()
	args := append(strings.Fields("sim --engine triton --listen 127.0.0.1:0 --grpc-listen 127.0.0.1:0 --ttft 1ms --itl 1ms"), flags...)
	ready := regexp.MustCompile(`(?m)^http://(\S+\ngrpc://\S+)\n`)
	sim, err := testbed.Start(t.Context(), exec.Command(harness.Binary(), args...), ready)
	address, grpcAddress, _ = strings.Cut(harness.Serve(t, sim, err), "\ngrpc://")
	return address, grpcAddress
}
