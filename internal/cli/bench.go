package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"tokenmeter/internal/client"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/transport"
	"tokenmeter/internal/vitals"
	"tokenmeter/internal/wire"
)

// benchFlags are all the flags of bench.
type benchFlags struct {
	plan      planFlags
	request   requestFlags
	server    serverFlags
	tokenizer tokenizerFlags
	metrics   metricsFlags
	result    resultFlags
}

func newBenchCommand() *cobra.Command { return new(benchFlags).command() }

func (f *benchFlags) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench URL",
		Short: "Load a server and report its speed, with a verdict",
		Long: `Load an LLM server, and report its throughput, its latencies and whether they can be trusted.
With no flags it finds the engine and the model, and sends 20 requests one at a time.`,
		Example: `  tokenmeter bench http://127.0.0.1:8080
  tokenmeter bench localhost:8000 -c 64 -d 1m --input-tokens 1024 --output-tokens 256
  tokenmeter bench localhost:8000 --rate 10 -d 1m --slo 'ttft<500ms,tpot<50ms'
  tokenmeter bench grpc://localhost:8001 -m ensemble --extra temperature=0 --dry-run`,
		Args: oneArgument("the server's URL"),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	addFlagGroups(cmd,
		flagGroup{"Load", f.plan.addLoad},
		flagGroup{"Prompts", f.plan.addPrompts},
		flagGroup{"Requests", f.request.add},
		flagGroup{"Counting tokens", f.tokenizer.add},
		flagGroup{"The engine's metrics", f.metrics.add},
		flagGroup{"Connection", f.server.add},
		flagGroup{"Results", f.result.add},
	)
	return cmd
}

// settings are the flags of bench, checked as far as they can be without the server.
type settings struct {
	*benchFlags
	load           load.Plan
	outputGiven    bool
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

	metricsEndpoints []client.Endpoint
	metricNames      *vitals.Table
}

func (f *benchFlags) resolve(cmd *cobra.Command, url string) (s settings, err error) {
	flags := cmd.Flags()
	s = settings{benchFlags: f, outputGiven: flags.Changed("output-tokens"), saltGiven: f.plan.plan.Workload.Salt != ""}
	if s.load, err = f.plan.resolve(flags); err != nil {
		return s, err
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
	s.access.Secrets = append(s.access.Secrets, extraSecrets(s.extra)...)
	if s.objectives, err = f.result.objectives(flags, !f.request.noStream); err != nil {
		return s, err
	}
	if s.tokenizers, err = f.tokenizer.resolve(newConsole(cmd)); err != nil {
		return s, err
	}
	if s.metricsEndpoints, err = f.metrics.resolve(); err != nil {
		return s, err
	}
	if s.metricNames, err = metricNames(s.tokenizers.config); err != nil {
		return s, err
	}
	s.maxConnections, err = roomFor(s.load)
	return s, err
}

// roomFor makes sure that the plan's connections can be opened, so that our own
// limit is never taken for the server's failure.
func roomFor(plan load.Plan) (int, error) {
	needed := max(plan.Concurrency, 1)
	room := transport.RoomForConnections(needed)
	if room < needed {
		return 0, fmt.Errorf("%d streams need a connection each, and the limit on open files leaves room for %d: "+
			"raise it (ulimit -n) or lower -c", needed, room)
	}
	return room, nil
}

func (f *benchFlags) run(cmd *cobra.Command, url string) error {
	s, err := f.resolve(cmd, url)
	if err != nil {
		return usageError(err)
	}
	defer s.tokenizers.store.Close()
	err = runBenchmark(cmd.Context(), s, newConsole(cmd))
	if errors.Is(err, context.Canceled) {
		return &exitError{exitInterrupted, errors.New("interrupted before anything was measured")}
	}
	return err
}
