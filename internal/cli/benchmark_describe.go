package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/report"
	"tokenmeter/internal/run"
	"tokenmeter/internal/workload"
)

// announce says what detection found, and what was chosen.
func (b *benchmark) announce() {
	chosen := b.stage.Protocol
	if b.stage.Model != "" {
		chosen = fmt.Sprintf("model %s, %s", b.stage.Model, chosen)
	}
	b.console.note("%s at %s: %s", cmp.Or(b.info.Title(), "An unknown engine"), b.url, chosen)
	b.console.note("  Asking: %s, via %s", report.AskedAnswer(b.stage.Stream, b.stage.BatchSize), b.stage.Call)
	if b.info.Stalled {
		b.console.note("  The server was too slow for detection to finish, so another run may choose differently; --protocol and -m settle that.")
	}
	if b.stage.Unlimited {
		b.console.note("  The model has no input that limits an answer, so --output-tokens has no effect.")
	}
	if b.forcing.constraint != "" {
		b.console.note("  The length is not forced, since answers are held to %s.", b.forcing.constraint)
	}

	var found []string
	if b.stage.ContextLength > 0 {
		found = append(found, fmt.Sprintf("a context of %d tokens", b.stage.ContextLength))
	}
	if path := b.info.TokenizePath(); path != "" {
		found = append(found, "a tokenizer at "+path)
	}
	switch {
	case b.info.Name == "": // its page may be of no engine, which findMetrics will tell
	case b.info.MetricsPath != "":
		found = append(found, "metrics at "+b.info.MetricsPath)
	case b.info.MetricsHint == "" || len(b.metrics.urls) > 0:
	case b.info.Routes:
		found = append(found, fmt.Sprintf("no metrics (%s: give each with --metrics-url)", b.info.MetricsHint))
	default:
		found = append(found, fmt.Sprintf("no metrics (%s)", b.info.MetricsHint))
	}
	if len(found) > 0 {
		b.console.note("  Found: %s", strings.Join(found, ", "))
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
func (b *benchmark) storedLoad() load.Plan {
	plan := b.load.WithDefaults()
	if b.search != nil || b.plan.sweep.concurrency.isList() {
		own := b.load
		own.Concurrency, own.Arrival, own.Burstiness = plan.Concurrency, plan.Arrival, plan.Burstiness
		return own
	}
	return plan
}

// storeManifest writes down what is about to be run.
func (b *benchmark) storeManifest(preflight []meter.Record) error {
	plan := storedPlan{
		Plan: b.storedLoad(), Scale: b.runner.Workload.Scale(), Route: b.client.Secrets.Hide(b.request.route),
		Headers: slices.Sorted(maps.Keys(b.access.Header)), HTTP2: b.server.http2, Timeout: b.request.timeout,
		Counter: b.counterName(), Exact: b.exactLengths,
	}
	for _, field := range b.request.extra {
		plan.Extra = append(plan.Extra, b.client.Secrets.Hide(field))
	}
	encoded, err := json.Marshal(plan)
	if err != nil {
		return fmt.Errorf("encode the plan: %w", err)
	}
	b.manifest = run.Manifest{
		Format: run.Format, Version: version(), Started: b.runner.Epoch.UTC(), Plan: encoded,
		Command: b.recipe().commandLine(),
		Target: run.Target{
			URL: b.url, Engine: b.info.Name, EngineVersion: b.info.Version, Simulated: b.info.Simulated,
			ContextLength: b.stage.ContextLength, TokenizePath: b.info.TokenizePath(), MetricsPath: b.info.MetricsPath,
		},
		Environment: run.Environment{OS: runtime.GOOS, Arch: runtime.GOARCH, CPUs: runtime.NumCPU(), Go: runtime.Version()},
	}
	if b.search != nil {
		b.manifest.Search = &b.search.Search
	}
	for i := range preflight {
		b.manifest.Preflight.Add(&preflight[i])
	}
	if err := b.folder.Describe(b.manifest); err != nil {
		return fmt.Errorf("cannot write the run folder: %w; free some room, or name another with --out", err)
	}
	b.saveConfig()
	return nil
}
