package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"tokenmeter/internal/report"
	"tokenmeter/internal/run"
)

const reportFormats = "text, json or markdown for the summary; jsonl or csv for a row per request"

func newReportCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "report RUN",
		Short: "Recompute the results of a run folder",
		Long:  "Recompute the results of a run from its records, even if the run was killed.",
		Example: `  tokenmeter report tokenmeter-runs/20261225-093000
  tokenmeter report tokenmeter-runs/20261225-093000 --format csv > requests.csv`,
		Args: oneArgument("a run folder"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return writeReport(cmd.OutOrStdout(), args[0], format)
		},
	}
	cmd.Flags().StringVar(&format, "format", "text", "the `FORMAT`: "+reportFormats)
	return cmd
}

func writeReport(w io.Writer, dir, format string) error {
	if !slices.Contains([]string{"text", "json", "markdown", "jsonl", "csv"}, format) {
		return usageError(fmt.Errorf("unknown --format %q: use %s", format, reportFormats))
	}
	folder, err := run.Open(dir)
	if err != nil {
		return usageError(err)
	}
	// Rows are not printed either until the whole folder is known to be sound.
	result, err := folder.Result()
	if err != nil {
		return usageError(err)
	}
	switch format {
	case "json":
		return report.JSON(w, result)
	case "markdown":
		return report.Markdown(w, result)
	case "jsonl":
		return report.JSONL(w, folder.Records())
	case "csv":
		return report.CSV(w, folder.Records())
	}
	return report.Text(w, result, styleOf(w))
}
