//go:build interop

package harness

import (
	"context"
	"os"
	"os/exec"
	"testing"

	"tokenmeter/test/testbed"
)

// binaryVariable gives the built command to the test binary's second run, and tells it apart.
const binaryVariable = "TOKENMETER_TEST_BINARY_IN_NAMESPACE"

// BuildAndRunWithoutNetwork is BuildAndRun for servers that listen on every interface. It builds
// and installs first, and then runs the test binary again, in a network namespace of its own.
func BuildAndRunWithoutNetwork(m *testing.M, install func(context.Context) error) error {
	if binary = os.Getenv(binaryVariable); binary != "" {
		if err := testbed.RaiseLoopback(); err != nil {
			return err
		}
		m.Run()
		return nil
	}
	if err := install(context.Background()); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return withBinary(func() error {
		again := exec.Command(self, os.Args[1:]...)
		again.Env = append(os.Environ(), binaryVariable+"="+binary)
		again.Stdout, again.Stderr = os.Stdout, os.Stderr //nolint:forbidigo // go test reads the tests' results there
		return testbed.RunWithoutNetwork(again)
	})
}
