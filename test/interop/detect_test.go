//go:build interop

package interop

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/testbed"
)

func TestBenchNeedsOnlyAURL(t *testing.T) {
	for _, engine := range []struct {
		name            string
		start           func(*testing.T) string
		model, protocol string
	}{
		{"llama.cpp", func(t *testing.T) string { return startLlama(t, testbed.Tiny) }, "tiny", "openai-chat"},
		{"Ollama", func(t *testing.T) string { return startOllama(t, testbed.Tiny) }, "tiny:latest", "ollama-chat"},
		{"llama-cpp-python", func(t *testing.T) string { return startLlamaCppPython(t, testbed.Tiny) }, "tiny", "openai-chat"},
	} {
		t.Run(engine.name, func(t *testing.T) {
			run := tokenmeter(t, "bench", engine.start(t)).wantExit(t, 0)
			wantText(t, run.stderr, engine.name)
			wantText(t, run.stdout, engine.model, engine.protocol, "TTFT")
			wantText(t, strings.ToLower(run.stdout), "trustworthy")

			folder := run.onlyRunFolder(t)
			stored := readFile(t, folder, "summary.json")
			recomputed := tokenmeter(t, "report", folder, "--format", "json").wantExit(t, 0).stdout
			if diff := cmp.Diff(decode[any](t, stored), decode[any](t, recomputed)); diff != "" {
				t.Errorf("report differs from the stored summary (-stored +report):\n%s", diff)
			}

			got := onlyStage(t, stored)
			got.wantAllOK(t, 20)
			got.wantNoFalseAlarm(t)
			if got.Model != engine.model || got.Protocol != engine.protocol {
				t.Errorf("got model %q over %q, want %s over %s", got.Model, got.Protocol, engine.model, engine.protocol)
			}
		})
	}
}
