package benchmark_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"tokenmeter/benchmark"
)

// This measures a server under 32 streams, until the figures are precise.
func ExampleRun() {
	spec := benchmark.Spec{URL: "localhost:8000", Concurrency: []int{32}, SLO: "ttft<500ms"}
	options := benchmark.Options{Note: func(line string) { log.Print(line) }}
	result, err := benchmark.Run(context.Background(), spec, options)
	if err != nil {
		log.Fatal(err)
	}
	if !result.Trustworthy() {
		log.Fatal(result.Stages[0].Verdict.Findings)
	}
	fmt.Printf("TTFT p99: %.0f ms; objectives met: %t\n", result.Stages[0].Metrics[benchmark.TTFT].P99, result.Met())
}

func ExampleSpec_Validate() {
	spec := benchmark.Spec{URL: "localhost:8000", Concurrency: []int{8}, Requests: 4}
	if invalid, ok := errors.AsType[*benchmark.Error](spec.Validate()); ok {
		fmt.Println(invalid.Keys, invalid)
	}
	// Output: [requests concurrency] -n 4 cannot fill 8 streams: raise -n or lower -c
}

func ExampleSpec_Command() {
	spec := benchmark.Spec{Mode: benchmark.Capacity, URL: "localhost:8000", SLO: "tpot<50ms", Duration: time.Minute, APIKey: "secret"}
	if err := spec.Set("input-tokens", "1k-2k"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(spec.Command())
	// Output: tokenmeter capacity localhost:8000 --duration 1m0s --input-tokens 1000-2000 --slo 'tpot<50ms' --api-key '***' <nil>
}

// A run folder's summary.json, and what --json prints, are a Result.
func ExampleResult() {
	data, err := os.ReadFile("tokenmeter-runs/20270101-093000/summary.json")
	if err != nil {
		log.Fatal(err)
	}
	var result benchmark.Result
	if err := json.Unmarshal(data, &result); err != nil {
		log.Fatal(err)
	}
	fmt.Println(*result.Stages[0].OutputTokensPerSecond)
}
