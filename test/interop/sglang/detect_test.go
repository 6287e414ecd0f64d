//go:build interop

package sglang

import (
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/interop/must"
	"tokenmeter/test/testbed"
)

func TestTheRouterIsDetected(t *testing.T) {
	router := must.Have(testbed.StartSGLangRouter(t.Context(), []string{harness.Share(t, server)}))(t)
	url := harness.Serve(t, router.Server, nil)
	harness.WantDetected(t, url, []string{"sglang-router at", server.URL})
	row := harness.Top(t, 1, router.MetricsURL)
	harness.WantEqual(t, "top of its own page", row.Engine+" "+row.Status, "sglang-router off")
}

func TestTheResponsesRouteIsNotTakenToForceTheLength(t *testing.T) {
	got, _ := harness.BenchStandIn(t, harness.Share(t, server), 2, "--protocol", "openai-responses", "--output-tokens", "24")
	harness.WantEqual(t, "forced length", got.Asked.ForcedLength, false)
	got.WantFinding(t, "output_short", "note")
}

func TestTheRustServerIsDetected(t *testing.T) {
	rust, err := testbed.StartSGLangRust(t.Context(), standIn, "--enable-metrics")
	url := harness.Serve(t, rust, err)
	harness.WantDetected(t, url, []string{"SGLang at", "a context of 8192", "a tokenizer at /tokenize"}).WantTokensAgree(t)
}
