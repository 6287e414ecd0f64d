//go:build interop

// Package vllm tests the built command against a real vLLM server, whose forward pass is a stand-in.
package vllm

import (
	"context"
	"log"
	"strconv"
	"testing"
	"time"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed"
)

// batchSize is how many requests the shared server runs at once.
const batchSize = 4

// A step is long, so that vLLM's own work fits inside it on a busy machine.
var standIn = testbed.StandIn{
	Step:         20 * time.Millisecond,
	PrefillToken: 20 * time.Microsecond,
	Sequence:     5 * time.Millisecond,
	EOSAt:        5,
}

// server is set once, by TestMain. The tests read its counters, so none may run in parallel.
var server *testbed.Server

func TestMain(m *testing.M) {
	var err error
	server, err = testbed.StartVLLM(context.Background(), standIn, "--max-num-seqs", strconv.Itoa(batchSize), "--enable-prompt-tokens-details")
	if err := harness.RunBeside(m, server, err); err != nil {
		log.Fatal(err)
	}
}
