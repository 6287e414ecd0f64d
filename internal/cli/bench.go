package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"tokenmeter/benchmark"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/report"
	"tokenmeter/internal/view"
)

const runsFolder = "tokenmeter-runs"

func newBenchCommand() *cobra.Command {
	var f specFlags
	cmd := &cobra.Command{
		Use:   "bench URL...",
		Short: "Load a server and report its speed, with a verdict",
		Long: `Load an LLM server, and report its throughput, its latencies and whether they can be trusted.
With no flags it finds the engine and the model, and sends 20 requests one at a time. With -c or --rate it
waits for the load to settle, and measures until the figures are precise.`,
		Example: `  tokenmeter bench http://127.0.0.1:8080
  tokenmeter bench localhost:8000 -c 64 --input-tokens 1024 --output-tokens 256
  tokenmeter bench localhost:8000 -c 1,4,16,64
  tokenmeter bench localhost:8000 --rate 10 -d 1m --slo 'ttft<500ms,tpot<50ms'
  tokenmeter bench new:8000 --against old:8000 -c 32 --fail-on 'tpot.p50>+10%'
  tokenmeter bench gpu-1:8000 gpu-2:8000 gpu-3:8000 -c 96
  tokenmeter bench grpc://localhost:8001 -m ensemble --extra temperature=0 --dry-run
  tokenmeter bench http://vllm.serving:8000 --kubernetes 8 --image IMAGE -c 4096 -d 2m
  tokenmeter bench --config chat-mix.yaml`,
		Args: urlsUnlessConfigured(replicaURLs, anyNumber),
		RunE: f.run,
	}
	addFlagGroups(cmd, f.benchGroups("Load")...)
	return cmd
}

func (f *specFlags) benchGroups(loadTitle string) []flagGroup {
	return slices.Concat([]flagGroup{f.group(loadTitle, loadFlags()...)}, f.trafficGroups(promptFlags()), []flagGroup{
		f.group("Replicas, beside giving a URL for each", replicaFlags()...),
		f.group("Load from several machines", fleetFlags()...),
		f.group("Against another server", againstFlags()...),
		f.group("Results", resultFlags()...),
		f.group("Config file", configFlags()...),
	})
}

// trafficGroups say what to send and how to reach the server, whatever the load.
func (f *specFlags) trafficGroups(prompts []specFlag) []flagGroup {
	return []flagGroup{
		f.group("Prompts", prompts...),
		f.group("Datasets, conversations and mixes", workloadFlags()...),
		f.group("Agents and long sessions", sessionFlags()...),
		f.group("Reading a dataset", datasetFlags()...),
		f.group("Requests", requestFlags()...),
		f.group("Counting tokens", tokenizerFlags()...),
		f.group("The engine's metrics", metricsFlags()...),
		f.group("Connection", connectionFlags()...),
	}
}

const replicaURLs = "the server's URL, or those of its replicas"

// urlsUnlessConfigured asks for a URL, unless a config file may give it.
func urlsUnlessConfigured(what string, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 || cmd.Flags().Changed(configFlag) {
			return takes(what, 0, most)(cmd, args)
		}
		return fmt.Errorf("%w\nUsually Ollama is at localhost:11434, llama.cpp at localhost:8080 and vLLM at localhost:8000", takes(what, 1, most)(cmd, args))
	}
}

func (f *specFlags) run(cmd *cobra.Command, args []string) error {
	spec, err := f.withURLs(args)
	if err == nil {
		_, err = runBenchmark(cmd, spec)
	}
	return err
}

func (f *specFlags) withURLs(urls []string) (benchmark.Spec, error) {
	spec, err := f.overConfig()
	if len(urls) > 0 {
		_ = spec.Set("url", urls[0]) // it takes any text
		spec.ReplicaURLs = urls[1:]
	}
	return spec, err
}

func (c console) benchOptions(cmd *cobra.Command) benchmark.Options {
	return benchmark.Options{
		Runs: runsFolder, Stdin: cmd.InOrStdin(), TuneProcess: true,
		Note: c.line, Follow: c.follow, Download: c.downloads(),
	}
}

func isStrict(spec benchmark.Spec) bool { return spec.Strict == nil || *spec.Strict }

