package testbed

import (
	"context"
	_ "embed" // for the requirements
)

var (
	//go:embed peers_aiperf_requirements.txt
	aiperfRequirements string
	//go:embed peers_vllm_requirements.txt
	vllmRequirements string
)

// vllmBenchServe calls the benchmark directly, since the vllm command also imports the engine.
const vllmBenchServe = `
from vllm.benchmarks import serve
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = FlexibleArgumentParser()
serve.add_cli_args(parser)
serve.main(parser.parse_args())
`

// AIPerf returns the path of NVIDIA's aiperf command.
func AIPerf(ctx context.Context) (string, error) {
	return Environment{Name: "aiperf", Conda: []string{condaPython, "pip"}, Requirements: aiperfRequirements}.Install(ctx, "aiperf")
}

// VLLMBench returns a command that takes the flags of vllm bench serve, and needs no GPU.
func VLLMBench(ctx context.Context) (program string, args []string, err error) {
	python, err := Environment{
		Name: "vllm-bench", Conda: []string{condaPython, "pip", "pytorch=2.13.0=cpu_generic*"}, Requirements: vllmRequirements,
	}.Install(ctx, "python")
	return python, []string{"-c", vllmBenchServe}, err
}
