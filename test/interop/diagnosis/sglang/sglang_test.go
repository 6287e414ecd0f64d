//go:build interop

// Package sglang tests the diagnosis on a real SGLang server, whose forward pass is a stand-in.
package sglang

import (
	"log"
	"testing"
	"time"

	"tokenmeter/internal/testbed"
	"tokenmeter/test/interop/diagnosis"
	"tokenmeter/test/interop/harness"
)

func TestMain(m *testing.M) {
	if err := harness.BuildAndRun(m); err != nil {
		log.Fatal(err)
	}
}

func TestTheLimitThatWasSetIsNamed(t *testing.T) {
	const batch, budget, cache = "--max-running-requests", "--chunked-prefill-size", "--max-total-tokens"
	diagnosis.Suite{Start: testbed.StartSGLang, Flags: "--enable-metrics " + batch + " 128 " + budget + " 8192", Servers: []diagnosis.Server{
		{Name: "small batch", Flags: batch + " 8", Scenarios: []diagnosis.Scenario{
			{Name: "batch", Load: "-c 16 --input-tokens 64 --output-tokens 40", Want: "batch_full", Setting: batch},
			{Name: "batch overloaded", Load: "--rate 14 --input-tokens 64 --output-tokens 40", Want: "batch_full", Setting: batch},
			{Name: "batch with mixed lengths", Load: "-c 24 -d 8s --input-tokens 100-600 --output-tokens 20-80", Want: "batch_full", Setting: batch},
		}},
		{Name: "small cache", Flags: cache + " 4096", Scenarios: []diagnosis.Scenario{
			{Name: "cache", Load: "-c 8 -d 8s --input-tokens 900 --output-tokens 50", Want: "kv_cache_full", Setting: cache},
			{Name: "cache of one prompt", Load: "-c 4 -d 10s --input-tokens 2200 --output-tokens 16", Want: "kv_cache_full", Setting: cache},
			{Name: "cache held for answers", Load: "-c 40 -d 10s --input-tokens 50 --output-tokens 200 --no-force-length", Want: "kv_cache_full", Setting: cache},
		}},
		{Name: "no prefix cache", Flags: "--disable-radix-cache", Scenarios: []diagnosis.Scenario{
			{Name: "prefix cache off", Load: "-c 1 -d 8s --input-tokens 4000 --prefix-share 0.9 --output-tokens 4", Want: "cache_misses"},
		}},
		{Name: "small budget", Flags: budget + " 128", Scenarios: []diagnosis.Scenario{
			{Name: "budget", Load: "-c 6 -d 8s --input-tokens 1000 --output-tokens 16", Want: "token_budget_full", Setting: budget},
			{Name: "budget with mixed lengths", Load: "-c 8 -d 8s --input-tokens 400-1200 --output-tokens 4-12", Want: "token_budget_full", Setting: budget},
		}},
		// SGLang stops answers for every prefill, so a healthy load is a light one.
		{Name: "no limit", Mends: []string{"batch", "cache", "budget", "prefix cache off"}, Scenarios: []diagnosis.Scenario{
			{Name: "healthy", Load: "-c 4 -d 10s --output-tokens 60"},
			{Name: "healthy at a rate", Load: "--rate 2 -d 10s --output-tokens 40"},
			{Name: "a step under way", Load: "-n 12 -c 2 --input-tokens 1000 --output-tokens 32 --protocol sglang"},
			{Name: "prefixes found", Load: "-c 4 -d 8s --input-tokens 1000 --prefix-share 0.75 --output-tokens 40"},
			{Name: "long prompts", Load: "-c 8 -d 10s --input-tokens 6000 --output-tokens 4", Want: "behind_prefills"},
			{Name: "stalls", Load: "-c 4 -d 12s --input-tokens 4000 --output-tokens 60", Want: "prefill_stalls_decode", Setting: budget},
			{Name: "gateway", Load: "-c 2 -d 10s --input-tokens 64 --output-tokens 16", Delay: 300 * time.Millisecond, Want: "outside_engine"},
			{Name: "front end", Load: "-c 32 -d 6s --input-tokens 7000 --prefix-share 0.99 --output-tokens 2", Want: "front_end_busy"},
		}},
		{Name: "mixed chunks", Flags: budget + " 512 --enable-mixed-chunk", Mends: []string{"stalls"}},
	}}.Run(t)
}
