package benchmark

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/runfolder"
	"tokenmeter/internal/scrub"
	"tokenmeter/internal/version"
	"tokenmeter/internal/workload"
)

// noJournal is for a run that is not stored.
type noJournal struct{}

func (noJournal) Begin(meter.Stage)          {}
func (noJournal) Record(*meter.Record)       {}
func (noJournal) Observe(*meter.Observation) {}
func (noJournal) End(meter.Ending)           {}

// createFolder creates the one that the Spec names, or else one named for the time.
func (b *bench) createFolder() (err error) {
	if b.spec.Out == "" && b.options.Runs == "" {
		b.runner.Journal = noJournal{}
		return nil
	}
	dir, timed := b.spec.Out, filepath.Join(b.options.Runs, time.Now().Format("20060102-150405"))
	if dir == "" {
		dir = timed
	}
	b.folder, err = runfolder.Create(dir)
	for attempt := 2; b.spec.Out == "" && errors.Is(err, runfolder.ErrExists); attempt++ {
		dir = fmt.Sprintf("%s-%d", timed, attempt)
		b.folder, err = runfolder.Create(dir)
	}
	if err != nil {
		return refuse("out", "cannot use %s as the run folder: %w; name another with --out", dir, err)
	}
	b.runner.Journal = b.folder
	return nil
}

func (b *bench) discardFolder() {
	if b.folder != nil {
		b.folder.Discard()
	}
}

func (b *bench) closeFolder(result *Result) error {
	if b.folder == nil {
		result.Unstored = true
		return nil
	}
	result.Dir = b.folder.Dir()
	if err := b.folder.Close(result.Result); err != nil {
		return fmt.Errorf("the summary is whole, but the run folder is not: %w", err)
	}
	return nil
}

// saveConfig leaves the resolved Spec in the run folder. A run is worth more than its config,
// so a failure is only told.
func (b *bench) saveConfig() {
	text, err := b.recipe().configFile()
	if err == nil {
		err = b.folder.SaveConfig(text)
	}
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s already has a config.yaml", b.folder.Dir())
	}
	if err != nil {
		b.note("This run's config is not saved: %s. The command in run.json repeats it.", err)
	}
}

// storedPlan is the plan as the run folder keeps it.
type storedPlan struct {
	load.Plan
	Scale   workload.Scale `json:"calibration"`
	Counter string         `json:"counter,omitzero"`
	Exact   bool           `json:"exact_input_lengths,omitzero"`
	Route   string         `json:"route,omitzero"`
	Extra   []string       `json:"extra,omitzero"`
	Headers []string       `json:"header_names,omitzero"`
	HTTP2   bool           `json:"http2,omitzero"`
	Timeout time.Duration  `json:"timeout_ns"`
}

// storedLoad leaves the defaults out of a sweep or a search, whose stages each have their own.
func (b *bench) storedLoad() load.Plan {
	plan := b.load.WithDefaults()
	if b.search != nil || len(b.spec.Concurrency) > 1 {
		own := b.load
		own.Concurrency, own.Arrival, own.Burstiness = plan.Concurrency, plan.Arrival, plan.Burstiness
		return own
	}
	return plan
}

// headerNames reads the headers as they were written, since a name that the environment fills in may be a secret.
func (s *Spec) headerNames() (names []string) {
	for _, text := range s.Headers {
		names = append(names, cmp.Or(nameIn(headerKey, text), scrub.Mask))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func environment() runfolder.Environment {
	return runfolder.Environment{OS: runtime.GOOS, Arch: runtime.GOARCH, CPUs: runtime.NumCPU(), Go: runtime.Version()}
}

// storeManifest writes down what is about to be run.
func (b *bench) storeManifest(preflight []meter.Record) error {
	plan := storedPlan{
		Plan: b.storedLoad(), Scale: b.runner.Workload.Scale(), Route: b.client.Secrets.Hide(b.spec.Route),
		Headers: b.spec.headerNames(), HTTP2: b.spec.HTTP2, Timeout: b.spec.Timeout,
		Counter: b.counterName(), Exact: b.exactLengths,
	}
	for _, field := range b.spec.Extra {
		plan.Extra = append(plan.Extra, b.spec.argument(extraKey, field, b.client.Secrets).shown)
	}
	encoded, err := json.Marshal(plan)
	if err != nil {
		return fmt.Errorf("encode the plan: %w", err)
	}
	b.manifest = runfolder.Manifest{
		Format: runfolder.Format, Version: version.String(), Started: b.runner.Epoch.UTC(), Plan: encoded, Pairing: b.pairing, Profile: b.profiles,
		Command: b.recipe().commandLine(), Labels: b.labels, GPUCount: b.spec.GPUCount, CostPerHour: b.spec.CostPerHour,
		Target: runfolder.Server{
			URL: b.target.URL(), ReplicaURLs: b.otherURLs(), Engine: b.info.Name, EngineVersion: b.info.Version, Simulated: b.info.Simulated,
			ContextLength: b.stage.ContextLength, TokenizePath: b.info.TokenizePath(), MetricsPath: b.info.MetricsPath,
			Settings: b.serverSettings,
		},
		Environment: environment(),
	}
	if b.search != nil {
		b.manifest.Search = &b.search.Search
	}
	for i := range preflight {
		b.manifest.Preflight.Add(&preflight[i])
	}
	if b.folder == nil {
		return nil
	}
	if err := b.folder.Describe(b.manifest); err != nil {
		return fmt.Errorf("cannot write the run folder: %w; free some room, or name another with --out", err)
	}
	if !b.profiles { // a config would be of one load
		b.saveConfig()
	}
	return nil
}
