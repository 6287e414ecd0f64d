package runfolder

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/meter"
)

func TestLongLinesAreReadWhole(t *testing.T) {
	dir := t.TempDir()
	w := must(Create(dir))
	want := []*meter.Record{
		{Outcome: meter.OK, Gaps: slices.Repeat([]meter.Micros{7}, 1<<20+1000)},
		{Outcome: meter.OK},
		{Outcome: meter.OK, Prompt: `a " and a \`, Answer: `"` + strings.Repeat(",", maxValues+1)},
	}
	for _, r := range want {
		w.Record(r)
	}
	if err := w.Close(Result{}); err != nil {
		t.Fatal(err)
	}
	put(t, dir, manifestFile, `{"format":1}`)
	for _, ending := range []int{0, 1} {
		put(t, dir, recordsFile, cut(ending)(contents(dir, recordsFile)))
		var got []*meter.Record
		for r, err := range must(Open(dir)).Records() {
			got = append(got, must(r, err))
		}
		if !cmp.Equal(want, got, cmp.Comparer(slices.Equal[[]meter.Micros])) {
			t.Errorf("with %d bytes cut, the %d records differ from those written", ending, len(got))
		}
	}
}

func TestOverlongLineIsRefusedWithoutBeingHeld(t *testing.T) {
	dir, _ := writeRun(t)
	path := filepath.Join(dir, recordsFile)
	if err := os.Truncate(path, must(os.Stat(path)).Size()+maxLine+1); err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readResult(dir)
	runtime.ReadMemStats(&after)
	if want := "line 13, is damaged: it is longer than the limit of 512 MiB"; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > maxLine/8 {
		t.Errorf("refusing it allocated %d MiB", allocated>>20)
	}
}
