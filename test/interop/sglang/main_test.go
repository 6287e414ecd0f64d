//go:build interop

// Package sglang tests the built command against a real SGLang server, whose forward pass is a
// stand-in, and against sglang-router in front of it.
package sglang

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

// openingTokens counts the words of the stand-in's opening, and its two tags.
const openingTokens = 5

var standIn = testbed.StandIn{Step: 15 * time.Millisecond, EOSAt: 9, Opening: "<think> let me see</think>"}

// server is set once, by TestMain. The tests read its counters, so none may run in parallel.
var server *testbed.Server

func TestMain(m *testing.M) {
	var err error
	server, err = testbed.StartSGLang(context.Background(), standIn,
		"--enable-metrics", "--max-running-requests", strconv.Itoa(batchSize), "--reasoning-parser", "deepseek-r1")
	if err := harness.RunBeside(m, server, err); err != nil {
		log.Fatal(err)
	}
}

func counters() harness.Counters {
	return harness.Counters{Pages: []string{server.URL + "/metrics"}, Input: "sglang:prompt_tokens_total", Output: "sglang:generation_tokens_total"}
}
