package enginemetrics

import (
	"encoding/json"
	"slices"
	"testing"
)

// checkPages fails on a Sample that is not valid, and on NaN or Inf, which JSON refuses.
func checkPages(t *testing.T, f *feeder, pages ...string) {
	var w Window
	for _, page := range pages {
		sample, err := f.try(page)
		if err != nil {
			continue
		}
		if err := sample.Validate(); err != nil {
			t.Fatalf("%v: %+v", err, sample)
		}
		for _, r := range slices.Concat(sample.Models, sample.GPUs) {
			w.Add(&r, sample.Seconds)
		}
		if _, err := json.Marshal([]any{sample, w.Figures(), w.FiguresOver(0.5), SumGPUs([]*Window{&w}, (*Window).Mean)}); err != nil {
			t.Fatal(err)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, c := range enginePages() {
		f.Add(grown(c.page, 1), grown(c.page, 2))
	}
	table := newFeeder(f, nil)
	f.Fuzz(func(t *testing.T, a, b string) { checkPages(t, table.again(), a, b, b+a, a) })
}

func FuzzSource(f *testing.F) {
	for _, text := range []string{"a", `a{k="v"} + b / c * 1e12`, "h * 1e-12", "a / b", `a{k="\"}"}`} {
		f.Add(text)
	}
	const page = "a{k=\"v\"} +1e17\na 1e-300\nb +1\nc 1e-300\nh ~1e15"
	f.Fuzz(func(t *testing.T, text string) {
		for _, q := range []Quantity{Running, KVCacheUsage, OutputTokens, TTFT} {
			table := &Table{uses: map[string]use{}}
			if table.addEngine("x", Names{q: {text}}) == nil {
				checkPages(t, (&feeder{t: t, reader: &Reader{table: table}}).again(), grown(page, 1), grown(page, 2))
			}
		}
	})
}
