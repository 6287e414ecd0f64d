package ledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"tokenmeter/internal/meter"
)

func anyEntry(t *rapid.T) *meter.Entry {
	count := func(name string) meter.Count {
		source := rapid.SampledFrom([]meter.Source{"", meter.Server, meter.Tokenizer, meter.Estimate}).Draw(t, name+" source")
		return meter.Count{N: rapid.IntRange(0, 1e6).Draw(t, name), Source: source}
	}
	e := entry(epoch().Add(time.Duration(rapid.IntRange(0, 72).Draw(t, "hours")) * time.Hour))
	e.Model = rapid.SampledFrom([]string{"", "a", "b'"}).Draw(t, "model")
	e.Caller = rapid.SampledFrom([]string{"", "k", "K"}).Draw(t, "caller")
	e.Outcome = rapid.SampledFrom([]meter.Outcome{meter.OK, meter.CutOff, meter.Truncated}).Draw(t, "outcome")
	e.Input, e.Cached, e.Output = count("input"), count("cached"), count("output")
	return e
}

func TestTotalsAreTheSumsOfTheEntries(t *testing.T) {
	type sums struct{ Requests, Failed, Estimated, Uncounted, Input, Cached, Output, WithCached int64 }
	one := func(condition bool) int64 {
		if condition {
			return 1
		}
		return 0
	}
	rapid.Check(t, func(r *rapid.T) {
		entries := rapid.SliceOfN(rapid.Custom(anyEntry), 0, 40).Draw(r, "entries")
		split := rapid.IntRange(0, len(entries)).Draw(r, "split")
		since := epoch().Add(time.Duration(rapid.IntRange(0, 24).Draw(r, "since")) * time.Hour)
		until := since.Add(40 * time.Hour)

		want := map[string]sums{}
		for _, e := range entries {
			if e.Time.Before(since) || !e.Time.Before(until) {
				continue
			}
			key := fmt.Sprintf("%q", []string{e.Model, e.Caller, e.Time.Format(time.DateOnly)})
			s := want[key]
			s.Requests++
			s.Failed += one(e.Outcome.Failed())
			s.Estimated += one(e.Input.Source == meter.Estimate || e.Output.Source == meter.Estimate)
			s.Uncounted += one(!e.Input.Known() || !e.Output.Known())
			s.Input += int64(e.Input.N) * one(e.Input.Known())
			s.Cached += int64(e.Cached.N) * one(e.Cached.Known())
			s.Output += int64(e.Output.N) * one(e.Output.Known())
			s.WithCached += one(e.Cached.Known())
			want[key] = s
		}

		// The second file begins as a copy of the first, and so holds its rows too.
		own := t.TempDir()
		first := write(t, filepath.Join(own, "1"), entries[:split]...)
		second := write(t, copyFile(t, first, filepath.Join(own, "2")), entries[split:]...)
		got := map[string]sums{}
		q := Query{Filter: Filter{Since: since, Until: until}, By: []Dimension{ByModel, ByKey, ByDay}}
		for _, g := range usageOf(t, q, first, second, first).Groups {
			got[fmt.Sprintf("%q", g.Labels)] = sums{
				g.Requests, g.Failed, g.Estimated, g.Uncounted, g.Input.Tokens, g.Cached.Tokens, g.Output.Tokens, g.Cached.Requests,
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			r.Fatalf("(-want +got):\n%s", diff)
		}
	})
}

func TestLatenciesAreThoseOfABenchmark(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	benchmark := meter.NewTally(meter.Stage{})
	var files [2][]*meter.Entry
	for i := range 300 {
		first, gap := meter.Micros(random.IntN(1e6)), meter.Micros(random.IntN(1e5))
		record := &meter.Record{
			Outcome:  []meter.Outcome{meter.OK, meter.OK, meter.CutOff, meter.Timeout}[random.IntN(4)],
			Streamed: true, FirstOutput: &first, Gaps: []meter.Micros{gap}, End: first + gap, Output: counted(3),
		}
		benchmark.Add(record)
		e := meter.NewEntry(record)
		e.Time = epoch()
		files[i%2] = append(files[i%2], &e)
	}
	want := benchmark.Summarize(meter.Ending{}).Metrics
	got := usageOf(t, Query{}, write(t, newPath(t), files[0]...), write(t, newPath(t), files[1]...)).Total
	for key, d := range map[meter.Key]*meter.Distribution{meter.TTFT: got.TTFT, meter.TPOT: got.TPOT, meter.E2E: got.E2E} {
		if diff := cmp.Diff(want[key], d, cmpopts.EquateApprox(1e-12, 0)); d == nil || diff != "" {
			t.Errorf("%s (-want +got):\n%s", key, diff)
		}
	}
}

func TestLargeGroupsAreSketched(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	q := Query{By: []Dimension{ByModel}}
	exact, bounded := newGrouping(q, exactRequests), newGrouping(q, 100)
	for i := range 30_000 {
		r := request{model: "large", outcome: meter.OK, ttft: math.Exp(3 * random.NormFloat64()), tpot: unknown}
		if i%100 == 0 {
			r.model = "small"
		}
		exact.add(&r)
		bounded.add(&r)
	}
	want, got := exact.finish().Groups, bounded.finish().Groups
	if !got[0].Sketched || got[1].Sketched || want[0].Sketched || !bounded.all.ttft.Sketched() {
		t.Error("only the large group should be sketched, and only past the limit")
	}
	got[0].Sketched = false
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0.001, 0)); diff != "" {
		t.Errorf("(-exact +sketched):\n%s", diff)
	}
}

