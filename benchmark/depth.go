package benchmark

import (
	"slices"

	"tokenmeter/internal/load"
	"tokenmeter/internal/workload"
)

const depthKey = "depth"

// The lengths that are measured at each depth, unless others are given.
const depthInput, depthOutput = 512, 64

// resolveDepth comes before the plan is made, since it has defaults of its own.
func (s *settings) resolveDepth() error {
	const leastInput = 64 // a prompt that is no longer than the short ones would show no prefill
	spec, given := &s.spec, &s.given
	if len(spec.Depth) == 0 {
		return nil
	}
	if len(given.InputTokens) == 0 {
		spec.InputTokens = []Length{Fixed(depthInput)}
	}
	if len(given.OutputTokens) == 0 {
		spec.OutputTokens = []Length{Fixed(depthOutput)}
	}
	if spec.Requests == 0 && spec.Duration == 0 && spec.Against == "" {
		spec.Requests = load.DepthRequests
	}
	for f := range fieldsOf(given) {
		clashes := slices.Contains([]string{
			"dataset", "preset", "turns", "prefix-tokens", "prefix-share", "prefixes", classesKey, "models", "batch-size", "cancel-share", "no-stream", "salt",
		}, f.key)
		if f.isSet() && (clashes || f.tag.Get("for") == "sessions") {
			return refuse(f.key+" "+depthKey, "--depth times streamed answers to fresh prompts of its own: drop --%s", flagOf(f.key))
		}
	}
	input, output := spec.InputTokens[0], spec.OutputTokens[0]
	switch {
	case spec.Mode == Capacity, spec.mostStreams() > 1, len(spec.Rate) > 0:
		return refuse("depth concurrency rate", "--depth sends one request at a time, since a queue would pass for prefill: for a load on a cached context, use --prefix-tokens")
	case len(spec.ReplicaURLs)+len(spec.Workers)+spec.Kubernetes > 0:
		return refuse(depthKey, "--depth measures one server from this machine: give one URL, and no workers")
	case len(spec.InputTokens)+len(spec.OutputTokens) > 2, !input.IsFixed(), !output.IsFixed():
		return refuse("input-tokens output-tokens depth", "--depth varies only the depth: give one number each to --input-tokens and --output-tokens")
	case input.Peak() < leastInput:
		return refuse("input-tokens", "with --depth, --input-tokens is the new tokens whose prefill is timed: give %d or more", leastInput)
	case slices.Max(spec.Depth) > workload.MaxDepth:
		return refuse(depthKey, "--depth can be at most %d", workload.MaxDepth)
	}
	return nil
}

// checkDepth refuses a depth that the context cannot hold, which an engine might cut without a word.
func (b *bench) checkDepth() error {
	spec, room := b.load.Workload, b.contextOf(b.runner.Request.Model)
	if len(b.spec.Depth) > 0 && b.stage.BatchSize > 0 {
		return refuse(depthKey, "embeddings keep no context: drop --depth")
	}
	added := spec.Input.Peak() + spec.Output.Peak()
	if room > added && spec.Depth+added > room {
		return refuse(depthKey, "a depth of %d and %d tokens on top of it are over the context of %d: keep --depth under %d, or give the server a longer context",
			spec.Depth, added, room, room-added)
	}
	return nil
}

// atDepths returns the one point of the other flags at each depth, if there are any.
func (s *Spec) atDepths(points []step) []step {
	if len(s.Depth) == 0 {
		return points
	}
	var steps []step
	for _, depth := range s.Depth {
		next := step{plan: points[0].plan, point: new(*points[0].point)}
		next.plan.Workload.Depth, next.point.Depth = depth, &depth
		steps = append(steps, next)
	}
	return steps
}
