package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"tokenmeter/internal/sim"
	"tokenmeter/internal/workload"
)

const (
	demoStreams = 16
	demoOutput  = 64
)

// The demo is bench with other defaults, so that any flag can be tried on it.
func newDemoCommand() *cobra.Command {
	var flags benchFlags
	flags.plan.plan.Workload.Output = workload.Fixed(demoOutput)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Benchmark the built-in simulated engine; needs nothing",
		Long: `Benchmark a simulated engine inside this process for about ten seconds, to show what a run looks like.
Its figures describe no real model or hardware.`,
		Example: `  tokenmeter demo
  tokenmeter demo --rate 30 --slo 'ttft<200ms'`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return runDemo(cmd, &flags) },
	}
	addFlagGroups(cmd,
		flagGroup{"Load (the demo starts from -c 16 -d 7s)", flags.plan.addLoad},
		flagGroup{"Prompts", flags.plan.addPrompts},
		flagGroup{"Datasets, conversations and mixes", flags.workload.add},
		flagGroup{"Reading a dataset", flags.dataset.add},
		flagGroup{"Requests", flags.request.add},
		flagGroup{"The engine's metrics", flags.metrics.add},
		flagGroup{"Results", flags.result.add},
	)
	return cmd
}

func runDemo(cmd *cobra.Command, flags *benchFlags) error {
	set := cmd.Flags()
	streams := demoStreams
	if set.Changed("requests") {
		streams = min(streams, flags.plan.plan.Requests)
	}
	for _, preset := range []struct{ name, value, unless string }{
		{"concurrency", strconv.Itoa(streams), "rate"},
		{"duration", "7s", "requests"},
	} {
		if set.Changed(preset.name) || set.Changed(preset.unless) {
			continue
		}
		if err := set.Set(preset.name, preset.value); err != nil {
			return fmt.Errorf("set the demo's --%s: %w", preset.name, err)
		}
	}

	url, stop, err := startDemoEngine(cmd.Context(), sim.DemoConfig())
	if err != nil {
		return err
	}
	console := newConsole(cmd)
	console.note("This engine is simulated: its figures describe no real model or hardware.")
	if err = flags.run(cmd, url); err == nil {
		console.note("To measure a real server: tokenmeter bench http://127.0.0.1:8080")
	}
	return errors.Join(err, stop())
}

// startDemoEngine serves a simulated engine until stop is called. It outlives an interrupt,
// or the requests that we cut off would look failed.
func startDemoEngine(ctx context.Context, cfg sim.Config) (url string, stop func() error, err error) {
	engine, err := sim.New(cfg)
	if err != nil {
		return "", nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	listener, err := sim.Listen(ctx, "127.0.0.1:0")
	if err != nil {
		cancel()
		return "", nil, fmt.Errorf("start the simulated engine: %w", err)
	}
	served := make(chan error, 1)
	go func() { served <- engine.Serve(ctx, listener) }()
	return "http://" + listener.Addr().String(), func() error {
		cancel()
		return <-served
	}, nil
}