func TestCost(t *testing.T) {
	type cost struct {
		Cost      *float64
		Estimated bool
		Unpriced  int64
	}
	q := Query{Prices: map[string]Price{"m": {Input: 2, CachedInput: 0.5, Output: 10}, "free": {}}}
	for name, c := range map[string]struct {
		change func(*meter.Entry)
		want   cost
	}{
		"plain":              {func(*meter.Entry) {}, cost{Cost: new(0.0003)}},
		"cached":             {func(e *meter.Entry) { e.Cached = counted(80) }, cost{Cost: new(0.00018)}},
		"cached over input":  {func(e *meter.Entry) { e.Cached = counted(500) }, cost{Cost: new(0.00055), Estimated: true}},
		"written over input": {func(e *meter.Entry) { e.Cached, e.CacheWrite = counted(80), counted(500) }, cost{Cost: new(0.00118), Estimated: true, Unpriced: 1}},
		"cached unknown":     {func(e *meter.Entry) { e.Cached = meter.Count{} }, cost{Cost: new(0.0003)}},
		"reasoning":          {func(e *meter.Entry) { e.Reasoning = counted(6) }, cost{Cost: new(0.0003)}},
		"estimated":          {func(e *meter.Entry) { e.Output.Source = meter.Estimate }, cost{Cost: new(0.0003), Estimated: true}},
		"free":               {func(e *meter.Entry) { e.Model = "free" }, cost{Cost: new(0.0)}},
		"no price":           {func(e *meter.Entry) { e.Model = "other" }, cost{Unpriced: 1}},
		"no output":          {func(e *meter.Entry) { e.Output = meter.Count{} }, cost{Cost: new(0.0002), Unpriced: 1}},
		"absurd output":      {func(e *meter.Entry) { e.Output = counted(math.MaxInt) }, cost{Cost: new(0.0002), Unpriced: 1}},
		"embedding":          {func(e *meter.Entry) { e.Output, e.Protocol = meter.Count{}, "openai-embeddings" }, cost{Cost: new(0.0002)}},
		"no counts":          {func(e *meter.Entry) { e.Input, e.Output = meter.Count{}, meter.Count{} }, cost{Unpriced: 1}},
		"refused":            {func(e *meter.Entry) { *e = meter.Entry{Time: e.Time, Outcome: meter.RateLimited} }, cost{}},
	} {
		e := entry(epoch())
		c.change(e)
		total := usageOf(t, q, write(t, newPath(t), e)).Total
		if diff := cmp.Diff(c.want, cost{total.Cost, total.CostEstimated, total.Unpriced}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestHoursWhenTheClocksGoBack(t *testing.T) {
	start := time.Date(2026, 10, 25, 0, 30, 0, 0, time.UTC)
	path := write(t, newPath(t), entry(start.Add(time.Hour)), entry(start))
	var got []string
	for _, g := range usageOf(t, Query{By: []Dimension{ByHour}, Zone: must(time.LoadLocation("Europe/Paris"))}, path).Groups {
		got = append(got, g.Labels...)
	}
	if want := []string{"2026-10-25T02:00:00+02:00", "2026-10-25T02:00:00+01:00"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAReaderNoticesAWriterThatItCouldNotLockOut(t *testing.T) {
	path := write(t, newPath(t), entry(epoch()))
	r := must(OpenReader(path))
	defer r.Close()
	write(t, path, slices.Repeat([]*meter.Entry{entry(epoch())}, 100)...)
	_, err := r.Usage(t.Context(), Query{})
	wantError(t, err, "try again")
}

func TestAReportCanBeInterrupted(t *testing.T) {
	r := must(OpenReader(firstVersion))
	defer r.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.Usage(ctx, Query{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
