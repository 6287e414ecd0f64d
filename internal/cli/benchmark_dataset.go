package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"tokenmeter/internal/count"
	"tokenmeter/internal/dataset"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/report"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/workload"
)

// openDatasets reads and checks every class's dataset, and fits the plan to them.
func (s *settings) openDatasets(ctx context.Context, flags *pflag.FlagSet, stdin io.Reader, console console) error {
	classes := s.load.Workload.Classes
	if !slices.ContainsFunc(classes, func(c workload.Class) bool { return c.Dataset != "" }) {
		if given := firstGiven(flags, s.dataset.names...); given != "" {
			return fmt.Errorf("%s is for a dataset: add --dataset", given)
		}
		return nil
	}
	if flags.Changed("input-tokens") && !slices.ContainsFunc(classes, func(c workload.Class) bool { return c.Dataset == "" }) {
		return errors.New("the dataset sets the prompts' lengths: drop --input-tokens, or choose rows with --min-input-tokens and --max-input-tokens")
	}
	options, err := s.dataset.resolve(s.load)
	if err != nil {
		return err
	}
	options.Stdin, options.Untimed = stdin, options.Untimed || len(classes) > 1 || s.search != nil
	if options.Count, err = s.tokenizers.textCounter(ctx); err != nil {
		return err
	}
	for i := range classes {
		if err := s.openDataset(ctx, classes[:i+1], options, console); err != nil {
			return err
		}
	}
	return s.fitToDataset(flags, console)
}

// openDataset opens that of the last of the classes, unless an earlier one has the same.
func (s *settings) openDataset(ctx context.Context, classes []workload.Class, options dataset.Options, console console) (err error) {
	c := &classes[len(classes)-1]
	if c.Dataset == "" {
		return nil
	}
	if i := slices.IndexFunc(classes, func(other workload.Class) bool { return other.Dataset == c.Dataset && other.Turns == c.Turns }); i < len(classes)-1 {
		c.Rows, c.Info = classes[i].Rows, classes[i].Info
		return nil
	}
	path := c.Dataset
	if strings.HasPrefix(path, "hf://") {
		if path, err = s.tokenizers.store.FetchDataset(ctx, path); err != nil {
			return err
		}
		options.Name = c.Dataset
	}
	// A tokenizer would take minutes over a file like this.
	const mostToTokenize = 64 << 20
	if info, err := os.Stat(path); err == nil && info.Size() > mostToTokenize && options.Count != nil {
		options.Count = nil
		console.note("The dataset is over %d MiB, so its rows' lengths are estimated, not tokenized.", mostToTokenize>>20)
	}
	options.MaxTurns = int(c.Turns.Mean())
	stop := console.noteAfter(2*time.Second, "Checking the dataset.")
	set, err := dataset.Open(ctx, path, options)
	stop()
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--dataset: %w; give a file, - or hf://datasets/OWNER/NAME/FILE", err)
	} else if err != nil {
		return err
	}
	s.datasets, c.Rows, c.Info = append(s.datasets, set), set, new(set.Info())
	for _, line := range report.DescribeDataset(c.Dataset, c.Info) {
		console.note("%s", scrub.Line(line))
	}
	return nil
}

