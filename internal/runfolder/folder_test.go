package runfolder

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/enginemetrics"
	"tokenmeter/internal/meter"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sampleManifest() Manifest {
	return Manifest{
		Format: Format, Started: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), Plan: json.RawMessage("{}"),
		Target: Server{URL: "http://127.0.0.1:8080", Engine: "vLLM"},
	}
}

const recordsPerStage = 6

// sampleRecords has every kind of record, and every field in some.
func sampleRecords(stage int, opens meter.Micros) []*meter.Record {
	var records []*meter.Record
	for i, outcome := range [recordsPerStage]meter.Outcome{meter.OK, meter.OK, meter.HTTP, meter.CutOff, meter.OK, meter.OK} {
		n := meter.Micros(i)
		r := &meter.Record{
			Stage: stage, Index: i - 1, Warmup: i == 0, Outcome: outcome, Status: 503, Error: "busy", Start: opens + 70_001*n - 5000,
			Wait: &meter.Wait{Cap: n, Connect: 2, Late: 3}, Asked: meter.Lengths{Input: 20, Output: 4}, End: 90_000 + n,
		}
		if !outcome.Failed() {
			r.Status, r.Error, r.ResponseID, r.Answer = 200, "", "id", "a\nb"
			r.Streamed, r.Timing, r.Resent, r.Connect = true, meter.KernelTiming, i == 1, new(n)
			r.FirstOutput, r.FirstAnswer, r.Gaps = new(1000*n), new(1000*n), []meter.Micros{7001, 0, 9003 + n}
			r.Input, r.Cached = meter.Count{N: 20, Source: meter.Server}, meter.Count{Source: meter.Server}
			r.Output, r.Server.Prefill, r.Uncertainty.LastOutput = meter.Count{N: 4, Source: meter.Estimate}, new(900*n), n
		}
		records = append(records, r)
	}
	return records
}

// writeRun stores a run of two stages, and returns what was worked out live.
func writeRun(t testing.TB) (dir string, live Result) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "runs", "first")
	w := must(Create(dir))
	if err := w.Describe(sampleManifest()); err != nil {
		t.Fatal(err)
	}
	live = NewResult(sampleManifest())
	for index := range 2 {
		stage := meter.Stage{
			Index: index, Model: "m", Protocol: "openai-chat", Stream: true, Rate: 14.3, Arrival: "poisson",
			Objectives: must(meter.ParseObjectives("ttft<4.5ms,tpot<=50ms")), Share: 0.99,
			Opens: meter.Micros(index+1) * 1e6, Duration: 360_000,
		}
		w.Begin(stage)
		tally := meter.NewTally(stage)
		for _, r := range sampleRecords(index, stage.Opens) {
			w.Record(r)
			tally.Add(r)
		}
		ending := meter.Ending{Stage: index, Reason: meter.EndedByDuration, Sent: recordsPerStage - 1, Unsent: index, LongestStall: 12}
		w.End(ending)
		live.Stages = append(live.Stages, tally.Summarize(ending))
	}
	if err := w.Close(live); err != nil {
		t.Fatal(err)
	}
	return dir, live
}

func readResult(path string) (Result, error) {
	folder, err := Open(path)
	if err != nil {
		return Result{}, err
	}
	return folder.Result()
}

func contents(dir, name string) string { return string(must(os.ReadFile(filepath.Join(dir, name)))) }

func put(t testing.TB, dir, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}

func TestStoredRunEqualsTheLiveOne(t *testing.T) {
	dir, live := writeRun(t)
	for _, path := range []string{dir, filepath.Join(dir, summaryFile)} {
		if diff := cmp.Diff(live, must(readResult(path))); diff != "" {
			t.Errorf("%s (-live +read):\n%s", path, diff)
		}
	}
	if diff := cmp.Diff(string(must(json.MarshalIndent(live, "", "  ")))+"\n", contents(dir, summaryFile)); diff != "" {
		t.Errorf("summary (-live +stored):\n%s", diff)
	}

	folder := must(Open(dir))
	var records []*meter.Record
	for r, err := range folder.Records() {
		if records = append(records, must(r, err)); len(records) == recordsPerStage {
			break
		}
	}
	if diff := cmp.Diff([]any{sampleManifest(), sampleRecords(0, 1e6)}, []any{folder.Manifest, records}); diff != "" {
		t.Errorf("(-written +read):\n%s", diff)
	}
}

