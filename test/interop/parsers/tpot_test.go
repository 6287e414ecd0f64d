//go:build interop

// Package parsers holds TPOT against the step of a real vLLM, whose reasoning and tool parsers
// drop tokens and hold them back.
package parsers

import (
	"fmt"
	"log"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

const (
	stepMS    = 25
	streams   = 3
	reasoning = "<think>Let me see.</think>Sure."
	toolCall  = "<tool_call>\n" + `{"name": "get_weather", "arguments": {"city": "Paris", "days": 3}}` + "\n</tool_call>"
)

func TestMain(m *testing.M) {
	if err := harness.BuildAndRun(m); err != nil {
		log.Fatal(err)
	}
}

type route struct {
	protocol, tools string
	counts          bool // it has a running usage, so TPOT is known wherever there is output
}

func TestTPOTIsTheStepOrWithheld(t *testing.T) {
	routes := []route{
		{"openai-chat", `[{"type":"function","function":{"name":"get_weather","parameters":{"type":"object"}}}]`, true},
		{"openai-completions", "", true},
		{"openai-responses", `[{"type":"function","name":"get_weather","parameters":{"type":"object"}}]`, false},
		{"anthropic", `[{"name":"get_weather","input_schema":{"type":"object"}}]`, false},
	}
	for _, server := range []struct {
		name, opening string
		flags         []string
		tools         bool
	}{
		{"no parser", reasoning + toolCall, nil, false},
		{"reasoning", reasoning, []string{"--reasoning-parser", "deepseek_r1"}, false},
		{"tools", toolCall, []string{"--enable-auto-tool-choice", "--tool-call-parser", "hermes"}, true},
	} {
		t.Run(server.name, func(t *testing.T) {
			url := harness.StartVLLM(t, testbed.StandIn{Step: stepMS * time.Millisecond, Opening: server.opening}, server.flags...)
			for _, route := range routes {
				if route.tools == "" && server.flags != nil {
					continue // no parser reads a completion
				}
				for _, tokens := range []int{8, 26, 100, 500} {
					t.Run(fmt.Sprintf("%s/%d", route.protocol, tokens), func(t *testing.T) {
						flags := []string{"--protocol", route.protocol, "-c", strconv.Itoa(streams), "--ramp", "0", "--output-tokens", strconv.Itoa(tokens)}
						if server.tools && route.tools != "" {
							flags = append(flags, "--extra", "tools="+route.tools)
						}
						wantStep(t, url, server.tools && !route.counts, flags)
					})
				}
			}
		})
	}
}

// A busy machine moves the ends of a short answer, so this takes the best of a few runs. A wrong
// TPOT is wrong in all of them.
func wantStep(t *testing.T, url string, mayWithhold bool, flags []string) {
	t.Helper()
	const tries, tolerance = 6, 0.03
	for range tries {
		var folder string
		got := harness.VLLMCounters(url).WantRun(t, func() (stage harness.Stage, _ string) {
			stage, folder = harness.BenchStandIn(t, url, streams, flags...)
			return stage, folder
		})
		got.WantNoFinding(t, "buffered_stream")
		if got.TPOT == nil && (mayWithhold || got.TTFT == nil) {
			t.Log("TPOT is withheld")
			got.WantFinding(t, "tokens_held_back", "note", "TPOT")
			return
		}
		median := gjson.Get(harness.ReadFile(t, folder, "summary.json"), "stages.0.tpot_ms.p50").Num
		t.Logf("the median TPOT is %.2f ms, of %d answers", median, got.TPOT.Samples())
		if math.Abs(median/stepMS-1) <= tolerance {
			got.WantNoFinding(t, "tpot_mismatch")
			return
		}
	}
	t.Errorf("no median TPOT is within %g%% of %d ms", 100*tolerance, stepMS)
}
