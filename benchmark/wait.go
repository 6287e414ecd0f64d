package benchmark

import (
	"cmp"
	"context"
	"slices"

	"tokenmeter/internal/target"
	"tokenmeter/internal/wire"
)

func (b *bench) await(ctx context.Context) error {
	waiter := target.Waiter{
		Limit: b.spec.Wait, Timeout: b.spec.Timeout, Models: slices.Compact(b.modelNames()), MaxTokens: preflightOutput, NoStream: b.spec.NoStream,
		Extra: func(traits wire.Traits) wire.Extra { return capLimits(traits, b.extra, preflightOutput) },
		Note:  func(line string) { b.note("%s", line) },
	}
	var servers []*target.Target
	for _, server := range b.servers() {
		servers = append(servers, server.target)
	}
	err := waiter.Await(ctx, servers...)
	b.waited = waiter.Worked
	return err
}

// waitedTokens takes an answer with no count to be as long as was asked.
func (b *bench) waitedTokens() (tokens int) {
	for i := range b.waited {
		tokens += b.waited[i].Input.N + cmp.Or(b.waited[i].Output.N, preflightOutput)
	}
	return tokens
}
