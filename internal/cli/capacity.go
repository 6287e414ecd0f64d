package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/transport"
)

// searchFlags steer the search for a capacity.
type searchFlags struct {
	search load.Search
}

func (f *searchFlags) add(flags *pflag.FlagSet) {
	s := &f.search
	*s = load.DefaultSearch()
	flags.StringVar(&s.Unit, "by", "", "the `LOAD` to search over: rate, or concurrency (default rate, unless -c is given)")
	flags.Var(rangeValue{&s.Max, 0.001, 1e6}, "max", "the heaviest load to try (default none)")
	flags.Var(rangeValue{&s.Precision, 0.01, 1}, "precision", "stop once the capacity is known to within about this share")
	flags.Var((*countValue)(&s.MaxProbes), "max-probes", "the most probes to run, with those that confirm the answer")
	flags.Var(rangeValue{&s.CostPerHour, 0, 1e9}, "cost-per-hour", "what the server costs, to give the cost of a million tokens")
}

func newCapacityCommand() *cobra.Command { return new(benchFlags).capacityCommand() }

func (f *benchFlags) capacityCommand() *cobra.Command {
	f.search, f.plan.searches = new(searchFlags), true
	cmd := &cobra.Command{
		Use:   "capacity URL --slo OBJECTIVES",
		Short: "Find the highest load at which a server meets objectives",
		Long: `Search for the highest rate, or concurrency, at which --slo-share of the requests meet the objectives and no
queue builds up. Each probe is a stage like bench's, judged once it has settled. The search overloads the server on
purpose, by up to three times; --max bounds that.

For a number of users, search --by concurrency: each is a user who asks again at once, or with --turns and
--think-time, after a pause. The answer holds for the lengths that were sent, so give yours.`,
		Example: `  tokenmeter capacity localhost:8000 --slo 'ttft<500ms,tpot<50ms' --cost-per-hour 4.5
  tokenmeter capacity localhost:8000 --slo 'decode_tokens_per_s>30' --by concurrency --input-tokens 2000`,
		Args: urlArgument,
		RunE: f.runConfigured,
	}
	addFlagGroups(cmd, append([]flagGroup{{"The search", f.search.add}},
		f.groups("Each probe")...)...)
	rewordForSearch(cmd.Flags())
	return cmd
}

// rewordForSearch fits the help of bench's flags to capacity. Those that it refuses stay
// defined, so that the refusal can say why.
func rewordForSearch(flags *pflag.FlagSet) {
	for name, usage := range map[string]string{
		"concurrency":  "search over requests in flight, starting from this many",
		"rate":         "search over requests a second, starting from this many",
		"duration":     "the window of a probe, once it has settled; at least two requests' lives (default as long as the answer needs)",
		"cooldown":     "rest this long between probes, once the server has recovered",
		"input-tokens": inputTokensUsage,
		"slo":          "`OBJECTIVES` such as 'ttft<500ms,tpot<50ms'; exit 3 if no load meets them",
		"strict":       "exit 4 unless the capacity is found, by a probe that is trustworthy; --strict=false turns it off",
	} {
		flags.Lookup(name).Usage = usage
	}
	flags.Lookup("requests").Hidden, flags.Lookup("repeat").Hidden = true, true
}

// resolve fits the plan to a search, and returns the search.
func (f *searchFlags) resolve(s *settings) (*load.Search, error) {
	search, plan := f.search, &s.load
	if search.Unit == "" && plan.Concurrency > 0 && plan.Rate == 0 {
		search.Unit = meter.ByConcurrency
	}
	search.Unit = cmp.Or(search.Unit, meter.ByRate)
	switch {
	case s.objectives == nil:
		return nil, errors.New("capacity needs objectives, as in --slo 'ttft<500ms,tpot<50ms'")
	case search.Unit != meter.ByRate && search.Unit != meter.ByConcurrency:
		return nil, fmt.Errorf("unknown --by %q: use rate or concurrency", search.Unit)
	case s.plan.sweep.count() > 1:
		return nil, errors.New("capacity chooses its own stages: give one value to each flag, and drop --repeat")
	case search.Unit == meter.ByRate && plan.Concurrency > 0, search.Unit == meter.ByConcurrency && plan.Rate > 0:
		return nil, errors.New("a search is over --rate or over -c, which then gives its first load: drop the other")
	case search.Unit == meter.ByConcurrency && search.Max != math.Trunc(search.Max):
		return nil, errors.New("--max is a concurrency here: give a whole number")
	case plan.Requests > 0:
		return nil, errors.New("a probe must last for a queue to show: drop -n, or give its length with -d")
	case plan.Workload.CancelShare > 1-s.result.sloShare:
		return nil, errors.New("cancelled requests miss the objectives, so no load could pass: lower --slo-share or --cancel-share")
	}
	search.Sized = plan.Duration == 0
	const mostStreams = 10_000
	search.Start, search.Max = max(plan.Rate, float64(plan.Concurrency)), cmp.Or(search.Max, 1e6)
	switch workers := s.placement.size(); {
	case search.Unit == meter.ByConcurrency && workers > 0:
		search.Max = min(search.Max, float64(workers*mostStreams))
	case search.Unit == meter.ByConcurrency:
		search.Max = min(search.Max, float64(transport.RoomForConnections(mostStreams)))
	default:
		plan.Rate = max(plan.Rate, 1) // each probe has its own
	}
	return &search, nil
}
