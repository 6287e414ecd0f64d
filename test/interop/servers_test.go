//go:build interop

package interop

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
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

// llamaTokens is llama-server's own account of its work since it started.
type llamaTokens struct {
	UncachedInput, Output int
}

func scrapeLlamaTokens(t *testing.T, url string) llamaTokens {
	t.Helper()
	response, err := http.Get(url + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	counter := func(name string) int {
		// From a million on, a counter is rounded to 1.23457e+06, which must not match.
		match := regexp.MustCompile(`(?m)^llamacpp:` + name + ` (\d+)$`).FindSubmatch(page)
		if match == nil {
			t.Fatalf("no exact %s in:\n%s", name, page)
		}
		value, err := strconv.Atoi(string(match[1]))
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	return llamaTokens{UncachedInput: counter("prompt_tokens_total"), Output: counter("tokens_predicted_total")}
}
