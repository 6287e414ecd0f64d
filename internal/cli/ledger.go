package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tokenmeter/internal/proxy/ledger"
	"tokenmeter/internal/proxy/ledger/printer"
)

const (
	defaultLedger    = "tokenmeter.db"
	ledgerDimensions = "model, key, day, hour, minute, prompt_size, protocol or outcome"
)

var hashedKey = regexp.MustCompile(`^[0-9a-f]{16}$`)

type ledgerFlags struct {
	files, models, keys, by []string
	since, until, timezone  string
	explain                 bool
	slowest                 int
	backup                  string
	prices, config          string
	formats                 formatFlags
}

func newUsageCommand() *cobra.Command {
	// Other commands call their table text.
	f := ledgerFlags{timezone: "UTC", formats: formatFlags{names: []string{"table", "text", "json", "csv", "trace"}, listed: "table, json, csv, or trace for a Mooncake trace"}}
	cmd := &cobra.Command{
		Use:   "usage [FILE...]",
		Short: "Report tokens, latency and cost from the proxy's ledger",
		Long: `Report tokens, latency and cost from the ledgers that tokenmeter proxy writes. It only reads, so the proxy may
be running. A request that is in several files counts once.`,
		Example: `  tokenmeter usage --by key,day --since 7d
  tokenmeter usage replica-*.db --prices prices.yaml --since 2026-03-01 --until 2026-04-01 --format csv
  tokenmeter usage --explain --since yesterday --until today
  tokenmeter usage --since 1h --format trace > trace.jsonl`,
		RunE: f.run,
	}
	addFlagGroups(cmd,
		flagGroup{"Which requests", func(flags *pflag.FlagSet) {
			repeatableFlag(flags, &f.files, "db", "FILE", "read this ledger; repeatable (default "+defaultLedger+")")
			textFlag(flags, &f.since, "since", "TIME", "those that arrived at or after this: today, yesterday, a date, an RFC 3339 time, or an age such as 7d")
			textFlag(flags, &f.until, "until", "TIME", "those that arrived before this; a date is the start of that day")
			textFlag(flags, &f.timezone, "timezone", "ZONE", "the zone of dates, days and hours, such as Europe/Paris or Local")
			repeatableFlag(flags, &f.models, "model,m", "NAME", "those for this model; repeatable")
			repeatableFlag(flags, &f.keys, "key", "IDENTITY", "those from this caller, as --by key shows it; repeatable")
		}},
		flagGroup{"Output", func(flags *pflag.FlagSet) {
			flags.StringSliceVar(&f.by, "by", nil, "group by a `LIST` of "+ledgerDimensions+" (default model)")
			flags.BoolVar(&f.explain, "explain", false, "find the worst minutes, and say who caused the waits and who suffered them")
			flags.IntVar(&f.slowest, "slowest", 0, "list the `N` requests that waited longest for any output")
			textFlag(flags, &f.prices, "prices", "FILE", pricesUsage)
			textFlag(flags, &f.config, configFlag, "FILE", "take the prices from this config file")
			f.formats.add(flags)
			textFlag(flags, &f.backup, "backup", "FILE", "copy the whole ledger to this new file, and report nothing; it is safe under load")
		}},
	)
	return cmd
}

func (f *ledgerFlags) run(cmd *cobra.Command, args []string) error {
	format, err := f.chosenFormat(cmd.Flags())
	if err != nil {
		return usageError(err)
	}
	query, err := f.query()
	if err != nil {
		return usageError(err)
	}
	files := slices.Concat(f.files, args)
	if len(files) == 0 {
		files = []string{defaultLedger}
		if _, err := os.Stat(defaultLedger); errors.Is(err, fs.ErrNotExist) {
			return usageError(errors.New("there is no " + defaultLedger + " here: send the traffic through tokenmeter proxy URL, which writes it, or name a ledger with --db"))
		}
	}
	if cmd.Flags().Changed("backup") {
		return f.backUp(cmd, files)
	}
	reader, err := ledger.OpenReader(files...)
	if err != nil {
		return usageError(err)
	}
	defer reader.Close()

	console := newConsole(cmd)
	notes, err := f.write(cmd.Context(), console.out, reader, query, files, format)
	if err != nil {
		return err
	}
	for _, note := range notes {
		console.line(note)
	}
	return nil
}

func (f *ledgerFlags) backUp(cmd *cobra.Command, files []string) error {
	others := cmd.Flags().NFlag() - 1
	if cmd.Flags().Changed("db") {
		others--
	}
	if len(files) > 1 || others > 0 || f.backup == "" {
		return usageError(errors.New("--backup copies one whole ledger to a new file: name those two, and drop the other flags"))
	}
	reader, err := ledger.OpenReader(files[0])
	if err != nil {
		return usageError(err)
	}
	defer reader.Close()
	err = reader.Backup(cmd.Context(), f.backup)
	if errors.Is(err, ledger.ErrInTheWay) {
		return usageError(err)
	}
	return err
}