func TestAWindowThatOpenedAnewIsReadAsItEnded(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	w := must(Create(dir))
	if err := w.Describe(sampleManifest()); err != nil {
		t.Fatal(err)
	}
	stage := meter.Stage{Model: "m", Stream: true, Concurrency: 2, Opens: 1e6}
	tally := meter.NewTally(stage)
	for _, opens := range []meter.Micros{1e6, 2e6} {
		stage.Opens, stage.Reopened = opens, opens > 1e6
		w.Begin(stage)
		tally.Revise(stage)
		for _, r := range sampleRecords(0, opens) {
			w.Record(r)
			tally.Add(r)
		}
		o := &meter.Observation{Phase: meter.InWindow, Time: opens + 1000, Scrape: enginemetrics.Scrape{URL: "a", State: enginemetrics.Up}}
		w.Observe(o)
		tally.Observe(o)
	}
	stage.Duration = 500_000
	w.Begin(stage)
	tally.Revise(stage)
	ending := meter.Ending{Reason: meter.EndedPrecise, Sent: recordsPerStage - 1}
	w.End(ending)
	live := NewResult(sampleManifest(), tally.Summarize(ending))
	if err := w.Close(live); err != nil {
		t.Fatal(err)
	}

	if diff := cmp.Diff(live, must(readResult(dir))); diff != "" {
		t.Errorf("(-live +read):\n%s", diff)
	}
	marks, folder := contents(dir, stagesFile), must(Open(dir))
	got := []any{strings.Count(marks, `{"begin":`), strings.Count(marks, `{"revise":`)}
	for r, err := range folder.Records() {
		if !must(r, err).Warmup {
			got = append(got, r.Start/1e6)
		}
	}
	for o, err := range folder.Observations() {
		got = append(got, must(o, err).Phase)
	}
	const second = meter.Micros(2)
	if diff := cmp.Diff([]any{1, 2, second, second, second, second, second, meter.BeforeWindow, meter.InWindow}, got); diff != "" {
		t.Errorf("beginnings, revisions, the window of each measured request, and phases (-want +got):\n%s", diff)
	}
}

func TestCreateNeverOverwrites(t *testing.T) {
	for _, name := range []string{manifestFile, stagesFile, recordsFile, summaryFile} {
		dir := t.TempDir()
		put(t, dir, name, "precious")
		if _, err := Create(dir); !errors.Is(err, ErrExists) || contents(dir, name) != "precious" || len(must(os.ReadDir(dir))) != 1 {
			t.Errorf("beside %s: got %v, and the folder holds %v", name, err, must(os.ReadDir(dir)))
		}
	}
}

func TestCreateUnderAFile(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "file", "")
	if _, err := Create(filepath.Join(dir, "file", "run")); err == nil || !strings.Contains(err.Error(), "file") {
		t.Errorf("got %v", err)
	}
}

func TestDiscardRemovesOnlyWhatWasMade(t *testing.T) {
	root := t.TempDir()
	put(t, root, "notes", "mine")
	for _, dir := range []string{root, filepath.Join(root, "a", "b")} {
		w := must(Create(dir))
		if err := w.Describe(sampleManifest()); err != nil {
			t.Fatal(err)
		}
		w.Discard()
		if left := must(os.ReadDir(root)); len(left) != 1 || left[0].Name() != "notes" {
			t.Errorf("%s: left %v", dir, left)
		}
	}
}

func TestPreflightAddsOnlyTheServersCounts(t *testing.T) {
	var got Preflight
	got.Add(&meter.Record{Input: meter.Count{N: 9, Source: meter.Server}, Output: meter.Count{N: 5, Source: meter.Estimate}})
	got.Add(&meter.Record{Input: meter.Count{N: 7, Source: meter.Estimate}, Output: meter.Count{N: 2, Source: meter.Server}})
	if want := (Preflight{Requests: 2, InputTokens: 9, OutputTokens: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
