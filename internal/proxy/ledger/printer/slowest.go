package printer

import (
	"io"
	"time"

	"tokenmeter/internal/proxy/ledger"
	"tokenmeter/internal/report"
)

// SlowestTable has a row for each request.
func SlowestTable(slowest []ledger.SlowRequest) report.Table {
	table := report.Table{
		Title:   "Slowest requests",
		Note:    "Times are in ms. The wait is until the first token, or until the end if none was streamed.",
		Columns: []string{"Arrived", "Caller", "Model", "Outcome", "Input", "Output", "Wait", "E2E"}, Rows: []report.TableRow{},
	}
	for _, r := range slowest {
		e2e := missing
		if r.E2E != nil {
			e2e = report.Figure(*r.E2E)
		}
		table.Rows = append(table.Rows, report.TableRow{Cells: []string{
			r.Time.Format(time.DateTime), report.UsageLabel(r.Caller), report.UsageLabel(r.Model), report.UsageLabel(string(r.Outcome)),
			tokens(r.Input, r.InputEstimated), tokens(r.Output, r.OutputEstimated), report.Figure(r.Wait), e2e,
		}})
	}
	return table
}

func tokens(n *int64, estimated bool) string {
	switch {
	case n == nil:
		return missing
	case estimated:
		return "~" + count(*n)
	}
	return count(*n)
}

// Slowest writes the requests as a table, or in the format json or csv.
func Slowest(w io.Writer, slowest []ledger.SlowRequest, format string, style report.Style) error {
	if format == "json" || format == "csv" {
		return exportSlowest(w, slowest, format)
	}
	page := report.NewLedgerPage(style)
	if len(slowest) == 0 {
		return page.Finish(w, []string{"No request with a time was found."})
	}
	page.Table(SlowestTable(slowest), 4)
	return page.Finish(w, nil)
}

func exportSlowest(w io.Writer, slowest []ledger.SlowRequest, format string) error {
	names := []string{
		"time", "key", "model", "outcome", "response_id",
		"input_tokens", "cached_tokens", "output_tokens", "estimated", "wait_ms", "ttft_ms", "tpot_ms", "e2e_ms",
	}
	rows := make([][]any, len(slowest))
	for i, r := range slowest {
		rows[i] = []any{
			r.Time.Format(time.RFC3339Nano), orNull(unlessEmpty(r.Caller)), orNull(unlessEmpty(r.Model)), string(r.Outcome), orNull(unlessEmpty(r.ResponseID)),
			orNull(r.Input), orNull(r.Cached), orNull(r.Output), r.InputEstimated || r.OutputEstimated, r.Wait, orNull(r.TTFT), orNull(r.TPOT), orNull(r.E2E),
		}
	}
	return report.LedgerRows(w, format, names, rows)
}

func orNull[T any](value *T) any {
	if value == nil {
		return nil
	}
	return *value
}
