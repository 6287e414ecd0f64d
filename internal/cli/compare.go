package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"tokenmeter/internal/compare"
	"tokenmeter/internal/report"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/view"
)

type compareFlags struct {
	formats    formatFlags
	strict     bool
	confidence confidenceValue
	failOn     []string
}

func newCompareCommand() *cobra.Command {
	f := compareFlags{confidence: 0.95, formats: formatFlags{
		names:  []string{"text", "json", "markdown", "comment", "junit"},
		listed: "text, json or markdown; comment for a pull request; junit for a CI system",
	}}
	cmd := &cobra.Command{
		Use:   "compare A B",
		Short: "Say what changed from one run to another, and whether it is more than noise",
		Long: `Say what changed from run A to run B, with a confidence interval for each metric.
A and B are run folders of the same bench command. Runs made with --repeat give the surest answer.
Two folders of the capacity command are compared by their capacities.
Where both runs saved the text of the same prompts, it also says how many answers agree.
Either may be a result file of vLLM's benchmark, AIPerf or GuideLLM.`,
		Example: `  tokenmeter bench localhost:8000 -c 16 -d 30s --repeat 5 --out before
  tokenmeter bench --config before/config.yaml --out after
  tokenmeter compare before after
  tokenmeter compare before after --format comment --fail-on 'ttft.p99>+10%,output_tokens_per_s<-5%'
  tokenmeter compare capacity-before capacity-after --fail-on 'capacity<-10%'`,
		Args: takes("two run folders or result files, the earlier one first", 2, 2),
		RunE: f.run,
	}
	addFlagGroups(cmd, flagGroup{"Judging", f.addJudging}, flagGroup{"Output", func(flags *pflag.FlagSet) {
		f.formats.add(flags)
		addJUnitFlag(flags)
	}})
	return cmd
}

func (f *compareFlags) addJudging(flags *pflag.FlagSet) {
	flags.Var(&f.confidence, "confidence", "the level of the intervals, such as 0.99 or 99%")
	repeatableFlag(flags, &f.failOn, "fail-on", "THRESHOLDS", failOnUsage)
	flags.BoolVar(&f.strict, "strict", true, "exit 4 if either run is not trustworthy; --strict=false turns it off")
}

func (f *compareFlags) run(cmd *cobra.Command, dirs []string) error {
	format, err := f.formats.resolve()
	if err != nil {
		return usageError(err)
	}
	err = f.compare(cmd, dirs, format)
	if format == "junit" {
		err = errors.Join(err, writeJUnit(cmd.OutOrStdout(), cmd, junitOf(cmd).suite, err))
	}
	return err
}

func (f *compareFlags) compare(cmd *cobra.Command, dirs []string, format string) (err error) {
	var thresholds []compare.Threshold
	if len(f.failOn) > 0 {
		if thresholds, err = compare.ParseThresholds(strings.Join(f.failOn, ",")); err != nil {
			return flagError("fail-on", err)
		}
	}
	runs, err := openRuns(cmd.Context(), dirs)
	if err != nil {
		return err
	}
	c, err := compare.New(runs[0], runs[1], float64(f.confidence), thresholds)
	if err != nil {
		return usageError(errors.New(scrub.Line(err.Error()))) // it quotes the folders
	}
	junitOf(cmd).suite = report.ComparisonSuite(c, f.strict)
	if err := writeComparison(newConsole(cmd), c, format); err != nil {
		return err
	}
	return judgeComparison(c, f.strict)
}

// openRuns reads the folders side by side. Large ones take a while, so it heeds an interrupt.
func openRuns(ctx context.Context, dirs []string) ([]*compare.Run, error) {
	runs := make([]*compare.Run, len(dirs))
	var readers errgroup.Group
	for i, dir := range dirs {
		readers.Go(func() (err error) {
			runs[i], err = compare.Open(dir)
			return err
		})
	}
	read := make(chan error, 1)
	go func() { read <- readers.Wait() }()
	select {
	case <-ctx.Done():
		return nil, context.Canceled
	case err := <-read:
		if err != nil {
			return nil, usageError(err)
		}
		return runs, nil
	}
}

func writeComparison(out console, c *compare.Comparison, format string) (err error) {
	page := report.Comparison(c)
	switch format {
	case "json":
		err = view.JSON(out.out, c.AllRows(), view.Indent)
	case "markdown":
		err = view.Markdown(out.out, page)
	case "comment":
		err = report.ComparisonComment(out.out, c)
	case "junit": // it is written last, once the exit code is known
	default:
		err = view.Text(out.out, styleOf(out.out), page)
	}
	// A standard error that is closed must not change the exit code.
	_ = view.Warnings(out.err, styleOf(out.err), page)
	if format != "text" {
		_ = view.Text(out.err, styleOf(out.err), view.Section{Checks: page.Checks})
	}
	return err
}

// judgeComparison returns the error whose exit code sums up a comparison. Of several, the first here wins.
func judgeComparison(c *compare.Comparison, strict bool) error {
	thresholdsWith := func(outcomes ...compare.Outcome) string {
		var names []string
		for _, check := range c.Checks {
			if slices.Contains(outcomes, check.Outcome) {
				names = append(names, check.Threshold.String())
			}
		}
		return strings.Join(slices.Compact(names), ", ")
	}
	for _, r := range []*compare.Run{c.A, c.B} {
		if requests := r.Requests(); requests.OK+requests.Cancelled == 0 {
			return fmt.Errorf("no request succeeded in %s, so its speed cannot be compared", r.Name)
		}
	}
	missing, regressed := thresholdsWith(compare.Missing), thresholdsWith(compare.Regressed)
	unjudged := thresholdsWith(compare.Unproven, compare.Hidden)
	switch {
	case missing != "":
		return fmt.Errorf("cannot check %s: a run lacks the metric or a stage; measure it in both, or drop the threshold", missing)
	case regressed != "": // before trust, since a regression is often what spoils a run
		return &exitError{exitObjective, fmt.Errorf("a regression: %s", regressed)}
	case unjudged != "":
		return &exitError{exitUntrustworthy, fmt.Errorf("cannot judge %s; each threshold's line says what to do", unjudged)}
	case strict && (!c.A.Trustworthy() || !c.B.Trustworthy()):
		return &exitError{exitUntrustworthy, errors.New("a run is not trustworthy; the warnings say why, and --strict=false accepts it")}
	}
	return nil
}

// confidenceValue is a flag for a level of confidence, as a share or in percent.
type confidenceValue float64

func (c *confidenceValue) Set(text string) error {
	number, isPercent := strings.CutSuffix(text, "%")
	level, err := strconv.ParseFloat(number, 64)
	if isPercent || level > 1 {
		level /= 100
	}
	if inRange := level >= 0.5 && level <= 0.9999; err != nil || !inRange {
		return errors.New("want a level from 50% to 99.99%, such as 0.99 or 99%")
	}
	*c = confidenceValue(level)
	return nil
}

func (c *confidenceValue) String() string { return strconv.FormatFloat(float64(*c), 'g', -1, 64) }
func (*confidenceValue) Type() string     { return "LEVEL" }