// fitToDataset has a trace replayed whole, and keeps a default run from repeating rows.
func (s *settings) fitToDataset(flags *pflag.FlagSet, console console) error {
	plan, info := &s.load, s.load.Workload.Classes[0].Info
	replays := len(plan.Workload.Classes) == 1 && info.Timed
	if flags.Changed("speed") && !replays {
		return errors.New("--speed is for a trace that is replayed on its own clock, which needs timestamps, and no --rate or mix")
	}
	endGiven := plan.Requests > 0 || plan.Duration > 0
	switch {
	case replays && (plan.Ramp > 0 || plan.WarmupRequests > 0):
		return errors.New("a trace has its own pace: to leave its opening unmeasured, give --warmup a time, and drop --ramp")
	case replays && plan.Warmup > info.Span:
		return fmt.Errorf("--warmup %s leaves nothing of a trace that lasts %s: shorten it", plan.Warmup, info.Span)
	case replays:
		plan.Arrival, plan.Rate = load.Trace, replayRate(*plan)
		if !endGiven {
			plan.Requests = info.Requests
		}
	case !endGiven && flags.Changed("limit") && len(plan.Workload.Classes) == 1 && s.search == nil:
		plan.Requests = s.requestsIn(info)
	case !endGiven:
		plan.Rows = max(s.conversationsBeforeReuse()/s.plan.sweep.count(), 1)
	case len(plan.Workload.Classes) > 1, s.plan.sweep.count() > 1 && !flags.Changed("limit"):
	case plan.Requests > s.requestsIn(info):
		console.note("It has %d requests and -n asks for %d, so it will be reused, and a prefix cache makes repeats too fast.", s.requestsIn(info), plan.Requests)
	}
	return nil
}

// conversationsBeforeReuse returns how many a mix has until one of its datasets runs out.
func (s *settings) conversationsBeforeReuse() int {
	classes := s.load.Workload.Classes
	var weights float64
	byDataset := map[workload.Rows]float64{}
	for _, c := range classes {
		weights += cmp.Or(c.Weight, 1)
		byDataset[c.Rows] += cmp.Or(c.Weight, 1)
	}
	least := math.Inf(1)
	for rows, weight := range byDataset {
		if rows != nil {
			least = min(least, float64(rows.Len()/max(s.load.Workload.Batch, 1))*weights/weight)
		}
	}
	return int(least)
}

// noteUnsentRows says when a run that ended itself measured only the beginning of a dataset.
func (b *benchmark) noteUnsentRows(conversations int) {
	classes := b.load.Workload.Classes
	if b.load.Rows == 0 || b.search != nil {
		return
	}
	if all := b.conversationsBeforeReuse(); conversations < all && len(classes) == 1 {
		b.console.note("Measured the first %d of the dataset's %d rows. To send them all, give -n %d; to sample them, --shuffle.",
			conversations*max(b.load.Workload.Batch, 1), classes[0].Rows.Len(), b.requestsIn(classes[0].Info))
	} else if conversations < all {
		b.console.note("Measured only the first rows of the datasets. To send more, give -n; to sample them, --shuffle.")
	}
}

// replayRate returns the conversations a second in the part of a trace that a plan measures.
func replayRate(plan load.Plan) float64 {
	rows := plan.Workload.Classes[0].Rows
	var first, last time.Duration
	var starts, requests int
	for i := 0; i < rows.Len() && (plan.Requests == 0 || requests < plan.Requests); i++ {
		switch row := rows.Outline(i); {
		case plan.Duration > 0 && row.At >= plan.Warmup+plan.Duration:
			return float64(max(starts, 1)) / plan.Duration.Seconds()
		case row.At >= plan.Warmup:
			if starts == 0 {
				first = row.At
			}
			last, starts, requests = row.At, starts+1, requests+row.Turns
		}
	}
	if last == first {
		return float64(max(starts, 1))
	}
	return float64(starts-1) / (last - first).Seconds()
}

func (s *settings) requestsIn(info *dataset.Info) int {
	if batch := s.load.Workload.Batch; batch > 0 {
		return max(info.Kept/batch, 1)
	}
	return info.Requests
}

// textCounter returns nil unless a tokenizer was chosen.
func (t tokenizers) textCounter(ctx context.Context) (func(string) int, error) {
	if t.chosen == nil {
		return nil, nil
	}
	first, err := t.steps("").Count(ctx, count.Input{Text: samplePrompt})
	if err == nil {
		err = t.refuseGuess(first)
	}
	if err != nil {
		return nil, err
	}
	loaded := count.Waterfall{*first.By}
	return func(text string) int {
		if result, err := loaded.Count(ctx, count.Input{Text: text, NoSpecial: true}); err == nil {
			return result.N
		}
		return meter.EstimateTokens(text)
	}, nil
}