// write returns the notes that the report has no place for.
func (f *ledgerFlags) write(ctx context.Context, out io.Writer, reader *ledger.Reader, query ledger.Query, files []string, format string) (notes []string, err error) {
	switch {
	case f.explain:
		explanation, err := reader.Explain(ctx, query.Filter, query.Zone)
		if err != nil {
			return nil, err
		}
		if format == "json" {
			return printer.OmissionNotes(explanation.Omissions), printer.ExplainJSON(out, explanation, files)
		}
		return nil, printer.ExplainText(out, explanation, files, styleOf(out))
	case f.slowest > 0:
		slowest, err := reader.Slowest(ctx, query.Filter, query.Zone, f.slowest)
		if err != nil {
			return nil, err
		}
		return nil, printer.Slowest(out, slowest, format, styleOf(out))
	case format == "trace":
		return printer.Trace(ctx, out, reader, query.Filter)
	}
	if os.Getenv("GOGC") == "" {
		const roomPercent = 30 // the heap is the groups, which all stay
		defer debug.SetGCPercent(debug.SetGCPercent(roomPercent))
	}
	usage, err := reader.Usage(ctx, query)
	if err != nil {
		return nil, err
	}
	notes = usageHints(usage)
	if format == "json" || format == "csv" {
		notes = printer.UsageNotes(usage)
	}
	return notes, printer.Usage(out, usage, format, styleOf(out))
}

// usageHints lead from a table to who used the tokens.
func usageHints(usage ledger.Usage) []string {
	q := usage.Query
	byKey := slices.Index(q.By, ledger.ByKey)
	switch empty := len(usage.Groups) == 0; {
	case empty && len(q.Callers) > 0:
		return []string{"--key takes what --by key shows, and never the API key itself."}
	case empty && usage.Unmetered == 0 && len(q.Models) == 0 && q.Since.IsZero() && q.Until.IsZero():
		return []string{"Only requests that go through tokenmeter proxy are counted: point the clients at the URL that it prints."}
	case empty:
		return nil
	case byKey < 0 && len(q.Callers) == 0:
		return []string{"To see who sent them, add --by key."}
	case byKey >= 0 && slices.ContainsFunc(usage.Groups, func(g ledger.Group) bool { return hashedKey.MatchString(g.Labels[byKey]) }):
		return []string{
			`A key is shown as its hash: printf %s "$KEY" | sha256sum | cut -c1-16`,
			"For names, start the proxy with --caller-header.",
		}
	}
	return nil
}

func (f *ledgerFlags) chosenFormat(flags *pflag.FlagSet) (string, error) {
	format, err := f.formats.resolve()
	totals, slowest := len(f.by) > 0 || f.prices != "", flags.Changed("slowest")
	switch {
	case slowest && (f.slowest < 1 || f.slowest > ledger.MostSlowest):
		return "", fmt.Errorf("--slowest takes a number from 1 to %d", ledger.MostSlowest)
	case f.explain && slowest:
		return "", errors.New("--explain and --slowest are two reports: drop one")
	case (f.explain || slowest) && totals:
		return "", errors.New("--explain and --slowest have no groups or cost: drop --by and --prices")
	case f.explain && len(f.keys) > 0:
		return "", errors.New("--explain needs every caller's requests, since any may be the cause: drop --key")
	case f.explain && (format == "csv" || format == "trace"), slowest && format == "trace":
		return "", fmt.Errorf("that report has no --format %s: use table or json", format)
	case format == "trace" && totals:
		return "", errors.New("a trace has a line for each request, and no groups or cost: drop --by and --prices")
	}
	return format, err
}

func (f *ledgerFlags) query() (q ledger.Query, err error) {
	if q.Zone, err = time.LoadLocation(f.timezone); err != nil {
		return q, fmt.Errorf("unknown --timezone %q: use a name such as Europe/Paris, UTC or Local", f.timezone)
	}
	if q.Since, q.Until, err = ledger.ParseRange(f.since, f.until, time.Now().In(q.Zone)); err != nil {
		return q, err
	}
	if q.By, err = parseDimensions(f.by); err != nil {
		return q, err
	}
	q.Models, q.Callers = storedLabels(f.models), storedLabels(f.keys)
	q.Prices, err = f.readPrices()
	return q, err
}

// readPrices returns nil unless cost was asked for. A config file may well be for something else.
func (f *ledgerFlags) readPrices() (map[string]ledger.Price, error) {
	if f.prices != "" && f.config != "" {
		return nil, errors.New("--prices and --config both give the prices: drop one")
	}
	file, err := readConfig(configFlag, f.config)
	if err != nil {
		return nil, err
	}
	return readPrices(f.prices, file)
}

func parseDimensions(names []string) (by []ledger.Dimension, err error) {
	if len(names) == 0 {
		return []ledger.Dimension{ledger.ByModel}, nil
	}
	for _, name := range names {
		dimension := ledger.Dimension(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_"))
		if !slices.Contains(ledger.Dimensions(), dimension) {
			return nil, fmt.Errorf("cannot group --by %q: use %s; key tells callers apart", name, ledgerDimensions)
		}
		if !slices.Contains(by, dimension) {
			by = append(by, dimension)
		}
	}
	return by, nil
}

// storedLabels lets a filter name the requests with no label as a table shows them.
func storedLabels(shown []string) []string {
	if slices.Contains(shown, printer.NoLabel) {
		return append(shown, "")
	}
	return shown
}
