// This prints the p99 of the time to the first token, of the server that its argument names.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"tokenmeter/benchmark"
)

func main() {
	spec := benchmark.Spec{URL: os.Args[1], Concurrency: []int{4}, Requests: 40}
	result, err := benchmark.Run(context.Background(), spec, benchmark.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("TTFT p99: %.1f ms, trustworthy: %t\n", result.Stages[0].Metrics[benchmark.TTFT].P99, result.Trustworthy())
}
