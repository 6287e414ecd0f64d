//go:build interop

// Package sglang tests the diagnosis on a real SGLang server, where no limit of its scheduler is reached.
package sglang

import (
	"testing"
	"time"

	"tokenmeter/test/interop/diagnosis"
	"tokenmeter/test/testbed"
)

func TestTheLimitThatWasSetIsNamed(t *testing.T) {
	const budget = "--chunked-prefill-size"
	diagnosis.Suite{Start: testbed.StartSGLang, Flags: "--enable-metrics --max-running-requests 128 " + budget + " 8192", Servers: []diagnosis.Server{
		{Name: "no prefix cache", Flags: "--disable-radix-cache", Scenarios: []diagnosis.Scenario{
			{Name: "prefix cache off", Load: "-c 1 -d 8s --input-tokens 4000 --prefix-share 0.9 --output-tokens 4", Want: "cache_misses"},
		}},
		// SGLang stops answers for every prefill, so a healthy load is a light one.
		{Name: "no limit", Mends: []string{"prefix cache off"}, Scenarios: []diagnosis.Scenario{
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
