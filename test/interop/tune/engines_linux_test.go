//go:build interop

package tune

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

// tuneSlowly has no limit of its own, since a tuning of a real engine outlasts the harness's.
func tuneSlowly(t *testing.T, serve string, flags ...string) gjson.Result {
	t.Helper()
	args := append([]string{"tune", "--serve", serve, "--out", filepath.Join(t.TempDir(), "out"), "--json", "--strict=false"}, flags...)
	var notes strings.Builder
	cmd := exec.CommandContext(t.Context(), harness.Binary(), args...)
	cmd.Env, cmd.Stderr = []string{"PATH=/usr/bin:/bin"}, &notes
	printed, err := cmd.Output()
	if t.Log(&notes); err != nil {
		t.Fatal(err)
	}
	return gjson.ParseBytes(printed)
}

// A batch of 2 queues three of every four requests, and vLLM refuses a budget that is under its batch.
func TestVLLMsFullBatchIsRaised(t *testing.T) {
	command, err := testbed.VLLMCommand(t.Context(), testbed.StandIn{Step: 25 * time.Millisecond}, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	result := tuneSlowly(t, quoted(command...)+" --max-num-seqs {seqs} --max-num-batched-tokens 256",
		"--set", "seqs=2,8,512", "--grid", "-c", "8", "-d", "4s", "--input-tokens", "32", "--output-tokens", "16")
	harness.WantEqual(t, "the winner", result.Get("best.settings.seqs").Str, "8")
	harness.WantEqual(t, "the search", result.Get(`trials.#(phase=="search")#.result`).Raw, `["measured","measured","did_not_start"]`)
	harness.WantText(t, result.Get("trials.2.log_lines").Raw, "max_num_seqs")
	// The stand-in writes random words, so nothing can show that the faster setting answers rightly.
	harness.WantText(t, result.Get("verdict").Str, "Not confirmed: no check has shown")
	if gain := result.Get("gain.value").Num; result.Get("outcome").Str != "better" || result.Get("confirmed").Bool() || gain < 2 || gain > 3.5 {
		t.Errorf("got %s", result)
	}
}

// One slot has three of four requests wait for a whole answer.
func TestLlamaCppsProposedSettings(t *testing.T) {
	program, err := testbed.LlamaServer(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	weights, err := testbed.Model("tiny").File(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	result := tuneSlowly(t, quoted(program, "--model", weights)+" --host 127.0.0.1 --offline --no-ui --threads 1 --cache-ram 0 --ctx-size 16384 -np 1",
		"-c", "4", "--minimize", "ttft.p50", "-d", "2s", "--input-tokens", "32", "--output-tokens", "256")
	if result.Get("best.settings.slots").Int() < 4 || result.Get("outcome").Str != "better" || result.Get("gain.value").Num < 1 {
		t.Errorf("got %s", result)
	}
}
