package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tokenmeter/internal/report"
	"tokenmeter/internal/tune"
	"tokenmeter/internal/tune/process"
)

type tuneFlags struct {
	specFlags
	tune tune.Spec
}

func newTuneCommand() *cobra.Command {
	var f tuneFlags
	cmd := &cobra.Command{
		Use:   "tune --serve COMMAND [URL]",
		Short: "Start a server with one setting after another, and confirm the best",
		Long: `Find the settings with which a server takes the most load within --slo or, given -c or --rate, answers soonest.
tokenmeter starts and stops the server itself, and lets what limits it say which setting to try next. The winner is
measured again against the runner-up and your starting point, and its answers are checked. The same command resumes.

The server is reached at http://127.0.0.1:{port}, unless a URL says otherwise.`,
		Example: `  tokenmeter tune --serve 'vllm serve MODEL' --slo 'ttft<500ms,tpot<40ms'
  tokenmeter tune --serve 'vllm serve MODEL --port {port} --max-num-seqs {seqs} -tp {tp}' \
    --set seqs=32,64,128,256 --set tp=1,2 --preset chat --slo 'ttft<500ms,tpot<40ms' --budget 2h --out tuned
  tokenmeter tune --serve 'llama-server -m {model} --port {port} -np {slots}' \
    --set model=q8.gguf,q4.gguf --set slots=2,4,8 -c 8`,
		Args: takes("at most one URL, with the server's whole command in quotes after --serve", 0, 1),
		RunE: f.run,
	}
	groups := []flagGroup{
		{"The settings", f.addSettings},
		{"The goal", f.addGoal},
		f.group("The search for a capacity, with --slo and no load", without(searchFlags(), "profile")...),
		f.group("Each probe", only(loadFlags(), "arrival", "burstiness", "requests", "duration", "ramp", "warmup", "grace", "cooldown")...),
	}
	addFlagGroups(cmd, slices.Concat(groups, f.trafficGroups(without(promptFlags(), "depth")), []flagGroup{
		f.group("Results", only(resultFlags(), "strict", "json", junitFlag, "out", "save-text", "label")...),
		f.group("Config file", configFlags()...),
	})...)
	cmd.Flag("metrics-interval").DefValue = "500ms"
	reword(cmd, map[string]string{
		"by":           byUsage,
		"max-probes":   "the most probes of the last search, for the winner's capacity",
		"target-rate":  "say how many replicas of the winner it takes to serve this many requests, or new sessions, a second",
		"requests":     "with -c or --rate, send exactly this many requests to each setting",
		"cooldown":     probeCooldownUsage,
		"dataset":      "take prompts, conversations or a trace from this file or hf://datasets/OWNER/NAME/FILE",
		"save-text":    "store prompts and answers in each trial's run folder",
		"label":        "keep this with each trial's run, whose name is its settings; repeatable",
		configFlag:     "a YAML file with the workload, the goal, models' tokenizers and engines' metric names; flags override it",
		"concurrency":  "lower the latency with this many requests in flight",
		"rate":         "lower the latency at this many requests a second",
		"slo":          "objectives such as 'ttft<500ms,tpot<50ms'; with no load, the goal is the capacity within them",
		"duration":     "the window of a probe (default as long as the comparison needs)",
		"input-tokens": inputTokensUsage,
		"dry-run":      "show the plan, and start nothing",
		"wait":         "how long a server may take to answer (default 30m, or less once it is silent for far longer than others were)",
		"strict":       "exit 4 unless the winner is confirmed and its figures are trustworthy; --strict=false turns it off",
		"out":          "the folder for the trials, from which the same command resumes (default one in " + runsFolder + ")",
	})
	return cmd
}

// --serve and --set take any text, since pflag's errors would quote a secret. They are no keys of a config file, which
// could then choose what is run.
func (f *tuneFlags) addSettings(flags *pflag.FlagSet) {
	textFlag(flags, &f.tune.Serve, "serve", "COMMAND", "what starts the server, with {port} and a {NAME} for each setting; no shell reads it")
	repeatableFlag(flags, &f.tune.Sets, "set", "NAME=A,B", "the values of a placeholder, your own first; repeatable (default a few of the engine's)")
	f.add(flags,
		specFlag{"grid", "", "measure every combination"},
		specFlag{"budget", "TIME", "spend at most this long, with the confirmation and what was spent before a resume (default no limit)"})
}

func (f *tuneFlags) addGoal(flags *pflag.FlagSet) {
	f.add(flags, only(resultFlags(), "slo", "slo-share")...)
	f.add(flags, only(loadFlags(), "concurrency", "rate")...)
	f.add(flags, specFlag{"minimize", "LATENCY", "what to lower at that load, such as ttft.p99 or tpot.p50 (default e2e.mean)"})
	textFlag(flags, &f.tune.GPUs, "gpu-count", "N", "divide a setting's capacity by this many GPUs, as 2 or '{tp}*2' (default by the command's flags for parallelism)")
	textFlag(flags, &f.tune.Cost, "cost-per-hour", "NUMBER", "or by this cost, as '{tp}*2.5' or '{gpu:a100=2.5,h100=4}'")
}

func (f *tuneFlags) run(cmd *cobra.Command, args []string) (err error) {
	console, spec := newConsole(cmd), f.tune
	if spec.Workload, err = f.overConfig(); err != nil {
		return err
	}
	if len(args) > 0 {
		spec.URL = args[0]
	}
	options := tune.Options{Runs: runsFolder, Environ: os.Environ(), Download: console.downloads(), Note: console.line, Follow: console.followTrial}
	tuning, err := tune.New(cmd.Context(), spec, options)
	if err != nil {
		return err
	}
	if spec.Workload.DryRun {
		return tuning.WritePlan(console.out, spec.Workload.JSON, styleOf(console.out))
	}
	result, err := tuning.Run(cmd.Context())
	if result == nil {
		return err
	}
	err = errors.Join(err, console.showSummary(result, spec.Workload.JSON))
	junitOf(cmd).suite = result.Suite(isStrict(spec.Workload))
	if result.Report != "" {
		console.note("Report: %s", result.Report)
	}
	console.note("Saved in %s", result.Dir)
	return judgeTuning(result, isStrict(spec.Workload), err)
}

func judgeTuning(result *tune.Result, strict bool, failure error) error {
	switch {
	case result.Interrupted:
		return &exitError{exitInterrupted, errors.New("interrupted; the same command goes on from here")}
	case failure != nil:
		return failure
	case result.Outcome == tune.NoneRan:
		return errors.New("no setting could be measured")
	case result.Outcome == tune.NoneMet:
		return &exitError{exitObjective, errors.New("no setting that was tried meets the objectives")}
	case strict && !result.Confirmed:
		return &exitError{exitUntrustworthy, errors.New("the winner is not confirmed; the summary says why, and --strict=false accepts it")}
	case strict && !result.Best.Trustworthy:
		return &exitError{exitUntrustworthy, errors.New("the winner's own figures are not settled; the summary says why, and --strict=false accepts them")}
	}
	return nil
}

// followTrial shows nothing in a log, where each probe has a line of its own.
func (c console) followTrial(progress func() tune.Progress) (stop func()) {
	width := widthOf(c.err)
	if width == nil {
		return nil
	}
	live := report.NewLive(c.err, styleOf(c.err), width)
	return repaint(func() {
		now := progress()
		live.Heading = now.Heading
		live.Update(now.Status)
	}, live.Close)
}

// keep is all of a process that tune starts to watch a server.
func keep() int {
	if err := process.Keep(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "tokenmeter:", err)
		return exitUsage
	}
	return exitOK
}
