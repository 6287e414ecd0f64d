package proxy

import (
	"net/http"
	"testing"

	"tokenmeter/internal/meter"
)

func TestTheLedgerGetsReconciledCounts(t *testing.T) {
	for name, tc := range map[string]struct {
		usage, entry      string
		cached, reasoning int
		faults            []string
	}{
		"xAI": {`"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":420,"prompt_tokens_details":{"cached_tokens":64},` +
			`"completion_tokens_details":{"reasoning_tokens":300}}`, "ok 100/server 320/server", 64, 300, nil},
		"Kimi": {`"choices":[{"finish_reason":"stop","usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":120,"cached_tokens":64}}]`,
			"ok 100/server 20/server", 64, 0, nil},
		"unexplained": {`"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":420}`,
			"ok 100/estimate 20/estimate", 0, 0, []string{"usage_mismatch"}},
	} {
		t.Run(name, func(t *testing.T) {
			events := []string{textEvent("a"), finishEvent, "data: {" + tc.usage + "}\n\n", doneEvent}
			test(t, streaming(events...), func(r *rig) {
				r.post(textPath, usageRequest)
				e := r.recorded(tc.entry)
				same(r, "parts", []int{e.Cached.N, e.Reasoning.N}, []int{tc.cached, tc.reasoning})
				same(r, "faults", r.faults, tc.faults)
			})
		})
	}
}

func TestOnlyAnOverloadedUpstreamIsRateLimited(t *testing.T) {
	for body, want := range map[string]meter.Outcome{
		`{"error":{"message":"The engine is currently busy and cannot accept new requests."}}`: meter.RateLimited,
		`{"error":{"message":"Loading model"}}`:                                                meter.HTTP,
	} {
		test(t, answering(http.StatusServiceUnavailable, body), func(r *rig) {
			same(r, "answer", r.post(textPath, streamRequest), body)
			same(r, "outcome", r.entry().Outcome, want)
		})
	}
}