// runBenchmark prints a benchmark as it goes and once it has ended. Its error carries the exit code.
func runBenchmark(cmd *cobra.Command, spec benchmark.Spec) (result *benchmark.Result, err error) {
	console := newConsole(cmd)
	if spec.DryRun {
		err = benchmark.DryRun(cmd.Context(), spec, console.benchOptions(cmd), console.out)
	} else {
		result, err = benchmark.Run(cmd.Context(), spec, console.benchOptions(cmd))
	}
	switch {
	case result != nil:
		return result, console.conclude(cmd, spec, result, err)
	case errors.Is(err, context.Canceled):
		return nil, &exitError{exitInterrupted, errors.New("interrupted before anything was measured")}
	}
	return nil, err
}

// conclude shows a result, and returns the error whose exit code sums it up.
func (c console) conclude(cmd *cobra.Command, spec benchmark.Spec, result *benchmark.Result, failure error) error {
	failure = errors.Join(failure, c.showResult(result, spec.JSON))
	strict := isStrict(spec)
	if result.Against != nil {
		junitOf(cmd).suite = report.RoundsSuite(result.Result, result.Comparison(), strict)
	} else {
		junitOf(cmd).suite = report.RunSuite(result.Result, strict)
	}
	return judge(result, strict, failure)
}

func (c console) showResult(result *benchmark.Result, asJSON bool) (err error) {
	switch comparison := result.Comparison(); {
	case asJSON && result.Against != nil:
		err = view.JSON(c.out, result, view.Indent)
	case asJSON:
		err = report.JSON(c.out, result.Result)
	case comparison != nil:
		c.line("")
		err = writeComparison(c, comparison, "text")
		c.line("")
	default:
		c.line("")
		err = report.Text(c.out, result.Result, styleOf(c.out))
		c.line("")
	}
	if err != nil {
		err = fmt.Errorf("cannot print the summary: %w; read it with tokenmeter report", err)
	}
	if result.Dir != "" {
		c.saveReport(result.Dir, result.SaveHTML)
	}
	return err
}

// showSummary prints a result that is one section.
func (c console) showSummary(result interface{ Section() view.Section }, asJSON bool) error {
	if asJSON {
		return view.JSON(c.out, result, view.Indent)
	}
	c.line("")
	defer c.line("")
	return view.Text(c.out, styleOf(c.out), result.Section())
}

func (c console) saveReport(dir string, save func() (path string, err error)) {
	stop := c.noteAfter(2*time.Second, "Writing the report.")
	path, err := save()
	stop()
	if err != nil { // the run is whole without it
		c.note("No report was written: %s. Make one with tokenmeter report --format html.", err)
	} else {
		c.note("Report: %s", path)
	}
	c.note("Saved in %s", dir)
}

// judge returns the error whose exit code sums up a finished run. Of several that apply, the first here wins.
func judge(result *benchmark.Result, strict bool, failure error) error {
	found := result.Capacity
	measured := slices.ContainsFunc(result.Stages, func(s benchmark.Stage) bool { return s.Requests.Sent > 0 })
	switch {
	case result.Interrupted() && !measured && found == nil:
		return &exitError{exitInterrupted, errors.Join(errors.New("interrupted in the warm-up, so nothing was measured"), failure)}
	case result.Interrupted():
		return &exitError{exitInterrupted, errors.Join(errors.New("interrupted; the results cover what was measured"), failure)}
	case failure != nil:
		return failure
	case result.Against != nil:
		if err := judgeComparison(result.Comparison(), strict); err != nil || result.Met() {
			return err
		}
		return &exitError{exitObjective, errors.New("the objectives were missed")}
	case found != nil && found.Result == meter.LightestFails:
		return &exitError{exitObjective, errors.New("no load meets the objectives")}
	case strict && found != nil && found.Result != meter.Found:
		return &exitError{exitUntrustworthy, errors.New("the search did not settle the capacity")}
	case strict && found != nil && found.Sizing != nil && found.Replicas == nil:
		return &exitError{exitUntrustworthy, errors.New("the search did not size the fleet; the summary says why")}
	case strict && !result.Trustworthy() && result.Predicted:
		return &exitError{exitUntrustworthy, errors.New("the prediction is not to be relied on; the verdict says why, and --strict=false accepts it")}
	case strict && !result.Trustworthy():
		return &exitError{exitUntrustworthy, errors.New("the run is not trustworthy; the verdict says why, and --strict=false accepts it")}
	case !result.Met() && result.Predicted:
		return &exitError{exitObjective, errors.New("the objectives are predicted to be missed")}
	case !result.Met():
		return &exitError{exitObjective, errors.New("the objectives were missed")}
	}
	return nil
}
