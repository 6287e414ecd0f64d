package cli

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tokenmeter/internal/client"
	"tokenmeter/internal/config"
	"tokenmeter/internal/playground"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/ui"
	"tokenmeter/internal/wire"
)

// benchForUI runs the bench command for the page. Of the config file it takes the
// tokenizers and the metric names, and not the bench section.
func benchForUI(file config.File, inherited []ui.Flag) ui.BenchFunc {
	return func(endpoint *playground.Endpoint, flags []ui.Flag) (ui.Benchmark, error) {
		target := endpoint.Target()
		flags = slices.Concat(flags, inherited)
		f, cmd, err := pageBenchCommand(context.Background(), target.Access, file, flags)
		if err != nil {
			return ui.Benchmark{}, err
		}
		checked, err := f.resolve(cmd, target.URL)
		if checked.close(); err != nil {
			return ui.Benchmark{}, err
		}
		run := func(ctx context.Context, dir string, watcher ui.Watcher) error {
			f, cmd, err := pageBenchCommand(ctx, target.Access, file, append(slices.Clip(flags), ui.Flag{Name: "out", Value: dir}))
			if err != nil {
				return err
			}
			cmd.SetErr(watcher)
			return troubleOf(f.run(cmd, target.URL))
		}
		return ui.Benchmark{
			Command: equalCommandLine(target, flags), Stages: f.plan.sweep.count(), Simulated: endpoint.View().Simulated, Run: run,
		}, nil
	}
}

// benchFlags returns those of ui's flags that every run has too.
func (f *uiFlags) benchFlags() []ui.Flag {
	flags := []ui.Flag{{Name: "tokenizer", Value: f.tokenizer.source}, {Name: "ca-cert", Value: f.server.caCert}}
	return slices.DeleteFunc(flags, func(flag ui.Flag) bool { return flag.Value == "" })
}

// pageBenchCommand returns bench with its flags set, and printing nothing.
func pageBenchCommand(ctx context.Context, access client.Access, file config.File, flags []ui.Flag) (*benchFlags, *cobra.Command, error) {
	f := &benchFlags{server: serverFlags{settled: &access}, tokenizer: tokenizerFlags{file: &file}}
	cmd := f.command()
	(&cobra.Command{Use: "tokenmeter"}).AddCommand(cmd) // the run folder records its path
	cmd.SetContext(ctx)
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	for _, flag := range flags {
		if err := cmd.Flags().Set(flag.Name, flag.Value); err != nil {
			return nil, nil, &ui.FlagError{Flag: flag.Name, Err: err}
		}
	}
	return f, cmd, nil
}

// settledAccess takes nothing from the environment, whose key must not reach a server that the page chose.
func settledAccess(access client.Access, candidates []wire.Protocol) (client.Access, keyOrigin, error) {
	origin := keyOrigin{variable: keyVariable}
	access.Secrets = slices.Clone(access.Secrets)
	if len(candidates) == 1 {
		access.Protocol = candidates[0]
	}
	if access.APIKey != "" {
		origin.source = keyFromFlag
	}
	return access, origin, nil
}

func equalCommandLine(target playground.Target, flags []ui.Flag) string {
	server := client.NewServer(target.Address, target.Access)
	defer server.Close()
	words := []string{"tokenmeter", "bench", shellQuote(urlWithoutSecrets(target.URL, server.Secrets).shown)}
	for _, flag := range flags {
		words = append(words, "--"+flag.Name, shellQuote(flag.Value))
	}
	if target.Access.APIKey != "" {
		words = append(words, "--"+apiKeyFlag, shellQuote(scrub.Mask))
	}
	for _, name := range slices.Sorted(maps.Keys(target.Access.Header)) {
		words = append(words, "--"+headerFlag, shellQuote(name+": "+scrub.Mask))
	}
	if tls := target.Access.Transport.TLS; tls != nil && tls.InsecureSkipVerify {
		words = append(words, "--insecure")
	}
	return strings.Join(words, " ")
}

// troubleOf drops what the page shows in other ways: a stop, missed objectives and the verdict.
func troubleOf(err error) error {
	exit, ok := errors.AsType[*exitError](err)
	if !ok || exit.code != exitInterrupted && exit.code != exitObjective && exit.code != exitUntrustworthy {
		return err
	}
	// An interrupt is joined with any failure to store the results.
	if joined, ok := exit.err.(interface{ Unwrap() []error }); ok {
		return errors.Join(joined.Unwrap()[1:]...)
	}
	return nil
}
