package cli

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"tokenmeter/benchmark"
	"tokenmeter/internal/check"
	"tokenmeter/internal/hub"
	"tokenmeter/internal/target"
)

func newCheckCommand() *cobra.Command {
	var f specFlags
	cmd := &cobra.Command{
		Use:   "check URL",
		Short: "Check that a server's answers are right, under load too",
		Long: `Plant a random code in each prompt and ask for it back, to find answers that leak between requests, or
go wrong under load, on a cache hit or in a long context. It also tries a schema, a tool, stop strings,
the token limit, non-ASCII text and the usage. It exits 3 if a check fails.`,
		Example: "  tokenmeter check localhost:8000\n  tokenmeter check new:8000 --against old:8000",
		Args:    urlsUnlessConfigured("one URL, the server's", 1),
		RunE:    f.check,
	}
	addFlagGroups(cmd,
		f.group("Checks", checkFlags()...),
		f.group("Requests", only(requestFlags(), "protocol", "model", "extra", "route", "timeout", "wait")...),
		f.group("Counting tokens", tokenizerFlags()...),
		f.group("Connection", connectionFlags()...),
		f.group("Against another server", without(againstFlags(), "fail-on")...),
		f.group("Results", only(resultFlags(), "strict", "json", junitFlag, "out", "save-text")...),
		f.group("Config file", configFlags()...),
	)
	reword(cmd, map[string]string{
		"protocol":  writingProtocolUsage(),
		"against":   "ask instead whether this baseline has the same model",
		"out":       "the folder to create for the result (default " + runsFolder + "/DATE-TIME-check)",
		"save-text": "show and store a few of the wrong answers",
		"strict":    "exit 4 if too little could be checked for a pass; --strict=false turns it off",
		configFlag:  "a YAML file with these settings but the load, and with models' tokenizers; flags override it",
	})
	return cmd
}

func checkFlags() []specFlag {
	return []specFlag{
		{"concurrency,c", "N", "requests in flight when the server is loaded (default 16)"},
		{"requests,n", "N", "requests under load; more can show a rarer fault (default enough for one in 2%)"},
		{"max-input-tokens", "N", "the length of the long prompts (default fitted to the server's context and speed)"},
	}
}

// checkSpec takes its load from the flags alone, since that of a config file is a benchmark's.
func (f *specFlags) checkSpec(cmd *cobra.Command, s benchmark.Spec) (check.Spec, error) {
	given := &f.spec
	switch {
	case cmd.Flags().Changed("against") && s.Against == "":
		return check.Spec{}, errors.New("--against is empty: give the baseline's URL")
	case len(given.Concurrency) > 1:
		return check.Spec{}, errors.New("-c takes one number here, not a list")
	case len(s.ReplicaURLs) > 0:
		return check.Spec{}, errors.New("the config file names several replicas, and a check is of one: give its URL as the argument")
	}
	server, err := s.Connection()
	return check.Spec{
		Server:      server,
		Against:     check.Baseline{URL: s.Against, Model: s.AgainstModel, APIKey: s.AgainstAPIKey, Headers: s.AgainstHeaders},
		Concurrency: cmp.Or(given.Concurrency...), Requests: given.Requests, LongTokens: given.MaxInputTokens,
		Extra: s.Extra, Timeout: s.Timeout, Wait: s.Wait, SaveText: s.SaveText,
	}, err
}

func (f *specFlags) check(cmd *cobra.Command, args []string) error {
	configured, err := f.withURLs(args)
	if err != nil {
		return err
	}
	spec, err := f.checkSpec(cmd, configured)
	if err != nil {
		return usageError(err)
	}
	console := newConsole(cmd)
	tokenizers, err := target.NewTokenizers(configured.Tokenizer, configured.ModelSettings, hub.Options{Progress: console.downloads()})
	if err != nil {
		return err
	}
	defer tokenizers.Close()
	dir, err := check.NewFolder(configured.Out, runsFolder)
	if err != nil {
		return err
	}
	result, err := check.Run(cmd.Context(), spec, check.Options{Note: console.line, Follow: console.followCheck, Tokenizers: tokenizers})
	if err != nil {
		_ = os.Remove(dir) // only if it is empty
		return err
	}
	result.Lenient = !isStrict(configured)
	junitOf(cmd).suite = result.Suite()
	format := "text"
	if configured.JSON {
		format = "json"
	}
	if err := errors.Join(result.Write(console.out, format, styleOf(console.out)), result.Save(dir)); err != nil {
		return err
	}
	console.note("\nReport: %s", filepath.Join(dir, check.ReportFile))
	console.note("Saved in %s", dir)
	return judgeCheck(result)
}

// judgeCheck returns the error whose exit code sums up a check. Of several, the first here wins.
func judgeCheck(result *check.Result) error {
	switch {
	case result.Interrupted:
		return &exitError{exitInterrupted, errors.New("interrupted; the results cover what was checked")}
	case len(result.Named(check.Failed)) > 0:
		return &exitError{exitObjective, errors.New(result.Headline())}
	case !result.Passed && !result.Lenient:
		return &exitError{exitUntrustworthy, errors.New("the checks did not settle whether the answers are right; the summary says why, and --strict=false accepts that")}
	}
	return nil
}

func (c console) followCheck(progress func() check.Progress) (stop func()) {
	live := check.NewLive(c.err, widthOf(c.err))
	return repaint(func() { live.Update(progress()) }, live.Close)
}
