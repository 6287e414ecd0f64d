package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tokenmeter/internal/compat"
	"tokenmeter/internal/report"
	"tokenmeter/internal/runfolder"
)

func newReportCommand() *cobra.Command {
	formats := formatFlags{
		names: []string{"text", "json", "markdown", "html", "jsonl", "csv", "vllm", "aiperf"},
		listed: "text, json or markdown for the summary; html for a page with charts; jsonl or csv for a row per request; " +
			"vllm or aiperf for those tools' JSON",
	}
	var stage int
	cmd := &cobra.Command{
		Use:   "report RUN",
		Short: "Recompute the results of a run folder",
		Long:  "Recompute the results of a run from its records, even if the run was killed.",
		Example: `  tokenmeter report tokenmeter-runs/20261225-093000
  tokenmeter report tokenmeter-runs/20261225-093000 --format csv > requests.csv`,
		Args: oneArgument("a run folder"),
		RunE: func(cmd *cobra.Command, args []string) error {
			format, err := formats.resolve()
			if err != nil {
				return usageError(err)
			}
			return writeReport(newConsole(cmd), args[0], format, stage)
		},
	}
	addFlagGroups(cmd, flagGroup{"Output", func(flags *pflag.FlagSet) {
		formats.add(flags)
		flags.Var((*countValue)(&stage), "stage", "report only this stage, counting from 1, and in full")
	}})
	return cmd
}

func writeReport(console console, dir, format string, stage int) error {
	w := console.out
	folder, err := runfolder.Open(dir)
	if err != nil {
		return usageError(err)
	}
	// Rows are not printed either until the whole folder is known to be sound.
	result, err := folder.Result()
	if err != nil {
		return usageError(err)
	}
	records := folder.Records()
	if stage > len(result.Stages) {
		return usageError(fmt.Errorf("--stage is %d, and the run has only %d", stage, len(result.Stages)))
	} else if stage > 0 {
		result.Stages, result.Sweep, result.Capacity = result.Stages[stage-1:stage], nil, nil
		records = folder.RecordsOf(stage - 1)
	}
	switch format {
	case "json":
		return report.JSON(w, result)
	case "markdown":
		return report.Markdown(w, result)
	case "html":
		return report.HTML(w, folder, result, max(stage-1, 0))
	case "jsonl":
		return report.JSONL(w, records)
	case "csv":
		return report.CSV(w, records)
	case "vllm":
		return reportAs(console, compat.VLLM{}, folder, result, stage)
	case "aiperf":
		return reportAs(console, compat.AIPerf{}, folder, result, stage)
	}
	return report.Text(w, result, styleOf(w))
}
