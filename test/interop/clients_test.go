//go:build interop

package interop

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

// The official clients vouch for sim, so that sim and our decoders cannot
// agree on a mistake. Each script has a unittest class for each engine below.
// They must notice no difference when the proxy stands in between.
func TestOfficialClientsUnderstandSim(t *testing.T) {
	const key = "sim-7d02c9e4b1"
	scripts, err := filepath.Abs("clients")
	if err != nil {
		t.Fatal(err)
	}
	for _, engine := range []struct {
		class   string
		flags   []string
		proxied bool
	}{
		{"Healthy", nil, false},
		{"Healthy", nil, true},
		{"NeedsKey", []string{"--api-key", key}, false},
		{"RateLimited", []string{"--fault", "http-429"}, false},
		{"FailsMidStream", []string{"--fault", "error-event"}, false},
		{"FailsMidStream", []string{"--fault", "error-event"}, true},
	} {
		for _, client := range []struct {
			name   string
			python func(context.Context) (string, error)
		}{
			{"openai", testbed.Python},
			{"anthropic", testbed.Python},
			{"ollama", testbed.Python},
			{"huggingface", testbed.Python},
			{"llm_engine", testbed.LLMEnginePython},
		} {
			t.Run(fmt.Sprintf("%s/%s/proxied=%t", client.name, engine.class, engine.proxied), func(t *testing.T) {
				python, err := client.python(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				url := harness.StartSim(t, engine.flags...)
				if engine.proxied {
					url = harness.StartProxy(t, url).URL
				}
				env := []string{"SIM_URL=" + url, "SIM_KEY=" + key, "HF_HUB_DISABLE_TELEMETRY=1"}
				harness.Run(t, env, python, "-I", filepath.Join(scripts, client.name+"_client.py"), engine.class).WantExit(t, 0)
			})
		}
	}
}
