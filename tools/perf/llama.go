//go:build linux

package main

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"tokenmeter/internal/runfolder"
	"tokenmeter/test/testbed"
)

// measureLlama sends streams back to back to a real llama-server, which closes
// each connection while promising to keep it, and checks the totals against the
// server's own counters.
func measureLlama(ctx context.Context, l *lab) error {
	for _, concurrency := range []int{1, testbed.LlamaSlots} {
		if err := measureLlamaAt(ctx, l, concurrency); err != nil {
			return err
		}
	}
	return nil
}

func measureLlamaAt(ctx context.Context, l *lab, concurrency int) error {
	server, err := testbed.StartLlamaServer(ctx, testbed.Tiny)
	if err != nil {
		return err
	}
	defer server.Stop()
	if err := pin(ctx, server.PID(), serverCore); err != nil {
		return err
	}
	result, err := l.bench(ctx, server.URL, []string{"-n", "500", "-c", strconv.Itoa(concurrency), "--input-tokens", "64", "--output-tokens", "16"})
	if err != nil {
		return err
	}
	theirs, err := testbed.ReadLlamaTokens(ctx, server.URL)
	if err != nil {
		return err
	}
	folder, err := runfolder.Open(result.dir)
	if err != nil {
		return err
	}
	preflight := folder.Manifest.Preflight
	ours := testbed.LlamaTokens{UncachedInput: preflight.InputTokens - preflight.CachedTokens, Output: preflight.OutputTokens}
	for r, err := range folder.Records() {
		if err != nil {
			return err
		}
		ours.UncachedInput += r.Input.N - r.Cached.N
		ours.Output += r.Output.N
	}

	l.check(fmt.Sprintf("failures in %d streams at concurrency %d", result.requests.Sent, concurrency), float64(result.requests.Sent-result.requests.OK), 0, "")
	difference := math.Abs(float64(ours.UncachedInput-theirs.UncachedInput)) + math.Abs(float64(ours.Output-theirs.Output))
	l.check("difference from the server's token counters", difference, 0, "")
	l.note("%d uncached input and %d output tokens; %d resent; trustworthy: %t",
		ours.UncachedInput, ours.Output, result.requests.Resent, result.verdict.Trustworthy)
	return nil
}
