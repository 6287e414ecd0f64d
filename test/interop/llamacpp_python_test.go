//go:build interop

package interop

import (
	"strconv"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

// The server has a route that tokenizes, but a request to it cuts a running
// stream as any other does.
func TestStreamsWithoutUsageOrATokenizer(t *testing.T) {
	const requests = 20
	got, _ := harness.Bench(t, harness.StartLlamaCppPython(t, testbed.Tiny), "-n", strconv.Itoa(requests), "--output-tokens", "8")
	got.WantAllOK(t, requests)
	got.WantNoFalseAlarm(t)
	got.OutputTokens.WantEach(t, "output", requests, 8, "server")
}

// When another request arrives, the server sends [DONE] with no finish reason
// before it, and drops the connection.
func TestInterruptedStreamIsNeverASuccess(t *testing.T) {
	// An answer is long enough that the other stream's request always finds one running.
	const requests, outputTokens = 10, 500
	url := harness.StartLlamaCppPython(t, testbed.Tiny)
	for _, protocol := range []string{"openai-chat", "openai-completions"} {
		t.Run(protocol, func(t *testing.T) {
			got, _ := harness.Bench(t, url, "--protocol", protocol, "--tokenizer", tinyFile(t), "-c", "2",
				"-n", strconv.Itoa(requests), "--output-tokens", strconv.Itoa(outputTokens))
			// Nothing interrupts the last request.
			ok, cut := got.Requests.OK, got.Requests.Failures["truncated"]
			if cut == 0 || ok+cut != requests || got.E2E.Samples() != ok {
				t.Errorf("want some truncated and only the rest timed, got %+v and %d latencies", got.Requests, got.E2E.Samples())
			}
			got.OutputTokens.WantEach(t, "output", ok, outputTokens, "tokenizer")
			got.WantFinding(t, "failures", "invalid", "truncated")
		})
	}
}
