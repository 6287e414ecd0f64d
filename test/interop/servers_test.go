//go:build interop

package interop

import (
	"strings"
	"testing"

	"tokenmeter/internal/testbed"
)

// Each of these returns the URL of a server that lasts as long as the test.

func startLlama(t *testing.T, model testbed.Model, flags ...string) string {
	t.Helper()
	server, err := testbed.StartLlamaServer(t.Context(), model, flags...)
	return serveForTest(t, server, err)
}

func startOllama(t *testing.T, model testbed.Model) string {
	t.Helper()
	server, err := testbed.StartOllama(t.Context(), model)
	return serveForTest(t, server, err)
}

func startLlamaCppPython(t *testing.T, model testbed.Model, flags ...string) string {
	t.Helper()
	server, err := testbed.StartLlamaCppPython(t.Context(), model, flags...)
	return serveForTest(t, server, err)
}

func startSim(t *testing.T, flags ...string) string {
	t.Helper()
	server, err := testbed.StartSim(t.Context(), binary, append([]string{"--ttft", "2ms", "--itl", "1ms"}, flags...)...)
	return serveForTest(t, server, err)
}

func serveForTest(t *testing.T, server *testbed.Server, startErr error) string {
	t.Helper()
	if startErr != nil {
		t.Fatal(startErr)
	}
	t.Cleanup(func() {
		if t.Failed() {
			const tailBytes = 2000
			output := server.Output()
			t.Logf("the server's output ends:\n%s", strings.ToValidUTF8(output[max(0, len(output)-tailBytes):], ""))
		}
		server.Stop()
	})
	return server.URL
}

func scrapeLlamaTokens(t *testing.T, url string) testbed.LlamaTokens {
	t.Helper()
	tokens, err := testbed.ReadLlamaTokens(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	return tokens
}
