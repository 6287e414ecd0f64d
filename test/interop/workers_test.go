//go:build interop

package interop

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

// The lengths are exact only if the workers got the tokenizer, which is a GGUF file's header.
func TestWorkersCutPromptsWithTheCoordinatorsTokenizer(t *testing.T) {
	env := []string{"TOKENMETER_WORKER_TOKEN=for the interop suite"}
	var workers []string
	for range 2 {
		cmd := exec.Command(harness.Binary(), "worker", "--listen", "127.0.0.1:0")
		cmd.Env, cmd.Dir = env, t.TempDir()
		worker, err := testbed.Start(t.Context(), cmd, regexp.MustCompile(`(?m)^(https://\S+)\n`))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(worker.Stop)
		workers = append(workers, worker.URL)
	}
	result := harness.Run(t, env, harness.Binary(), "bench", harness.StartLlama(t, testbed.Tiny), "--workers", strings.Join(workers, ","),
		"--json", harness.Lenient, "-c", "2", "-n", "12", "--tokenizer", tinyFile(t), "--input-tokens", "100", "--output-tokens", "8")
	stage := harness.OnlyStage(t, result.WantExit(t, 0).Stdout)
	stage.WantAllOK(t, 12)
	stage.InputTokens.WantEach(t, "input", 12, 100, "server")
	stage.OutputTokens.WantEach(t, "output", 12, 8, "server")
	stage.WantNoFinding(t, "other_traffic", "incomplete", "cache_hits")
}
