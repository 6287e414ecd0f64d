package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"tokenmeter/internal/dataset"
	"tokenmeter/internal/load"
)

// datasetFlags say how datasets are read.
type datasetFlags struct {
	options  dataset.Options
	window   string
	timeUnit string
	names    []string // of the flags
}

func (f *datasetFlags) add(flags *pflag.FlagSet) {
	o := &f.options
	o.Speed = 1
	flags.StringVar(&o.Format, "dataset-format", "", "the `NAME` of the format (default by extension, or content): "+strings.Join(dataset.Formats(), ", "))
	flags.StringVar(&o.Column, "column", "", "the `NAME` of the column or key that holds the prompt; A,B joins several")
	flags.Var((*countValue)(&o.MinInput), "min-input-tokens", "leave out rows with a shorter prompt")
	flags.Var((*countValue)(&o.MaxInput), "max-input-tokens", "leave out rows with a longer prompt")
	flags.Var((*countValue)(&o.MinOutput), "min-output-tokens", "leave out rows with a shorter answer")
	flags.Var((*countValue)(&o.MaxOutput), "max-output-tokens", "leave out rows with a longer answer")
	flags.BoolVar(&o.Shuffle, "shuffle", false, "take the rows in an order that --seed fixes")
	flags.Var((*countValue)(&o.Limit), "limit", "take only this many rows")
	flags.BoolVar(&o.Untimed, "ignore-timestamps", false, "send a trace's requests at -c or --rate, and not on its own clock")
	flags.Var(rangeValue{&o.Speed, 1e-3, 1e6}, "speed", "replay a trace this many times as fast")
	flags.StringVar(&f.window, "trace-window", "", "replay only `FROM..TO` of a trace, as in 10m..20m; either end may be left out")
	flags.StringVar(&f.timeUnit, "time-unit", "", "the `UNIT` of a trace's timestamps: s, ms, us or ns (default the format's own)")
	flags.Var((*countValue)(&o.BlockTokens), "block-tokens", "the tokens that each of a trace's hash_ids stands for (default 512)")
	flags.VisitAll(func(flag *pflag.Flag) { f.names = append(f.names, flag.Name) })
}

func (f *datasetFlags) resolve(plan load.Plan) (dataset.Options, error) {
	o := f.options
	o.Seed, o.Untimed = plan.Workload.Seed, o.Untimed || plan.Rate > 0
	if f.timeUnit != "" {
		units := map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}
		if o.TimeUnit = units[f.timeUnit]; o.TimeUnit == 0 {
			return o, fmt.Errorf("unknown --time-unit %q: use s, ms, us or ns", f.timeUnit)
		}
	}
	if f.window == "" {
		return o, nil
	}
	from, to, found := strings.Cut(f.window, "..")
	if !found {
		from, to, found = strings.Cut(f.window, "-")
	}
	for text, end := range map[*string]*time.Duration{&from: &o.From, &to: &o.To} {
		found = found && (*text == "" || (*durationValue)(end).Set(*text) == nil)
	}
	if !found || to != "" && o.To <= o.From {
		return o, errors.New("--trace-window takes a start and a later end, from the trace's first request, as in 10m..20m")
	}
	return o, nil
}
