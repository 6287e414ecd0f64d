package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tokenmeter/internal/config"
	"tokenmeter/internal/rank"
	"tokenmeter/internal/rank/input"
	"tokenmeter/internal/report"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/view"
)

type rankFlags struct {
	formats              formatFlags
	slo, share           string
	per, axis, trend     string
	gpuCounts, hourCosts []string
}

func newRankCommand() *cobra.Command {
	f := rankFlags{formats: formatFlags{
		names:  []string{"text", "json", "csv", "markdown", "html", "svg"},
		listed: "text, json, csv or markdown; html for a page with the chart; svg for the chart alone",
	}}
	cmd := &cobra.Command{
		Use:   "rank RUN...",
		Short: "Put any number of runs in one table and one chart, and name the best set-up",
		Long: `Name the set-up that gives the most output tokens a second for a GPU, within the objectives.
A RUN is a run folder, or a result file of vLLM's benchmark, AIPerf or GuideLLM.
NAME=RUN names it, and runs that share a name are one set-up.`,
		Example: `  tokenmeter bench localhost:8000 -c 1,4,16,64 --label name=tp2 --gpu-count 2 --out runs/tp2
  tokenmeter rank runs/* --slo 'ttft<1s,tpot<50ms'
  tokenmeter rank runs/* --format html > rank.html
  tokenmeter rank runs/tp2 'old=results/*.json' --gpu-count old=4
  tokenmeter rank nightly/* --trend commit --format svg > trend.svg`,
		Args: takes("one or more run folders or result files", 1, anyNumber),
		RunE: f.run,
	}
	addFlagGroups(cmd, flagGroup{"Judging", f.addJudging}, flagGroup{"Output", f.addOutput})
	return cmd
}

func (f *rankFlags) addJudging(flags *pflag.FlagSet) {
	textFlag(flags, &f.slo, "slo", "OBJECTIVES", "objectives such as 'ttft<500ms,tpot<50ms', or none (default those of the runs)")
	textFlag(flags, &f.share, "slo-share", "SHARE", "the share of requests that must meet every objective (default that of the runs, or 0.99)")
	textFlag(flags, &f.per, "per", "UNIT", "rank by the output for a gpu, or for its cost (default cost if every run has one and GPUs differ in price)")
	repeatableFlag(flags, &f.gpuCounts, "gpu-count", "[NAME=]N", "the GPUs of the set-up with that name, or of every run that has no count; repeatable")
	repeatableFlag(flags, &f.hourCosts, "cost-per-hour", "[NAME=]NUMBER", "the cost of the set-up with that name, or of every run that has none; repeatable")
	textFlag(flags, &f.trend, "trend", "LABEL", "follow the runs through the values of this label, such as commit, and mark where they changed")
}

func (f *rankFlags) addOutput(flags *pflag.FlagSet) {
	f.formats.add(flags)
	textFlag(flags, &f.axis, "axis", "AXIS", "the chart's other axis: speed, or a latency such as ttft.p99, tpot.p50 or e2e.p90 (default speed, or ttft.p50 if only that varies)")
}

func (f *rankFlags) run(cmd *cobra.Command, args []string) error {
	format, err := f.formats.resolve()
	if err != nil {
		return usageError(err)
	}
	options, err := f.options(cmd.Flags())
	if err != nil {
		return usageError(err)
	}
	ranking, err := f.rank(cmd.Context(), args, options)
	if errors.Is(err, context.Canceled) {
		return err
	}
	if err != nil {
		return usageError(errors.New(scrub.Line(err.Error()))) // it quotes paths and labels
	}
	w := cmd.OutOrStdout()
	switch format {
	case "json":
		return report.RankingJSON(w, ranking)
	case "csv":
		return report.RankingCSV(w, ranking)
	case "html":
		return report.RankingHTML(w, ranking)
	case "svg":
		return view.SVG(w, report.Ranking(ranking))
	case "markdown":
		return view.Markdown(w, report.Ranking(ranking))
	}
	return view.Text(w, styleOf(w), report.Ranking(ranking))
}

func (f *rankFlags) options(flags *pflag.FlagSet) (options rank.Options, err error) {
	options = rank.Options{Basis: rank.Basis(f.per), Trend: f.trend}
	if options.Basis != "" && options.Basis != rank.PerGPU && options.Basis != rank.PerCost {
		return options, fmt.Errorf("unknown --per %.80q: use gpu or cost", f.per)
	}
	if flags.Changed("slo-share") {
		if options.Share, err = config.ParseNumber(f.share, 0.01, 1); err != nil {
			return options, flagError("slo-share", err)
		}
	}
	if f.axis != "" {
		options.Axis, err = rank.ParseAxis(f.axis)
	}
	return options, flagError("axis", err)
}

func (f *rankFlags) rank(ctx context.Context, args []string, options rank.Options) (*rank.Ranking, error) {
	sources, err := input.ReadNamed(ctx, args)
	if err != nil {
		return nil, err
	}
	if err := input.SetGPUCounts(sources, f.gpuCounts); err != nil {
		return nil, flagError("gpu-count", err)
	}
	if err := input.SetCosts(sources, f.hourCosts); err != nil {
		return nil, flagError("cost-per-hour", err)
	}
	if options.Goal, err = input.Goal(sources, f.slo, options.Share); err != nil {
		return nil, flagError("slo", err)
	}
	if f.share != "" && len(options.Objectives) == 0 {
		return nil, errors.New("--slo-share is of the requests that meet the objectives, and there are none: add --slo")
	}
	return input.Rank(ctx, sources, options)
}
