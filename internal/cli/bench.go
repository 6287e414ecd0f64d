package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"tokenmeter/internal/client"
	"tokenmeter/internal/count/store"
	"tokenmeter/internal/dataset"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/vitals"
	"tokenmeter/internal/wire"
)

// benchFlags are all the flags of bench.
type benchFlags struct {
	plan      planFlags
	workload  workloadFlags
	dataset   datasetFlags
	request   requestFlags
	server    serverFlags
	tokenizer tokenizerFlags
	metrics   metricsFlags
	result    resultFlags
	fleet     fleetFlags
	search    *searchFlags // nil but in capacity

	invoked invocation
}

func newBenchCommand() *cobra.Command { return new(benchFlags).command() }

func (f *benchFlags) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench URL",
		Short: "Load a server and report its speed, with a verdict",
		Long: `Load an LLM server, and report its throughput, its latencies and whether they can be trusted.
With no flags it finds the engine and the model, and sends 20 requests one at a time. With -c or --rate it
waits for the load to settle, and measures until the figures are precise.`,
		Example: `  tokenmeter bench http://127.0.0.1:8080
  tokenmeter bench localhost:8000 -c 64 --input-tokens 1024 --output-tokens 256
  tokenmeter bench localhost:8000 -c 1,4,16,64
  tokenmeter bench localhost:8000 --rate 10 -d 1m --slo 'ttft<500ms,tpot<50ms'
  tokenmeter bench grpc://localhost:8001 -m ensemble --extra temperature=0 --dry-run
  tokenmeter bench http://vllm.serving:8000 --kubernetes 8 --image IMAGE -c 4096 -d 2m
  tokenmeter bench --config chat-mix.yaml`,
		Args: urlArgument,
		RunE: f.runConfigured,
	}
	addFlagGroups(cmd, f.groups("Load")...)
	return cmd
}

func (f *benchFlags) groups(loadTitle string) []flagGroup {
	return []flagGroup{
		{loadTitle, f.plan.addLoad},
		{"Prompts", f.plan.addPrompts},
		{"Datasets, conversations and mixes", f.workload.add},
		{"Reading a dataset", f.dataset.add},
		{"Requests", f.request.add},
		{"Counting tokens", f.tokenizer.add},
		{"The engine's metrics", f.metrics.add},
		{"Connection", f.server.add},
		{"Load from several machines", f.fleet.add},
		{"Results", f.result.add},
	}
}

// settings are the flags of bench, checked as far as they can be without the server.
type settings struct {
	*benchFlags
	load           load.Plan
	search         *load.Search // nil but in capacity
	saltGiven      bool
	endpoint       client.Endpoint
	access         client.Access
	key            keyOrigin
	candidates     []wire.Protocol // with none or several, detection chooses
	model          string          // from -m or the URL
	extra          wire.Extra
	tokenizers     tokenizers
	objectives     meter.Objectives
	maxConnections int
	placement      placement

	metricsEndpoints []client.Endpoint
	metricNames      *vitals.Table
	datasets         []*dataset.Set
}

func (f *benchFlags) resolve(cmd *cobra.Command, url string) (s settings, err error) {
	f.invoked.cmd, f.invoked.url = cmd, url
	flags := cmd.Flags()
	s = settings{benchFlags: f, saltGiven: f.plan.plan.Workload.Salt != ""}
	if err = checkThousands(flags, newConsole(cmd)); err != nil {
		return s, err
	}
	if s.load, err = f.plan.resolve(flags); err != nil {
		return s, err
	}
	if s.load.Workload.Classes, err = f.workload.resolve(); err != nil {
		return s, err
	}
	if s.load.Workload.CancelShare = f.workload.cancelShare; f.workload.cancelShare > 0 && f.request.noStream {
		return s, errors.New("--cancel-share hangs up in mid-answer, which a whole answer has none of: drop it, or --no-stream")
	}
	if s.endpoint, err = client.ParseEndpoint(url, protocols()); err != nil {
		return s, err
	}
	if s.extra, err = f.request.resolve(); err != nil {
		return s, err
	}
	if s.candidates, s.model, err = f.request.aim(&s.endpoint); err != nil {
		return s, err
	}
	if s.access, s.key, err = f.server.access(s.endpoint, s.candidates); err != nil {
		return s, err
	}
	if err = f.invoked.guard(s.endpoint, &s.access, &s.key); err != nil {
		return s, err
	}
	s.access.Secrets = append(s.access.Secrets, extraSecrets(s.extra)...)
	if s.objectives, err = f.result.objectives(flags, !f.request.noStream); err != nil {
		return s, err
	}
	if s.placement, err = f.fleet.resolve(flags, f.request.dryRun); err != nil {
		return s, err
	}
	if f.search != nil {
		if s.search, err = f.search.resolve(&s); err != nil {
			return s, err
		}
	}
	f.tokenizer.keepFiles = s.placement.size() > 0
	if s.tokenizers, err = f.tokenizer.resolve(newConsole(cmd)); err != nil {
		return s, err
	}
	if s.metricsEndpoints, err = f.metrics.resolve(); err != nil {
		return s, err
	}
	if s.metricNames, err = metricNames(s.tokenizers.config); err != nil {
		return s, err
	}
	if err := s.openDatasets(cmd.Context(), flags, cmd.InOrStdin(), newConsole(cmd)); err != nil {
		return s, err
	}
	if err := f.plan.sweep.checkOverrides(flags, s.load.Workload.Classes, newConsole(cmd)); err != nil {
		return s, err
	}
	if s.placement.size() == 0 {
		s.maxConnections, err = transport.EnsureRoom(f.plan.mostStreams())
	}
	return s, err
}

// close releases whatever resolve got as far as opening.
func (s *settings) close() {
	if s.tokenizers.store != nil {
		s.tokenizers.store.Close()
	}
	for _, set := range s.datasets {
		_ = set.Close() // it was only read
	}
}

func (f *benchFlags) run(cmd *cobra.Command, url string) error {
	s, err := f.resolve(cmd, url)
	defer s.close()
	if err == nil {
		err = runBenchmark(cmd.Context(), s, newConsole(cmd))
	} else if cmd.Context().Err() == nil && !store.Unreachable(err) {
		return usageError(err)
	}
	if errors.Is(err, context.Canceled) {
		return &exitError{exitInterrupted, errors.New("interrupted before anything was measured")}
	}
	return err
}
