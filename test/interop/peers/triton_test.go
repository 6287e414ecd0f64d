//go:build interop

package peers

import (
	"os"
	"strings"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

const genAIPerfLine = `as genai-perf -m bls -v --service-kind triton --backend tensorrtllm --num-prompts 100
	--random-seed 1234 --synthetic-input-tokens-mean 4000 --synthetic-input-tokens-stddev 0
	--output-tokens-mean 32 --output-tokens-stddev 0 --output-tokens-mean-deterministic --concurrency 1
	--extra-inputs max_tokens:32 --extra-inputs return_log_probs:false
	--extra-inputs return_context_logits:false --extra-inputs return_generation_logits:false
	--extra-inputs beam_width:1 --extra-inputs top_k:1 --extra-inputs stream:false --extra-inputs num_draft_tokens:4
	--measurement-interval 2000 --tokenizer openai-community/gpt2 --url`

// hubAccess passes on what the way to the Hub needs.
func hubAccess() (env []string) {
	for _, name := range []string{"HF_ENDPOINT", "HTTPS_PROXY", "https_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func TestAGenAIPerfLineRunsOnTriton(t *testing.T) {
	triton, err := testbed.StartTriton(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	harness.Serve(t, triton.Server, nil)

	run := harness.Run(t, hubAccess(), harness.Binary(), append(strings.Fields(genAIPerfLine), triton.GRPCAddress)...).WantExit(t, 0)
	harness.WantText(t, run.Stderr, "tokenmeter bench grpc://"+triton.GRPCAddress, "--no-stream", "--duration 2s", "Every prompt is distinct")

	// The model stops after five tokens unless it is given a minimum, and reports no counts.
	file := onlyFile(t, run.Dir(), "artifacts/bls-triton-tensorrtllm-concurrency1/profile_export_genai_perf.json")
	for _, statistic := range []string{"min", "max"} {
		harness.WantEqual(t, statistic+" input", file.Get("input_sequence_length."+statistic).Num, 4000)
		harness.WantEqual(t, statistic+" output", file.Get("output_sequence_length."+statistic).Num, 32)
	}
	harness.WantEqual(t, "keys", strings.Join(keys(file), " "),
		"input_config input_sequence_length output_sequence_length output_token_throughput request_count request_latency request_throughput")

	stage := harness.OnlyStage(t, harness.Tokenmeter(t, "report", run.OnlyRunFolder(t), "--format", "json").WantExit(t, 0).Stdout)
	stage.WantAllOK(t, int(file.Get("request_count.avg").Int()))
}
