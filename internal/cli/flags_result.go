package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/run"
)

const runsFolder = "tokenmeter-runs"

// resultFlags say how a run is judged, and where its results go.
type resultFlags struct {
	slo      string
	sloShare float64
	strict   bool
	json     bool
	out      string
	saveText bool
}

func (f *resultFlags) add(flags *pflag.FlagSet) {
	f.sloShare = 0.99
	flags.StringVar(&f.slo, "slo", "", "`OBJECTIVES` such as 'ttft<500ms,tpot<50ms'; exit 3 if they are missed")
	flags.Var(rangeValue{&f.sloShare, 0.01, 1}, "slo-share", "the share of requests that must meet every objective")
	flags.BoolVar(&f.strict, "strict", true, "exit 4 if the run is not trustworthy; --strict=false turns it off")
	flags.BoolVar(&f.json, "json", false, "print the summary as JSON")
	flags.StringVar(&f.out, "out", "", "the run folder `DIR` to create (default "+runsFolder+"/DATE-TIME)")
	flags.BoolVar(&f.saveText, "save-text", false, "store prompts and answers in the run folder")
}

func (f *resultFlags) objectives(flags *pflag.FlagSet, stream bool) (meter.Objectives, error) {
	if !flags.Changed("slo") {
		if flags.Changed("slo-share") {
			return nil, errors.New("--slo-share needs objectives: add --slo")
		}
		return nil, nil
	}
	objectives, err := meter.ParseObjectives(f.slo)
	if err != nil {
		return nil, fmt.Errorf("--slo: %w", err)
	}
	for _, objective := range objectives {
		if objective.NeedsStream() && !stream {
			return nil, fmt.Errorf("--slo: %s cannot be measured with --no-stream; bound e2e instead", objective)
		}
	}
	return objectives, nil
}

// createFolder creates the folder that --out names, or else one named for the time.
func (f *resultFlags) createFolder() (*run.Writer, error) {
	base := filepath.Join(runsFolder, time.Now().Format("20060102-150405"))
	for attempt := 1; ; attempt++ {
		dir := base
		switch {
		case f.out != "":
			dir = f.out
		case attempt > 1:
			dir = fmt.Sprintf("%s-%d", base, attempt)
		}
		folder, err := run.Create(dir)
		if err == nil {
			return folder, nil
		}
		if f.out != "" || !errors.Is(err, run.ErrExists) {
			return nil, fmt.Errorf("cannot use %s as the run folder: %w; name another with --out", dir, err)
		}
	}
}
