package cli

import (
	"context"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"tokenmeter/benchmark"
	"tokenmeter/internal/scrub"
)

func newProfileCommand() *cobra.Command {
	var f specFlags
	cmd := &cobra.Command{
		Use:   "profile URL",
		Short: "Learn a model of a server in a few minutes, for predict",
		Long: `Send one replica two to three minutes of designed load, and fit a model of its steps and its scheduler to the time
of each token. The model is then tested on other loads. If it holds, tokenmeter predict answers from it.
The server must have no other traffic.`,
		Example: `  tokenmeter profile localhost:8000 --out my-server
  tokenmeter predict my-server --rate 10 --input-tokens 2000`,
		Args: urlsUnlessConfigured("one URL, that of a single replica", 1),
		RunE: f.profile,
	}
	addFlagGroups(cmd,
		f.group("Load",
			specFlag{"max-total-tokens", "N", "spend at most this many tokens, on smaller loads"},
			specFlag{"max", "NUMBER", "the most requests to have in flight (default 1,280)"}),
		f.group("Prompts", only(promptFlags(), "corpus", "seed", "salt")...),
		f.group("Requests", only(requestFlags(), "protocol", "model", "no-force-length", "extra", "route", "timeout", "wait")...),
		f.group("Counting tokens", tokenizerFlags()...),
		f.group("The engine's metrics", metricsFlags()...),
		f.group("Connection", connectionFlags()...),
		f.group("Results", only(resultFlags(), "strict", "json", junitFlag, "out", "label", "gpu-count", "cost-per-hour")...),
		f.group("Config file", configFlags()...),
	)
	reword(cmd, map[string]string{
		"protocol":      writingProtocolUsage(),
		"strict":        "exit 4 if the model is not reliable; --strict=false turns it off",
		"gpu-count":     "how many GPUs the server has, for predict",
		"cost-per-hour": "what the server costs, for predict",
	})
	return cmd
}

func (f *specFlags) profile(cmd *cobra.Command, args []string) error {
	spec, err := f.withURLs(args)
	if err != nil {
		return err
	}
	console := newConsole(cmd)
	options := console.benchOptions(cmd)
	options.Follow = console.followLoads()
	profiled, err := benchmark.Profile(cmd.Context(), spec, options)
	switch {
	case errors.Is(err, context.Canceled):
		return &exitError{exitInterrupted, errors.New("interrupted, so there is no model")}
	case profiled == nil:
		return err
	}
	err = errors.Join(err, console.showSummary(profiled, spec.JSON))
	junitOf(cmd).suite = profiled.Suite(isStrict(spec))
	console.saveReport(profiled.Dir, profiled.SaveHTML)
	if profiled.Reliable {
		console.note("Ask it: tokenmeter predict %s --slo 'ttft<500ms,tpot<50ms'", scrub.ShellWord(profiled.Dir))
	} else if err == nil && isStrict(spec) {
		return &exitError{exitUntrustworthy, errors.New("the model is not reliable; the summary says why, and --strict=false accepts it")}
	}
	return err
}

// followLoads numbers the loads of a profile, so that the progress of one is not taken for that of all. It is nil for a
// pipe, since the loads are short and each ends with a line of its own.
func (c console) followLoads() func(func() benchmark.Progress) (stop func()) {
	if _, isTerminal := terminalOf(c.err); !isTerminal {
		return nil
	}
	var begun int
	return func(progress func() benchmark.Progress) func() {
		begun++
		name := "load " + strconv.Itoa(begun)
		return c.follow(func() benchmark.Progress {
			now := progress()
			now.Phase = name
			return now
		})
	}
}
