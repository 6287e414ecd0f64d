//go:build interop

package interop

import (
	"strings"
	"testing"

	"tokenmeter/internal/testbed"
)

// startLlama returns the URL of a llama-server that lasts as long as the test.
func startLlama(t *testing.T, model testbed.Model, flags ...string) string {
	t.Helper()
	server, err := testbed.StartLlamaServer(t.Context(), model, flags...)
	if err != nil {
		t.Fatal(err)
	}
	stopAfterTest(t, server)
	return server.URL
}

// startSim returns the URL of a fast simulated engine that lasts as long as the test.
func startSim(t *testing.T, flags ...string) string {
	t.Helper()
	server, err := testbed.StartSim(t.Context(), binary, append([]string{"--ttft", "2ms", "--itl", "1ms"}, flags...)...)
	if err != nil {
		t.Fatal(err)
	}
	stopAfterTest(t, server)
	return server.URL
}

func stopAfterTest(t *testing.T, server *testbed.Server) {
	t.Cleanup(func() {
		if t.Failed() {
			const tailBytes = 2000
			output := server.Output()
			t.Logf("the server's output ends:\n%s", strings.ToValidUTF8(output[max(0, len(output)-tailBytes):], ""))
		}
		server.Stop()
	})
}

func scrapeLlamaTokens(t *testing.T, url string) testbed.LlamaTokens {
	t.Helper()
	tokens, err := testbed.ReadLlamaTokens(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	return tokens
}
