//go:build interop

package sglang

import (
	"bufio"
	"net/http"
	"strings"
	"testing"
	"time"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
)

func TestTopCountsAnAnswerThatHasNotEnded(t *testing.T) {
	const events = 30
	url := harness.Share(t, server)
	awaitIdle(t, url) // the last test's requests are counted only once they have been cut off
	before := counters().Read(t)
	var answer *http.Response
	row := harness.TopAround(t, url+"/metrics", testbed.StandInModel, func() {
		body := `{"text":"Go on.","stream":true,"sampling_params":{"max_new_tokens":4000,"ignore_eos":true}}`
		req := must.Have(http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/generate", strings.NewReader(body)))(t)
		req.Header.Set("Content-Type", "application/json")
		answer = must.Have(http.DefaultClient.Do(req))(t) //nolint:bodyclose // it is closed once top has ended
		for seen, lines := 0, bufio.NewScanner(answer.Body); seen < events && lines.Scan(); {
			seen += strings.Count(lines.Text(), "data:")
		}
	})
	harness.WantEqual(t, "the counters of requests that have ended", counters().Read(t), before)
	if row.OutputTokens == nil || *row.OutputTokens < events {
		t.Errorf("top counted %v tokens of output, want %d or more", row.OutputTokens, events)
	}

	// The next test needs an idle server.
	answer.Body.Close()
	awaitIdle(t, url)
}

func awaitIdle(t *testing.T, url string) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; {
		if running := harness.Top(t, 0, url).Running; running != nil && *running == 0 {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("an answer went on after its caller had left")
		}
	}
}
