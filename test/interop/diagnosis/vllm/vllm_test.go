//go:build interop

// Package vllm tests the diagnosis on a real vLLM server, where no limit of its scheduler is reached.
package vllm

import (
	"testing"
	"time"

	"tokenmeter/test/interop/diagnosis"
	"tokenmeter/test/testbed"
)

func TestTheLimitThatWasSetIsNamed(t *testing.T) {
	const budget = "--max-num-batched-tokens"
	diagnosis.Suite{Start: testbed.StartVLLM, Flags: "--max-num-seqs 128 " + budget + " 8192", Servers: []diagnosis.Server{
		{Name: "no prefix cache", Flags: "--no-enable-prefix-caching", Scenarios: []diagnosis.Scenario{
			{Name: "prefix cache off", Load: "-c 1 -d 8s --input-tokens 4000 --prefix-share 0.9 --output-tokens 4", Want: "cache_misses", Setting: "--enable-prefix-caching"},
		}},
		{Name: "no limit", Flags: "--enable-per-request-metrics", Mends: []string{"prefix cache off"}, Scenarios: []diagnosis.Scenario{
			{Name: "healthy", Load: "-c 8 -d 6s --output-tokens 40"},
			{Name: "healthy at a rate", Load: "--rate 5 -d 8s --output-tokens 40"},
			{Name: "a step under way", Load: "-n 12 -c 2 --input-tokens 1000 --output-tokens 16"},
			{Name: "a step under way, with no metrics", Load: "-n 12 -c 2 --input-tokens 1000 --output-tokens 16 --no-metrics"},
			{Name: "prefixes found", Load: "-c 4 -d 6s --input-tokens 1000 --prefix-share 0.75 --output-tokens 40"},
			{Name: "long prompts", Load: "-c 8 -d 10s --input-tokens 6000 --output-tokens 8", Want: "behind_prefills"},
			{Name: "long prompts overloaded", Load: "--rate 6 --input-tokens 6000 --output-tokens 8", Want: "behind_prefills"},
			{Name: "stalls", Load: "-c 4 -d 12s --input-tokens 4000 --output-tokens 60", Want: "prefill_stalls_decode", Setting: budget},
			{Name: "gateway", Load: "-c 4 -d 8s --output-tokens 16", Delay: 300 * time.Millisecond, Want: "outside_engine"},
			{Name: "front end", Load: "-c 32 -d 6s --input-tokens 7000 --prefix-share 0.99 --output-tokens 2", Want: "front_end_busy", Setting: "VLLM_USE_RUST_FRONTEND=1"},
		}},
		{Name: "smaller steps", Flags: budget + " 512", Mends: []string{"stalls"}},
		{Name: "Rust front end", Start: testbed.StartVLLMRust, Mends: []string{"front end"}},
	}}.Run(t)
}
